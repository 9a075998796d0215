"""The training split's statistics, and mapping its range onto [-1, 1] as `make` does."""

import collections
import math
from typing import Any

import numpy as np

from envwrap.core.spaces import EMBEDDING_KEY
from envwrap.data.editing import replace_fields, without_recipe
from envwrap.data.errors import Notes
from envwrap.data.images import is_picture
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, as_vectors, label
from envwrap.data.statistics import Statistics, plain_numbers

_PREFIXES = {"observations": "obs", "actions": "action"}
_MOST_DIMENSIONS = 4096  # of an array whose statistics are worth listing


def _scaled_columns(episode: LazyEpisode, field: str) -> Columns:
    """The same entries, in the same order, as `NormalizeObservation` and `NormalizeAction` take."""
    exempt = [EMBEDDING_KEY, *episode.meta["images"]] if field == "observations" else []
    columns = episode.columns(field).items()
    return {key: rows for key, rows in columns if rows.dtype.kind == "f" and label(key) not in exempt}


def _is_listed(episode: LazyEpisode, field: str, key: Key, rows: LazyArray) -> bool:
    picture = field == "observations" and is_picture(episode, key, rows)
    return rows.numeric and not picture and 0 < math.prod(rows.shape) <= _MOST_DIMENSIONS


def _check_finite(name: str, rows: LazyArray) -> None:
    start = 0
    for block in rows.blocks():
        if not np.isfinite(block).all():
            step, dimension = np.argwhere(~np.isfinite(as_vectors(block)))[0]
            raise ValueError(
                f"{name} is NaN or infinite at step {start + step}, dimension {dimension}, so it has no "
                "range to normalise by."
            )
        start += len(block)


class Ranges:
    def __init__(self, normalize: bool) -> None:
        self._normalize = normalize
        self._statistics: dict[Key, Statistics] = collections.defaultdict(Statistics)
        self._listed: dict[Key, None] = {}
        self._scaled: dict[Key, None] = {}

    def add(self, episode: LazyEpisode, training: bool) -> None:
        for field in _PREFIXES:
            scaled = _scaled_columns(episode, field) if self._normalize else {}
            for key, rows in episode.columns(field).items():
                name = (field, *key)
                if key in scaled:
                    _check_finite(label(name), rows)
                    self._scaled[name] = None
                if training and _is_listed(episode, field, key, rows):
                    self._listed[name] = None
                if training and (key in scaled or name in self._listed):
                    self._count(name, rows)
        if training and episode.rewards is not None:
            self._listed["rewards",] = None
            self._count(("rewards",), LazyArray.of(episode.rewards))

    def _count(self, name: Key, rows: LazyArray) -> None:
        statistics = self._statistics[name]
        if statistics.count and len(statistics.mean) != math.prod(rows.shape):
            if name in self._scaled:
                raise ValueError(f"{label(name)} changes shape between episodes, so it has no one range.")
            statistics.ragged = True
            return
        for block in rows.blocks():
            statistics.add(block)

    def arrays(self, notes: Notes) -> dict[str, Array]:
        """For `normalization.npz`."""
        if not self._scaled:
            raise ValueError("There are no floating observations or actions to normalise.")
        arrays = {}
        for field, prefix in _PREFIXES.items():
            parts = {name: self._statistics[name] for name in self._scaled if name[0] == field}
            if not all(part.count for part in parts.values()):
                raise ValueError(f"The training split lacks some of the {field} that are to be normalised.")
            if parts:
                arrays[f"{prefix}_min"] = np.concatenate([part.low for part in parts.values()])
                arrays[f"{prefix}_max"] = np.concatenate([part.high for part in parts.values()])
            for name, part in parts.items():
                if constant := [f"{label(name)}[{at}]" for at in np.flatnonzero(part.low == part.high)]:
                    notes.add("These are constant and map to 0, where DPPO's own scaling gives -1", constant)
        return arrays

    def normalized(self, episode: LazyEpisode) -> LazyEpisode:
        fields: dict[str, Any] = {}
        for field in _PREFIXES:
            scaled = {
                key: _onto_unit(rows, self._statistics[field, *key])
                for key, rows in _scaled_columns(episode, field).items()
            }
            fields[field] = episode.columns(field) | scaled
        return replace_fields(without_recipe(episode), **fields, meta={"action_mode": None})

    def described(self) -> dict[str, Any]:
        return {
            label(name): {
                kind: plain_numbers(values) for kind, values in self._statistics[name].arrays().items()
            }
            for name in self._listed
            if not self._statistics[name].ragged
        }


def _onto_unit(rows: LazyArray, statistics: Statistics) -> LazyArray:
    """Measured from the least value, so that both ends of the range come out exactly."""

    def read(start: int, stop: int) -> Array:
        radius = statistics.high / 2 - statistics.low / 2
        unit: Array = as_vectors(rows.read(start, stop)) - statistics.low
        unit /= np.where(radius > 0, radius, 1.0)
        unit -= radius > 0
        return unit.astype(rows.dtype, copy=False).reshape(stop - start, *rows.shape)

    return LazyArray(len(rows), read, empty=rows.empty)
