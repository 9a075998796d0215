"""Taking several datasets, or loose episodes, as one dataset."""

import itertools
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from envwrap.data.editing import action_mode, all_columns, at_last_step, replace_fields
from envwrap.data.episode import Dataset, Episode, as_lazy, as_lazy_dataset, with_edits
from envwrap.data.errors import Caution, DatasetError, Notes, error_context, printable
from envwrap.data.facts import DATASET_ATTRIBUTES, WHOLE_DATASET
from envwrap.data.formats.base import TRAIN, VALID
from envwrap.data.lazy import EXTRAS, NUMBER_FIELDS, LazyDataset, LazyEpisode, Location
from envwrap.data.lazy_arrays import Key, LazyArray, key_name
from envwrap.data.loading import ColumnNames, open_dataset

OneSource: TypeAlias = str | os.PathLike[str] | Episode | Iterable[Episode]
Source: TypeAlias = OneSource | Iterable[OneSource]
"""A path, a `Dataset`, an episode, or several of those."""

_NO_ENDINGS = "Some of the sources do not say how episodes ended, so theirs are marked as truncated."
_NO_DISCOUNTS = "Some of the sources have no discounts, so theirs are 1, and 0 at a termination."


class _LooseEpisodes(LazyDataset):
    """Episodes that the user holds, with all that was changed in them."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        super().__init__(episodes, with_edits)

    def __getitem__(self, index: int) -> LazyEpisode:
        name = f"Episode {self.indices[index]} of those given"
        with error_context(name):
            episode = replace_fields(self._open(self._sources[self.indices[index]]))
        episode.origin = episode.origin or name
        return episode

    @property
    def locations(self) -> list[Location]:
        found = (as_lazy(episode).location for episode in self._sources)
        return list(dict.fromkeys(filter(None, found)))


class _CommonForm:
    """What the episodes of several sources become, so that they agree and none loses anything.

    Floats take the widest type among them. If any has discounts or endings, all get them.
    """

    def __init__(self, samples: Iterable[LazyEpisode]) -> None:
        self._widest: dict[Key, np.dtype[Any]] = {}
        self._has_endings = False
        for episode in samples:
            self._has_endings |= episode.terminated is not None
            for key, rows in all_columns(episode, ("observations", "actions", *NUMBER_FIELDS)).items():
                if rows.dtype.kind == "f":
                    self._widest[key] = np.promote_types(self._widest.get(key, rows.dtype), rows.dtype)

    def _widened(self, key: Key, rows: LazyArray) -> LazyArray:
        widest = self._widest.get(key, rows.dtype)
        if rows.dtype.kind != "f" or rows.dtype.itemsize >= widest.itemsize:
            return rows
        return rows.map(lambda values: values.astype(widest))

    def apply(self, episode: LazyEpisode) -> LazyEpisode:
        """Return an episode in the common form, with a note for what was filled in."""
        changes: dict[str, Any] = {"notes": list(episode.notes)}
        for field in ("observations", "actions"):
            columns = episode.columns(field).items()
            changes[field] = {key: self._widened((field, *key), rows) for key, rows in columns}
        for key, rows in all_columns(episode, NUMBER_FIELDS).items():
            changes[key[0]] = self._widened(key, rows).read()
        if self._has_endings and episode.terminated is None:
            changes.update(terminated=False, truncated=True)
            changes["notes"].append(Caution(_NO_ENDINGS))
        if ("discounts",) in self._widest and episode.discounts is None and len(episode):
            changes["discounts"] = (~at_last_step(episode, episode.terminated)).astype(
                self._widest["discounts",]
            )
            changes["notes"].append(_NO_DISCOUNTS)
        return replace_fields(episode, **changes)


class _Merged(LazyDataset):
    """Several datasets, one after the other. Masks of the same name are joined."""

    def __init__(self, parts: Sequence[LazyDataset]) -> None:
        places = [(part, index) for part in parts for index in range(len(part))]
        has_split = any(VALID in part.masks for part in parts)
        masks: dict[str, list[int]] = {}
        for part, first in zip(parts, itertools.accumulate(map(len, parts), initial=0), strict=False):
            own = dict(part.masks)
            if has_split and own.keys().isdisjoint((TRAIN, VALID)):
                own[TRAIN] = list(range(len(part)))
            for name, members in own.items():
                masks.setdefault(name, []).extend(first + index for index in members)
        notes = [f"{part.name}: {note}" for part in parts for note in part.notes]
        super().__init__(places, _open_place, masks, notes)
        self._parts, self._form = parts, _CommonForm(part[0] for part in parts if part)

    def __getitem__(self, index: int) -> LazyEpisode:
        return self._form.apply(self._open(self._sources[self.indices[index]]))

    @property
    def locations(self) -> list[Location]:
        return list(dict.fromkeys(location for part in self._parts for location in part.locations))


def _open_place(place: tuple[LazyDataset, int]) -> LazyEpisode:
    return place[0][place[1]]


def _kind_and_location(item: object) -> tuple[bool, Location | None]:
    return (True, as_lazy(item).location) if isinstance(item, Episode) else (False, None)


def _parts(source: object, actions: ColumnNames, observations: ColumnNames) -> list[LazyDataset]:
    """Return the datasets that a source consists of, in order."""
    if isinstance(source, str | os.PathLike):
        return [open_dataset(source, actions=actions, observations=observations)]
    if isinstance(source, Episode | Dataset) and (actions is not None or observations is not None):
        raise ValueError("actions and observations choose among a file's columns. Give them to load.")
    if isinstance(source, Dataset):
        return [as_lazy_dataset(source)]
    if isinstance(source, Episode):
        return [_LooseEpisodes([source])]
    if not isinstance(source, Iterable) or isinstance(source, bytes | dict):
        raise ValueError(f"Expected paths, a Dataset or episodes; got a {type(source).__name__}.")
    parts: list[LazyDataset] = []
    for (are_episodes, _), group in itertools.groupby(source, _kind_and_location):
        if are_episodes and actions is None and observations is None:
            parts.append(_LooseEpisodes(list(group)))
        else:
            parts += [part for item in group for part in _parts(item, actions, observations)]
    return parts


def open_source(source: Source, actions: ColumnNames = None, observations: ColumnNames = None) -> LazyDataset:
    """Return what a user gave to `convert` or `Windows` as one dataset, and leave its notes to the caller."""
    parts = _parts(source, actions, observations)
    if not parts:
        raise DatasetError("No dataset and no episode was given.")
    return parts[0] if len(parts) == 1 else _Merged(parts)


def in_order_of(first: LazyEpisode, episode: LazyEpisode) -> LazyEpisode:
    """Return an episode with its observations and actions in the first's order, as far as it has the same."""
    for field in ("observations", "actions"):
        order, columns = first.columns(field), episode.columns(field)
        if list(order) != list(columns):
            ordered = {key: columns[key] for key in (*order, *columns) if key in columns}
            episode = replace_fields(episode, **{field: ordered})  # type: ignore[arg-type]
    return episode


def note_dataset_facts(first: LazyEpisode, episode: LazyEpisode, notes: Notes) -> None:
    """For an episode from another source than the first's, name what belongs to that whole source."""
    if episode.location == first.location:
        return
    ours, theirs = (each.meta.get(DATASET_ATTRIBUTES, {}) for each in (episode, first))
    names = [f"{DATASET_ATTRIBUTES}/{name}" for name, value in ours.items() if theirs.get(name) != value]
    if episode.meta.get("env_args") not in (None, first.meta.get("env_args")):
        names.append("env_args")
    names += [key_name((EXTRAS, *key)) for key in episode.columns(EXTRAS) if key[0] == WHOLE_DATASET]
    if names:
        notes.add(
            "Each source has its own of these. Where the format has room for one, it is the first's", names
        )


def check_same_meaning(first: LazyEpisode, episode: LazyEpisode, notes: Notes) -> None:
    """Raise ValueError if an episode's numbers mean something else than the first's, and note lesser doubts.

    Arrays of one shape can still be in other units, or have their dimensions in another order.
    """
    ours, theirs, unlike = episode.meta, first.meta, printable(f"it is unlike {first.origin}")
    for name, labels in ours.get("names", {}).items():
        if (expected := theirs.get("names", {}).get(name, labels)) != labels:
            if sorted(expected) == sorted(labels):
                raise ValueError(f"{unlike}: the dimensions of {name} are {labels}, not {expected}.")
            notes.add("The episodes give the dimensions of these different names", [name])
    for name, unit in ours.get("depth", {}).items():
        if unit and (expected := theirs.get("depth", {}).get(name) or unit) != unit:
            raise ValueError(f"{unlike}: the unit of {name} is {unit} m, not {expected} m.")
    facts = {name: (theirs.get(name), ours.get(name)) for name in ("robot_type", "fps")}
    facts["action_mode"] = action_mode(first), action_mode(episode)
    for name, values in facts.items():
        if None not in values and values[0] != values[1]:
            notes.add(f"The episodes differ in {name}", map(str, values))
