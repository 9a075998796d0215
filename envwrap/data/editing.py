"""Questions about an episode, and changed copies of one. Arrays stay unread."""

import copy
from typing import Any

from envwrap.data.lazy import TREES, LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, LazyArray, objects


def replace_fields(episode: LazyEpisode, length: int | None = None, **changes: Any) -> LazyEpisode:
    """A copy. Observations, actions and infos are given as `Columns`, and `meta` adds to the old."""
    new = copy.copy(episode)
    new._length = len(episode) if length is None else length
    new._columns = episode._columns | {field: changes.pop(field) for field in TREES if field in changes}
    new.meta = episode.meta | changes.pop("meta", {})
    vars(new).update(changes)
    return new


def detached(episode: LazyEpisode) -> LazyEpisode:
    """All in memory, with no file left open."""
    fields: dict[str, Any] = {
        field: {key: rows.loaded() for key, rows in episode.columns(field).items()} for field in TREES
    }
    numbers: dict[str, Any] = {
        "rewards": episode.rewards,
        "discounts": episode.discounts,
        "start": episode.start,
    }
    return replace_fields(episode, **fields, **numbers, _read={}.get)


def task_name(episode: LazyEpisode) -> str | None:
    name: str | None = episode.meta.get("task") or (episode.meta["recipe"] or {}).get("name")
    return name


def action_mode(episode: LazyEpisode) -> str | None:
    mode: str | None = episode.meta.get("action_mode") or (episode.meta["recipe"] or {}).get("action_mode")
    return mode


def without_recipe(episode: LazyEpisode) -> LazyEpisode:
    """For changed values, which the env that made them would no longer give or take."""
    if episode.meta["recipe"] is None:
        return episode
    kept = {"task": task_name(episode), "action_mode": action_mode(episode)}
    return replace_fields(episode, start=None, meta={"recipe": None, **kept})


def has_final(episode: LazyEpisode) -> bool:
    return all(len(rows) > len(episode) for rows in episode.columns("observations").values())


def has_own_discounts(episode: LazyEpisode) -> bool:
    """Whether they say more than the end flags do."""
    discounts = episode.discounts
    if discounts is None:
        return False
    return bool((discounts[:-1] != 1).any() or discounts[-1] != (not episode.terminated))


def cut(columns: Columns, length: int) -> Columns:
    return {key: rows if len(rows) == length else rows.cut(0, length) for key, rows in columns.items()}


def without_last_step(episode: LazyEpisode) -> LazyEpisode:
    """The observation at which the last action was taken becomes the final one."""
    length = len(episode) - 1
    steps = {field: cut(episode.columns(field), length) for field in ("actions", "infos")}
    numbers = {field: getattr(episode, field) for field in ("rewards", "discounts")}
    numbers = {field: None if values is None else values[:length] for field, values in numbers.items()}
    return replace_fields(episode, length, **steps, **numbers, terminated=False, truncated=True)


def successes(episode: LazyEpisode) -> Array | None:
    """Gymnasium's robotics tasks call it `is_success`."""
    infos = episode.columns("infos")
    rows: LazyArray | None = infos.get(("success",)) or infos.get(("is_success",))
    if rows is None or not rows.numeric or rows.row_bytes != rows.dtype.itemsize:
        return None
    return rows.read().reshape(-1).astype(bool)


def instructions(episode: LazyEpisode) -> Array | None:
    """The instruction in force at each of the T+1 observations, empty until there is one."""
    rows = episode.columns("infos").get(("lang_goal",))
    if rows is None and "lang_goal" not in episode.meta["reset_info"]:
        return None
    later = [None] * len(episode) if rows is None else rows.read()
    latest = ""
    said = [
        latest := text if isinstance(text, str) and text else latest
        for text in (episode.meta["reset_info"].get("lang_goal"), *later)
    ]
    return objects(said) if latest else None
