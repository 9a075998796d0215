"""The training split's statistics, and normalising a dataset by its ranges."""

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from envwrap.core.spaces import is_embedding
from envwrap.core.tree import map_values
from envwrap.data.editing import EXPERT_ACTION_KEY, expert_actions, replace_fields, without_recipe
from envwrap.data.errors import Notes
from envwrap.data.images import is_image_like
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, as_vectors, key_name
from envwrap.data.normalization import Parts, Range, parts_as_arrays, to_unit_range, without_noise
from envwrap.data.statistics import ColumnStats, RowSample, json_numbers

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
    """The statistics of the training split, for the summary and for `normalize`.

    With a `quantile`, a vector's range runs from that quantile to its opposite.
    """

    def __init__(self, normalize: bool, quantile: float | None) -> None:
        self._normalize, self._quantile = normalize, quantile
        self._samples: dict[Key, RowSample] = collections.defaultdict(RowSample)
        self._ranges: dict[Key, Range] = {}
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
            if self._quantile and name in self._scaled and name in self._listed:
                self._samples[name].add(block)

    def _range(self, name: Key, notes: Notes) -> Range:
        """Return the range to map a column by, with a note for each dimension that is a special case."""

        def note(sentence: str, where: AnyArray) -> None:
            if where.any():
                listed = [f"{key_name(name)}[{at}]" for at in np.flatnonzero(where)]
                notes.add(sentence, listed if name in self._listed else [f"parts of {key_name(name)}"])

        stats = self._stats[name]
        low, high = without_noise(stats.low, stats.high)
        note("These are constant and map to 0, where DPPO's own scaling gives -1", stats.low == stats.high)
        note(
            "These vary only by rounding noise, so they count as constant",
            (low == high) & (stats.low < stats.high),
        )
        if name not in self._samples:
            return low, high
        assert self._quantile
        inner = without_noise(*self._samples[name].quantiles([self._quantile, 1 - self._quantile]))
        is_flat = inner[0] == inner[1]  # such as a gripper that is rarely closed
        note("These take their whole range, since their two quantiles are equal", is_flat & (low < high))
        return np.where(is_flat, low, inner[0]), np.where(is_flat, high, inner[1])

    def ranges(self, origins: Mapping[Key, Parts], notes: Notes) -> dict[str, AnyArray]:
        """Return the arrays of `normalization.npz`. `origins` has the source's parts of each column."""
        if not self._scaled:
            raise ValueError("There are no floating observations or actions to normalise.")
        arrays = {}
        for field, prefix in _PREFIXES.items():
            if not (names := [name for name in self._scaled if name[0] == field]):
                continue
            if not all(self._stats[name].count for name in names):
                raise ValueError(f"The training split lacks some of the {field} that are to be normalised.")
            self._ranges |= {name: self._range(name, notes) for name in names}
            arrays[f"{prefix}_min"], arrays[f"{prefix}_max"] = np.concatenate(
                [self._ranges[name] for name in names], 1
            )
            written = {name: (key_name(name[1:]), len(self._stats[name].low)) for name in names}
            in_source = [part for name in names for part in origins.get(name, [written[name]])]
            arrays |= parts_as_arrays(prefix, list(written.values()), in_source)
        return arrays

    def normalized(self, episode: LazyEpisode) -> LazyEpisode:
        """Return the episode with its floating observations and actions mapped onto [-1, 1]."""
        fields: dict[str, Any] = {}
        for field in _PREFIXES:
            fields[field] = dict(episode.columns(field))
            for key, rows in _scaled_columns(episode, field).items():
                fields[field][key] = _scaled_array(rows, self._ranges[field, *key])
        fields["infos"] = episode.columns("infos") | {
            (EXPERT_ACTION_KEY, *key): _scaled_array(rows, self._ranges["actions", *key])
            for key, rows in expert_actions(episode).items()
            if ("actions", *key) in self._ranges
        }
        meta: dict[str, Any] = {"action_mode": None}
        if depth := episode.meta.get("depth"):  # scaled depth has no unit
            scaled = set(map(key_name, _scaled_columns(episode, "observations")))
            meta["depth"] = {name: None if name in scaled else unit for name, unit in depth.items()}
        return replace_fields(without_recipe(episode), **fields, meta=meta)

    def as_json(self) -> dict[str, Any]:
        """Return the statistics for the summary."""
        arrays = {name: self._stats[name].arrays() for name in self._listed if name not in self._ragged}
        return {key_name(name): map_values(json_numbers, figures) for name, figures in arrays.items()}


def _scaled_array(rows: LazyArray, ends: Range) -> LazyArray:
    """Return a column mapped onto [-1, 1] by its range, in its own shape and type."""

    def read(start: int, stop: int) -> AnyArray:
        unit = to_unit_range(as_vectors(rows.read(start, stop)), *ends)
        return unit.astype(rows.dtype, copy=False).reshape(stop - start, *rows.shape)

    return LazyArray(len(rows), read, empty=rows.empty)
