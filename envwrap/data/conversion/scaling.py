"""The training split's statistics, and normalising a dataset by its ranges."""

import collections
import math
from typing import Any

import numpy as np

from envwrap.core.spaces import is_embedding
from envwrap.core.tree import map_values
from envwrap.data.editing import replace_fields, without_recipe
from envwrap.data.errors import Notes
from envwrap.data.images import is_image_like
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, as_vectors, key_name
from envwrap.data.normalization import to_unit_range
from envwrap.data.statistics import ColumnStats, json_numbers

_PREFIXES = {"observations": "obs", "actions": "action"}
_MAX_DIMENSIONS = 4096  # of an array whose statistics are worth listing


def _scaled_columns(episode: LazyEpisode, field: str) -> Columns:
    """Return the arrays to normalise: those that the normalising wrappers take, in the same order."""
    floats = {key: rows for key, rows in episode.columns(field).items() if rows.dtype.kind == "f"}
    if field == "actions":
        return floats
    exempt = [key for key in floats if is_embedding(key) or key_name(key) in episode.meta["images"]]
    return {key: rows for key, rows in floats.items() if key not in exempt}


def _is_listed(episode: LazyEpisode, field: str, key: Key, rows: LazyArray) -> bool:
    """Return whether the summary gives statistics for this array."""
    image = field == "observations" and is_image_like(episode, key, rows)
    return rows.numeric and not image and 0 < math.prod(rows.shape) <= _MAX_DIMENSIONS


def _check_finite(name: str, rows: LazyArray) -> None:
    """Raise a ValueError that says where an array has NaN or infinity."""
    start = 0
    for block in rows.blocks():
        if not np.isfinite(block).all():
            step, dimension = np.argwhere(~np.isfinite(as_vectors(block)))[0]
            raise ValueError(
                f"{name} is NaN or infinite at step {start + step}, dimension {dimension}, so it has no "
                "range to normalise by."
            )
        start += len(block)


class TrainingStats:
    """The statistics of the training split, for the summary and for `normalize`."""

    def __init__(self, normalize: bool) -> None:
        self._normalize = normalize
        self._stats: dict[Key, ColumnStats] = collections.defaultdict(ColumnStats)
        self._listed: dict[Key, None] = {}  # the columns for the summary, in order
        self._scaled: dict[Key, None] = {}  # the columns to normalise, in order
        self._ragged: set[Key] = set()  # columns whose size changes between episodes

    def add(self, episode: LazyEpisode, training: bool) -> None:
        """Take in an episode. A validation episode is only checked."""
        for field in _PREFIXES:
            scaled = _scaled_columns(episode, field) if self._normalize else {}
            for key, rows in episode.columns(field).items():
                name = (field, *key)
                if key in scaled:
                    _check_finite(key_name(name), rows)
                    self._scaled[name] = None
                if training and _is_listed(episode, field, key, rows):
                    self._listed[name] = None
                if training and (key in scaled or name in self._listed):
                    self._count(name, rows)
        if training and episode.rewards is not None:
            self._listed["rewards",] = None
            self._count(("rewards",), LazyArray.of(episode.rewards))

    def _count(self, name: Key, rows: LazyArray) -> None:
        """Add an array's rows to its statistics, unless its size has changed."""
        stats = self._stats[name]
        if stats.count and len(stats.mean) != math.prod(rows.shape):
            if name in self._scaled:
                raise ValueError(f"{key_name(name)} changes shape between episodes, so it has no one range.")
            self._ragged.add(name)
            return
        for block in rows.blocks():
            stats.add(block)

    def ranges(self, notes: Notes) -> dict[str, AnyArray]:
        """Return the arrays of `normalization.npz`."""
        if not self._scaled:
            raise ValueError("There are no floating observations or actions to normalise.")
        arrays = {}
        for field, prefix in _PREFIXES.items():
            parts = {name: self._stats[name] for name in self._scaled if name[0] == field}
            if not all(part.count for part in parts.values()):
                raise ValueError(f"The training split lacks some of the {field} that are to be normalised.")
            if parts:
                arrays[f"{prefix}_min"] = np.concatenate([part.low for part in parts.values()])
                arrays[f"{prefix}_max"] = np.concatenate([part.high for part in parts.values()])
            for name, part in parts.items():
                if constant := [f"{key_name(name)}[{at}]" for at in np.flatnonzero(part.low == part.high)]:
                    notes.add("These are constant and map to 0, where DPPO's own scaling gives -1", constant)
        return arrays

    def normalized(self, episode: LazyEpisode) -> LazyEpisode:
        """Return the episode with its floating observations and actions mapped onto [-1, 1]."""
        fields: dict[str, Any] = {}
        for field in _PREFIXES:
            fields[field] = dict(episode.columns(field))
            for key, rows in _scaled_columns(episode, field).items():
                fields[field][key] = _scaled_array(rows, self._stats[field, *key])
        return replace_fields(without_recipe(episode), **fields, meta={"action_mode": None})

    def as_json(self) -> dict[str, Any]:
        """Return the statistics for the summary."""
        arrays = {name: self._stats[name].arrays() for name in self._listed if name not in self._ragged}
        return {key_name(name): map_values(json_numbers, figures) for name, figures in arrays.items()}


def _scaled_array(rows: LazyArray, stats: ColumnStats) -> LazyArray:
    """Return a column mapped onto [-1, 1] by its statistics, in its own shape and type."""

    def read(start: int, stop: int) -> AnyArray:
        unit = to_unit_range(as_vectors(rows.read(start, stop)), stats.low, stats.high)
        return unit.astype(rows.dtype, copy=False).reshape(stop - start, *rows.shape)

    return LazyArray(len(rows), read, empty=rows.empty)
