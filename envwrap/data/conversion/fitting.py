"""Making an episode one that a format can take, with a note for all that is lost or filled in."""

from typing import Any

import numpy as np

from envwrap.data.editing import (
    cut,
    has_final,
    has_own_discounts,
    instructions,
    replace_fields,
    successes,
    without_last_step,
)
from envwrap.data.errors import Notes, listed
from envwrap.data.formats.base import Format, Part
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Key, LazyArray, chained, label

_SUCCESS = ("success",)
_INSTRUCTION = ("lang_goal",)


def with_final(episode: LazyEpisode, rule: str, notes: Notes) -> LazyEpisode:
    """If the source dropped the final observation, `rule` says what becomes of the last step."""
    if has_final(episode):
        return episode
    if rule == "repeat":
        notes.add("The source lacks each episode's final observation, so a copy of the one before stands in")
        columns = episode.columns("observations").items()
        longer = {key: chained(rows, rows.cut(len(rows) - 1, len(rows))) for key, rows in columns}
        return replace_fields(episode, observations=longer)
    notes.add(
        "The source lacks each episode's final observation, so its last step is left out and it ends as "
        "truncated. --final-obs repeat keeps that step"
    )
    if episode.terminated or (episode.rewards is not None and episode.rewards[-1]):
        notes.add("The steps that are left out include some with a reward or a termination")
    return without_last_step(episode)


class Fitter:
    """The first episode sets the keys, shapes and types that the others must have."""

    def __init__(self, format: Format, notes: Notes, byte_images: bool) -> None:
        self._format, self._notes, self._byte_images = format, notes, byte_images
        self._as_bytes: dict[Key, bool] = {}
        self._first: tuple[str, dict[str, Any]] | None = None
        self._keeps_success: bool | None = None

    def fitted(self, episode: LazyEpisode) -> LazyEpisode:
        episode = self._filled(self._without_extras(self._with_held_observations(episode)))
        self._check_alike(episode)
        return episode

    def _lost(self, part: Part, present: object, name: str | None = None) -> bool:
        if lost := bool(present) and part not in self._format.holds:
            self._notes.add(f"The {self._format.name} format cannot hold", [name or part])
        return lost

    def _with_held_observations(self, episode: LazyEpisode) -> LazyEpisode:
        columns = episode.columns("observations")
        if self._lost("final observation", columns and has_final(episode), "the final observation"):
            columns = cut(columns, len(episode))
        kept = {}
        for key, rows in columns.items():
            name = label(key)
            if not self._lost("text", not rows.numeric, f"the observation {name}"):
                kept[key] = (
                    self._bytes(key, rows) if self._byte_images and name in episode.meta["images"] else rows
                )
        if not kept:
            self._notes.add("There are no observations to write")
        return replace_fields(episode, observations=kept)

    def _bytes(self, key: Key, rows: LazyArray) -> LazyArray:
        """Diffusion Policy's PushT has floats from 0 to 255."""

        def whole(frames: Array) -> bool:
            return bool((frames == frames.round().clip(0, 255)).all())

        def cast(frames: Array) -> Array:
            if not whole(frames):
                raise ValueError(f"{name} began as whole numbers from 0 to 255, but has others here.")
            return frames.astype(np.uint8)

        name = label(key)
        if key not in self._as_bytes:
            first = rows.read(0, 1)
            self._as_bytes[key] = rows.dtype.kind == "f" and whole(first) and first.max() > 1
        if self._as_bytes[key]:
            self._notes.add("These images are floats that hold bytes, and become uint8", [name])
        return rows.map(cast) if self._as_bytes[key] else rows

    def _without_extras(self, episode: LazyEpisode) -> LazyEpisode:
        holds, meta = self._format.holds, episode.meta
        self._lost("rewards", episode.rewards is not None)
        self._lost("discounts", "discounts" not in holds and has_own_discounts(episode))
        if "terminated" in holds:
            unusual = episode.terminated is not None and episode.terminated == episode.truncated
            self._lost("truncated", unusual, "an ending that is both terminated and truncated, or neither")
        self._lost("terminated", episode.terminated is not None, "how episodes ended")
        self._lost(
            "instruction", "instruction" not in holds and instructions(episode) is not None, "instructions"
        )
        self._lost("seed", meta["seed"] is not None, "seeds")
        self._lost("recipe", meta["recipe"], "the recipe")
        if "start" not in holds:
            self._lost("start", meta["recipe"], "starting states")
            episode = replace_fields(episode, start=None)
        return episode if "infos" in holds else self._without_infos(episode)

    def _without_infos(self, episode: LazyEpisode) -> LazyEpisode:
        infos, holds = episode.columns("infos"), self._format.holds
        kept = {key: rows for key, rows in infos.items() if key == _INSTRUCTION and "instruction" in holds}
        if "success" in holds:
            success = successes(episode)
            if self._keeps_success is None:
                self._keeps_success = success is not None
            if self._keeps_success and success is None:
                self._notes.add("Some episodes do not report success, so it is False in them")
            if self._keeps_success:
                kept[_SUCCESS] = LazyArray.of(np.zeros(len(episode), bool) if success is None else success)
        lost = [key[0] for key in infos if key not in kept and not key[-1].startswith("_")]
        lost += [name for name in episode.meta["reset_info"] if (name,) not in (*kept, _INSTRUCTION)]
        if lost:
            self._notes.add(f"The {self._format.name} format cannot hold these infos", lost)
        return replace_fields(episode, infos=kept)

    def _filled(self, episode: LazyEpisode) -> LazyEpisode:
        name, needs, actions = self._format.name, self._format.needs, episode.columns("actions")
        if "actions" in needs and not (actions and all(rows.numeric for rows in actions.values())):
            raise ValueError(f"it has no actions made of numbers, which the {name} format needs.")
        if "rewards" in needs and episode.rewards is None:
            self._notes.add(f"The {name} format needs rewards and the source has none, so they are 0")
            episode = replace_fields(episode, rewards=np.zeros(len(episode), np.float32))
        if "terminated" in needs and episode.terminated is None:
            self._notes.add("The source does not say how episodes ended, so they are marked as truncated")
            episode = replace_fields(episode, terminated=False, truncated=True)
        return episode

    def _check_alike(self, episode: LazyEpisode) -> None:
        if "unlike episodes" in self._format.holds:
            return
        layout: dict[str, Any] = {
            label((field, *key)): (rows.dtype.newbyteorder("="), rows.shape)
            for field in ("observations", "actions")
            for key, rows in episode.columns(field).items()
        }
        for field in {"rewards", "discounts"} & set(self._format.holds):
            if (values := getattr(episode, field)) is not None:
                layout[field] = values.dtype, ()
        if episode.terminated is not None and "terminated" in self._format.holds:
            layout["how it ended"] = "known", ""
        origin, first = self._first = self._first or (episode.origin, layout)
        if list(layout.items()) == list(first.items()):
            return
        differences = [
            f"{name} is {_said(layout.get(name))}, not {_said(first.get(name))}"
            for name in first | layout
            if layout.get(name) != first.get(name)
        ]
        raise ValueError(
            f"it is unlike {origin}: {listed(differences or ['its keys are in another order'], 5)}. "
            "--keys chooses the observations to keep."
        )


def _said(layout: tuple[Any, Any] | None) -> str:
    return "missing" if layout is None else "{} {}".format(*layout).strip()
