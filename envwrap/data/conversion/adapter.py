"""Adapting episodes to what a format can store, with a note for all that is lost or filled in."""

from typing import Any

import numpy as np

from envwrap.core.batch import SUCCESS_KEY
from envwrap.data import editing
from envwrap.data.editing import replace_fields
from envwrap.data.errors import Notes, join_names
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES, further_meta
from envwrap.data.formats.base import Feature, FormatSpec
from envwrap.data.formats.registry import BUILT_IN
from envwrap.data.lazy import EXTRAS, NUMBER_FIELDS, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, key_name, presence_key

_SUCCESS = (SUCCESS_KEY,)
_INSTRUCTION = (editing.INSTRUCTION_KEY,)


def with_final_obs(episode: LazyEpisode, rule: str, notes: Notes) -> LazyEpisode:
    """Return the episode with a final observation.

    If it lacks one, the rule "repeat" copies the last observation, and "drop" leaves out the last step.
    """
    if editing.has_final_obs(episode):
        return episode
    if rule == "repeat":
        notes.add("The source lacks each episode's final observation, so a copy of the one before stands in")
        columns = episode.columns("observations").items()
        longer = {key: rows.concat(rows.slice(len(rows) - 1, len(rows))) for key, rows in columns}
        return replace_fields(episode, observations=longer)
    notes.add(
        "The source lacks each episode's final observation, so its last step is left out and it ends as "
        "truncated. The option final_obs can keep that step"
    )
    if episode.terminated or (episode.rewards is not None and episode.rewards[-1]):
        notes.add("The steps that are left out include some with a reward or a termination")
    shorter = editing.slice_steps(episode, 0, len(episode) - 1)
    return replace_fields(shorter, observations=episode.columns("observations"))


class FormatAdapter:
    """Adapts episodes to one format. The first sets the keys, shapes and types for the others."""

    def __init__(self, format: FormatSpec, notes: Notes, byte_images: bool) -> None:
        self._format, self._notes, self._byte_images = format, notes, byte_images
        self._as_bytes: dict[Key, bool] = {}  # whether each image becomes uint8
        self._first: tuple[str, dict[Key, Any]] | None = None  # its name, and its arrays' types and shapes
        self._keeps_success: bool | None = None

    def adapt(self, episode: LazyEpisode) -> LazyEpisode:
        """Return the episode as the format's `write` may take it."""
        episode = self._fill_needs(self._drop_extras(self._adapt_observations(episode)))
        self._check_alike(episode)
        return episode

    def _note_loss(self, feature: Feature, present: object, name: str | None = None) -> bool:
        """Return whether a feature is `present` but the format cannot hold it, and if so make a note."""
        if lost := bool(present) and feature not in self._format.features:
            self._notes.add(f"The {self._format.name} format cannot hold", [name or feature])
        return lost

    def _adapt_observations(self, episode: LazyEpisode) -> LazyEpisode:
        """Drop the observations that the format cannot hold, and convert float images if it must."""
        columns = episode.columns("observations")
        has_final = columns and editing.has_final_obs(episode)
        if self._note_loss("final_observation", has_final, "the final observation"):
            columns = {key: rows.slice(0, len(episode)) for key, rows in columns.items()}
        kept = {}
        for key, rows in columns.items():
            name = key_name(key)
            if not self._note_loss("text_observations", not rows.numeric, f"the observation {name}"):
                is_image = name in episode.meta["images"]
                kept[key] = self._to_bytes(key, rows) if self._byte_images and is_image else rows
        if not kept:
            self._notes.add("There are no observations to write")
        return replace_fields(episode, observations=kept)

    def _to_bytes(self, key: Key, rows: LazyArray) -> LazyArray:
        """Cast an image to uint8 if it holds whole numbers up to 255, as Diffusion Policy's PushT does."""

        def holds_bytes(frames: AnyArray) -> bool:
            return bool((frames == frames.round().clip(0, 255)).all())

        def cast(frames: AnyArray) -> AnyArray:
            if not holds_bytes(frames):
                raise ValueError(f"{name} began as whole numbers from 0 to 255, but has others here.")
            return frames.astype(np.uint8)

        name = key_name(key)
        if key not in self._as_bytes:
            first = rows.read(0, 1)
            self._as_bytes[key] = rows.dtype.kind == "f" and holds_bytes(first) and first.max() > 1
        if self._as_bytes[key]:
            self._notes.add("These images are floats that hold bytes, and become uint8", [name])
        return rows.map(cast) if self._as_bytes[key] else rows

    def _drop_extras(self, episode: LazyEpisode) -> LazyEpisode:
        """Make a note of all that the format cannot hold, apart from observations."""
        features, meta = self._format.features, episode.meta
        self._note_loss("rewards", episode.rewards is not None)
        self._note_loss("discounts", "discounts" not in features and editing.has_own_discounts(episode))
        if "terminated" in features and episode.terminated is not None:
            unusual = episode.terminated == episode.truncated
            self._note_loss("truncated", unusual, "an ending with both flags set, or neither")
        self._note_loss("terminated", episode.terminated is not None, "how episodes ended")
        if "instructions" not in features:
            self._note_loss("instructions", editing.instructions(episode) is not None)
        self._note_loss("seed", meta["seed"] is not None, "seeds")
        self._note_loss("recipe", meta["recipe"], "the recipe")
        if "start" not in features:
            self._note_loss("start", meta["recipe"], "starting states")
            episode = replace_fields(episode, start=None)
        if self._format.keeps_own and self._format.name in meta:
            self._note_lost_meta(episode, self._format.name, ATTRIBUTES, DATASET_ATTRIBUTES)
            return episode
        if "extras" not in features and (extras := episode.columns(EXTRAS)):
            self._notes.add(f"The {self._format.name} format cannot hold these extras", map(key_name, extras))
            episode = replace_fields(episode, extras={})
        if "meta" not in features:
            self._note_lost_meta(episode)
        return episode if "infos" in features else self._drop_infos(episode)

    def _note_lost_meta(self, episode: LazyEpisode, *also_held: str) -> None:
        """Name the entries of `meta` that the format does not store, and each attribute among them."""
        held = {*self._format.meta_keys, *also_held, *(["fps"] if self._format.holds_fps else [])}
        for name, value in further_meta(episode).items():
            if name not in held:
                is_group = name in (ATTRIBUTES, DATASET_ATTRIBUTES, *BUILT_IN) and isinstance(value, dict)
                lost = [f"{name}/{part}" for part in value] if is_group else [name]
                self._notes.add(f"The {self._format.name} format cannot hold these entries of meta", lost)

    def _drop_infos(self, episode: LazyEpisode) -> LazyEpisode:
        """Keep only success and the instruction, if the format holds them, and note the other infos."""
        infos, features = episode.columns("infos"), self._format.features
        kept = {}
        if "instructions" in features and _INSTRUCTION in infos:
            texts = editing.instructions(episode)  # with those that only some steps report carried on
            kept[_INSTRUCTION] = infos[_INSTRUCTION] if texts is None else LazyArray.of(texts[1:])
        if "success" in features:
            success = editing.success_flags(episode)
            if self._keeps_success is None:
                self._keeps_success = success is not None
            if self._keeps_success and success is None:
                self._notes.add("Some episodes do not report success, so it is False in them")
            if self._keeps_success:
                kept[_SUCCESS] = LazyArray.of(np.zeros(len(episode), bool) if success is None else success)
        marks = set(map(presence_key, infos))
        lost = [key_name(key) for key in infos if key not in kept and key not in marks]
        named = {key[0] for key in (*infos, *kept, _INSTRUCTION)}
        lost += [name for name in episode.meta["reset_info"] if name not in named]
        if lost:
            self._notes.add(f"The {self._format.name} format cannot hold these infos", lost)
        return replace_fields(episode, infos=kept)

    def _fill_needs(self, episode: LazyEpisode) -> LazyEpisode:
        """Fill in rewards and the ending if the format needs them. Raise if it lacks needed actions."""
        name, needs, actions = self._format.name, self._format.needs, episode.columns("actions")
        has_actions = actions and all(rows.numeric for rows in actions.values())
        if self._format.needs_actions and not has_actions:
            raise ValueError(f"it has no actions made of numbers, which the {name} format needs.")
        if "rewards" in needs and episode.rewards is None:
            self._notes.add(f"The {name} format needs rewards and the source has none, so they are 0")
            episode = replace_fields(episode, rewards=np.zeros(len(episode), np.float32))
        if "terminated" in needs and episode.terminated is None:
            self._notes.add("The source does not say how episodes ended, so they are marked as truncated")
            episode = replace_fields(episode, terminated=False, truncated=True)
        return episode

    def _check_alike(self, episode: LazyEpisode) -> None:
        """Raise if the episode differs from the first in its keys, shapes or types."""
        if "mixed_shapes" in self._format.features:
            return
        numbers = [field for field in NUMBER_FIELDS if field in self._format.features]
        columns = editing.all_columns(episode, ("observations", "actions", *numbers)).items()
        layout: dict[Key, Any] = {key: (rows.dtype.newbyteorder("="), rows.shape) for key, rows in columns}
        if episode.terminated is not None and "terminated" in self._format.features:
            layout["how it ended",] = "known", ""
        origin, first = self._first = self._first or (episode.origin, layout)
        if list(layout.items()) == list(first.items()):
            return
        differences = [
            f"{key_name(key)} is {_describe(layout.get(key))}, not {_describe(first.get(key))}"
            for key in first | layout
            if layout.get(key) != first.get(key)
        ]
        advice = " Choose the observations to keep with keys=..., or make them alike with rename or resize."
        if differences and not any(text.startswith("observations") for text in differences):
            advice = ""
        listed = join_names(differences or ["its keys are in another order"], 5)
        raise ValueError(f"it is unlike {origin}: {listed}.{advice}")


def _describe(layout: tuple[object, object] | None) -> str:
    return "missing" if layout is None else "{} {}".format(*layout).strip()
