"""Helpers for writers that store all episodes alike: one set of facts, of infos and of extras."""

from collections.abc import Container
from typing import Any

import numpy as np

from envwrap.data.errors import Notes
from envwrap.data.facts import DATASET_ATTRIBUTES, WHOLE_DATASET, further_meta
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, key_name, presence_key

DATASET_FACTS = (
    *("task", "robot_type", "action_mode", "env_args", "env_spec"),
    *("names", "depth", "segmentation", DATASET_ATTRIBUTES),
)
"""The entries of `meta` that `CommonFacts` keeps."""
_ENTRY = "meta"


class CommonFacts:
    """The facts that a format stores once for all episodes. One in which they differ is left out."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._values: dict[str, Any] | None = None

    def add(self, episode: LazyEpisode) -> dict[str, Any]:
        """Return the key map's entry for the facts that all episodes so far share."""
        values = {name: value for name, value in further_meta(episode).items() if name in DATASET_FACTS}
        earlier = values if self._values is None else self._values
        if unlike := [name for name in earlier | values if earlier.get(name) != values.get(name)]:
            self._notes.add("The episodes differ in these entries of meta, so they are left out", unlike)
        self._values = {name: value for name, value in earlier.items() if name not in unlike}
        return {_ENTRY: self._values} if self._values else {}


def stored_facts(key_map: dict[str, Any], attributes: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return the entries of `meta` that a key map holds, with the dataset's own `attributes` added."""
    facts = {"fps": key_map.get("fps"), **key_map.get(_ENTRY, {})}
    return facts | (
        {DATASET_ATTRIBUTES: facts.get(DATASET_ATTRIBUTES, {}) | attributes} if attributes else {}
    )


def constant_rows(length: int, like: LazyArray, value: object = None) -> LazyArray:
    """Return rows of the shape and type of `like`, which hold one value: by default 0, or the empty text."""
    filling = value if value is not None else 0 if like.numeric else ""
    shape, dtype = like.shape, like.dtype
    return LazyArray(length, lambda start, stop: np.full((stop - start, *shape), filling, dtype))


def is_text(rows: LazyArray) -> bool:
    """Return whether an array holds one text a row."""
    return not rows.numeric and not rows.shape and all(isinstance(row, str) for row in rows.read())


def storable(
    columns: Columns, format: str, field: str, notes: Notes, reserved: Container[str] = ()
) -> Columns:
    """Return the infos or extras that hold numbers or text, and whose names are free. Note the others."""
    kept = {
        key: rows
        for key, rows in columns.items()
        if key[0] not in reserved and (rows.numeric or is_text(rows))
    }
    if lost := [key_name(key) for key in columns if key not in kept]:
        notes.add(f"The {format} format cannot hold these {field}", lost)
    return kept


class CommonInfos:
    """Gives each episode the infos of the first, for a format in which all steps have the same arrays."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._first: Columns | None = None

    def fit(self, infos: Columns, length: int) -> Columns:
        """Return an episode's infos with the first one's keys, shapes and types. Note what that changes."""
        if self._first is None:
            self._first = {key: LazyArray.of(rows.empty.copy()) for key, rows in infos.items()}
        fitted, marks = {}, {presence_key(key) for key in infos}
        for key, like in self._first.items():
            rows = infos.get(key)
            if rows is not None and rows.shape == like.shape and _fits(rows, like):
                fitted[key] = _cast(rows, like.dtype)
            elif rows is None and key in marks:  # here every step has the info that this one marks
                fitted[key] = constant_rows(length, like, True)
            else:
                self._notes.add(
                    "These infos are blank where an episode's are unlike the first's", [key_name(key)]
                )
                fitted[key] = constant_rows(length, like)
        if lost := [key_name(key) for key in infos if key not in fitted]:
            self._notes.add("These infos are left out, since the first episode lacks them", lost)
        return fitted


def _fits(rows: LazyArray, like: LazyArray) -> bool:
    return rows.numeric == like.numeric and np.can_cast(rows.dtype, like.dtype)


def _cast(rows: LazyArray, dtype: np.dtype[Any]) -> LazyArray:
    return rows if rows.dtype == dtype else rows.map(lambda values: values.astype(dtype))


class CommonExtras:
    """The extras of the whole dataset, for a format that has no place for an episode's own.

    Attributes:
        arrays: The first episode's, by their keys below `WHOLE_DATASET`.
    """

    def __init__(self, format: str, notes: Notes) -> None:
        self._format, self._notes = format, notes
        self.arrays: Columns = {}

    def add(self, episode: LazyEpisode) -> None:
        """Keep an episode's extras of the whole dataset, and make a note of its other ones."""
        extras = storable(episode.columns(EXTRAS), self._format, EXTRAS, self._notes)
        for key, rows in extras.items():
            if key[0] != WHOLE_DATASET or len(key) == 1:
                self._notes.add(f"The {self._format} format cannot hold these extras", [key_name(key)])
            elif not _look_alike(self.arrays.setdefault(key[1:], rows), rows):
                self._notes.add(
                    "The episodes differ in these extras, so the first's are stored", [key_name(key)]
                )


def _look_alike(first: LazyArray, other: LazyArray) -> bool:
    """Compare two arrays by their lengths and their first rows, which is quick enough for every episode."""
    left, right = (rows.read(0, min(len(rows), 1)) for rows in (first, other))
    return len(first) == len(other) and np.array_equal(left, right, equal_nan=first.numeric and other.numeric)


def as_float32(rows: LazyArray, name: str, format: str, notes: Notes) -> LazyArray:
    """Cast float64 to float32, with a note if that changes a value."""

    def cast(values: AnyArray) -> AnyArray:
        single: AnyArray = values.astype(np.float32)
        if not np.array_equal(single, values, equal_nan=True):
            notes.add(f"{format} holds float32, so these are rounded", [name])
        return single

    return rows.map(cast) if rows.dtype == np.float64 else rows
