"""Functions that inspect an episode, or return a changed copy. Arrays stay unread where possible."""

import copy
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from envwrap.core.batch import success_entry
from envwrap.data.facts import ATTRIBUTES, INITIAL_STATE, facts_of_observations
from envwrap.data.lazy import EXTRAS, NESTED_FIELDS, NUMBER_FIELDS, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, key_name, object_array, presence_key

INSTRUCTION_KEY = "lang_goal"
# The text observations and attributes in which others keep it. "mission" is MiniGrid's and BabyAI's.
_INSTRUCTION_NAMES = ("language_instruction", "natural_language_instruction", "instruction", "mission")
EXPERT_ACTION_KEY = "expert_action"  # the info that holds an action as it was before noise was added
RECIPE_DROPPED = "The recipe would not give the changed values, so it and the starting states are left out"


def replace_fields(episode: LazyEpisode, length: int | None = None, **changes: Any) -> LazyEpisode:
    """Return a copy with these fields changed.

    Observations, actions, infos and extras are given as `Columns`. `meta` is merged into the old one.
    The instructions stay, even if the observation that held them goes.
    """
    if "observations" in changes and length is None and "infos" not in changes:
        episode = _with_instructions_kept(episode, changes["observations"])
    new = copy.copy(episode)
    new._length = len(episode) if length is None else length
    nested = {field: changes.pop(field) for field in (*NESTED_FIELDS, EXTRAS) if field in changes}
    new._columns = episode._columns | nested
    new.meta = episode.meta | changes.pop("meta", {})
    vars(new).update(changes)
    return new


def load_small_arrays(
    episode: LazyEpisode, max_bytes: float, fields: Sequence[str] = ("observations", "actions")
) -> LazyEpisode:
    """Return a copy in which the arrays of under `max_bytes` have been read into memory."""
    loaded: dict[str, Any] = {}
    for field in fields:
        columns = episode.columns(field).items()
        loaded[field] = {key: rows.loaded() if rows.nbytes < max_bytes else rows for key, rows in columns}
    return replace_fields(episode, **loaded)


def load_in_memory(episode: LazyEpisode) -> LazyEpisode:
    """Return a copy that is all in memory, and keeps no file open."""
    others = {field: getattr(episode, field) for field in (*NUMBER_FIELDS, "start")}
    # The source's reader is replaced too, since it holds the open files.
    loaded = load_small_arrays(episode, math.inf, (*NESTED_FIELDS, EXTRAS))
    return replace_fields(loaded, **others, _read={}.get, _extras=None)


def task_name(episode: LazyEpisode) -> str | None:
    return episode.meta.get("task") or (episode.meta["recipe"] or {}).get("name")


def action_mode(episode: LazyEpisode) -> str | None:
    return episode.meta.get("action_mode") or (episode.meta["recipe"] or {}).get("action_mode")


def without_recipe(episode: LazyEpisode) -> LazyEpisode:
    """Drop the recipe and the starting state, which no longer hold once values have been changed."""
    if episode.meta["recipe"] is None:
        return episode
    kept = {"task": task_name(episode), "action_mode": action_mode(episode)}
    return replace_fields(episode, start=None, meta={"recipe": None, **kept})


def with_observations(
    episode: LazyEpisode,
    columns: Columns,
    axes: Mapping[str, int | None],
    old_names: Mapping[str, str] | None = None,
) -> LazyEpisode:
    """Return a copy with other observations.

    `axes` has the channel axes of those that are images, and `old_names` the names that renamed ones had.
    """
    origins = {name: (old_names or {}).get(name, name) for name in map(key_name, columns)}
    images = {name: axes[name] for name in map(key_name, columns) if axes.get(name) is not None}
    meta = {"images": images, **facts_of_observations(episode.meta, origins)}
    return replace_fields(without_recipe(episode), observations=columns, meta=meta)


def has_final_obs(episode: LazyEpisode) -> bool:
    return all(len(rows) > len(episode) for rows in episode.columns("observations").values())


def has_own_discounts(episode: LazyEpisode) -> bool:
    """Return whether the discounts say more than the flag `terminated` does."""
    if (discounts := episode.discounts) is None:
        return False
    return bool((discounts[:-1] != 1).any() or discounts[-1] != (not episode.terminated))


def at_last_step(episode: LazyEpisode, flag: bool | None) -> AnyArray:
    """Return a bool for each step. Only the last can be true, and it is if `flag` is."""
    flags = np.zeros(len(episode), bool)
    flags[-1] = bool(flag)
    return flags


def all_columns(episode: LazyEpisode, fields: Iterable[str]) -> Columns:
    """Return the arrays of several fields. Each key begins with its field's name."""
    columns: Columns = {}
    for field in fields:
        if field not in NUMBER_FIELDS:
            columns |= {(field, *key): rows for key, rows in episode.columns(field).items()}
        elif (values := getattr(episode, field)) is not None:
            columns[field,] = LazyArray.of(values)
    return columns


def slice_steps(episode: LazyEpisode, start: int, stop: int) -> LazyEpisode:
    """Return the steps from `start` up to `stop`, with a final observation if the episode has one."""
    changes: dict[str, Any] = {}
    if start:
        extras = {key: rows for key, rows in episode.columns(EXTRAS).items() if key[0] != INITIAL_STATE}
        changes.update(start=None, extras=extras)
        if (INSTRUCTION_KEY,) in episode.columns("infos") and (texts := instructions(episode)) is not None:
            changes["meta"] = {"reset_info": episode.meta["reset_info"] | {INSTRUCTION_KEY: texts[start]}}
    for field in NESTED_FIELDS:
        columns = episode.columns(field).items()
        changes[field] = {key: rows.slice(start, stop + len(rows) - len(episode)) for key, rows in columns}
    for field in NUMBER_FIELDS:
        values = getattr(episode, field)
        changes[field] = None if values is None else values[start:stop]
    if stop < len(episode):
        changes.update(terminated=False, truncated=True)
    return replace_fields(episode, stop - start, **changes)


def expert_actions(episode: LazyEpisode) -> Columns:
    """Return the actions as they were before noise was added, by the actions' keys. Most have none."""
    infos = episode.columns("infos")
    return {
        key: clean
        for key, rows in episode.columns("actions").items()
        if (clean := infos.get((EXPERT_ACTION_KEY, *key))) is not None and clean.shape == rows.shape
    }


def success_flags(episode: LazyEpisode) -> AnyArray | None:
    """Return whether each step reported success, or None if the infos do not say."""
    rows = success_entry({key_name(key): rows for key, rows in episode.columns("infos").items()})
    if rows is None or not rows.numeric or math.prod(rows.shape) != 1:
        return None
    return rows.read().reshape(-1).astype(bool)


def instructions(episode: LazyEpisode) -> AnyArray | None:
    """Return the instruction in force at each of the T+1 observations, or None if there is never one.

    It comes from the infos, or else from a text observation, or else from an attribute of the episode.
    """
    if (texts := _reported_instructions(episode)) is not None:
        return texts
    if (rows := _instruction_column(episode.columns("observations"))) is not None:
        found = list(rows.read())
    else:
        stored = episode.meta.get(ATTRIBUTES) or {}
        found = [stored[name] for name in _INSTRUCTION_NAMES if isinstance(stored.get(name), str)][:1]
    if not all(isinstance(text, str) for text in found) or not any(found):
        return None
    return object_array(found + found[-1:] * (len(episode) + 1 - len(found)))


def _instruction_column(observations: Columns) -> LazyArray | None:
    named = (observations.get((name,)) for name in _INSTRUCTION_NAMES)
    return next((rows for rows in named if rows is not None and not rows.numeric), None)


def _with_instructions_kept(episode: LazyEpisode, observations: Columns) -> LazyEpisode:
    """Copy the instructions into the infos, if they lie in an observation that `observations` lack."""
    had, has = (
        _instruction_column(each) is not None for each in (episode.columns("observations"), observations)
    )
    if has or not had or _reported_instructions(episode) is not None:
        return episode
    if (texts := action_instructions(episode)) is None:
        return episode
    infos, at_reset = instruction_entries(texts.tolist())
    meta = {"reset_info": episode.meta["reset_info"] | at_reset}
    return replace_fields(episode, infos=episode.columns("infos") | infos, meta=meta)


def _reported_instructions(episode: LazyEpisode) -> AnyArray | None:
    """Return what `instructions` does, from the infos alone.

    A step that reports none keeps the one before. The reset's is its `lang_goal`, or its first description.
    """
    infos, at_reset = episode.columns("infos"), episode.meta["reset_info"]
    descriptions = at_reset.get("descriptions")
    first = at_reset.get(
        INSTRUCTION_KEY, descriptions[0] if descriptions and isinstance(descriptions, list) else None
    )
    rows, marks = infos.get((INSTRUCTION_KEY,)), infos.get(presence_key((INSTRUCTION_KEY,)))
    if rows is None:
        return object_array([first] * (len(episode) + 1)) if first and isinstance(first, str) else None
    is_reported = np.ones(len(rows), bool) if marks is None else marks.read()
    later = [
        text if reported and isinstance(text, str) else None
        for text, reported in zip(rows.read(), is_reported, strict=True)
    ]
    if not isinstance(first, str):  # the reset's is unknown, unless all steps report the same
        may_change = str(task_name(episode)).startswith("ravens_")  # even in the first step
        first = later[0] if len(set(later)) == 1 and later[0] and not may_change else ""
    texts = list(itertools.accumulate(later, lambda old, new: old if new is None else new, initial=first))
    return object_array(texts) if any(texts) else None


def action_instructions(episode: LazyEpisode) -> AnyArray | None:
    """Return the instruction that each of the T actions follows, or None if there is never one."""
    texts = instructions(episode)
    return None if texts is None else texts[:-1]


def instruction_entries(texts: Sequence[str]) -> tuple[Columns, dict[str, str]]:
    """Return the infos and the reset's info that give each action its text: see `action_instructions`.

    An info is reported after its step, so it holds the next action's text. One text needs no info.
    """
    at_reset = {INSTRUCTION_KEY: str(texts[0])} if any(texts) else {}
    if len(set(texts)) <= 1:
        return {}, at_reset
    return {(INSTRUCTION_KEY,): LazyArray.of(object_array([*map(str, texts[1:]), str(texts[-1])]))}, at_reset
