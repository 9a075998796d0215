"""The types in which all formats meet: episodes whose arrays stay on disk until they are asked for."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.tree import flatten_dict
from envwrap.data.errors import DatasetError, error_context, listed, printable
from envwrap.data.lazy_arrays import Array, Columns, LazyArray, label

MOST_STEPS = 100_000_000
TREES = ("observations", "actions", "infos")


class LazyEpisode:
    """T steps: `actions[t]` is taken at `observations[key][t]` and earns `rewards[t]`.

    `read` gives a field by name, as arrays or `LazyArray`, or None if the source lacks it.
    `notes` say what the
    reader had to assume.
    """

    def __init__(
        self,
        length: int,
        read: Callable[[str], Any],
        terminated: bool | None,
        truncated: bool | None,
        meta: dict[str, Any],
        notes: Iterable[str] = (),
    ) -> None:
        if not 0 <= length <= MOST_STEPS:
            raise ValueError(f"it claims {length:,} steps; an episode has from 0 to {MOST_STEPS:,}.")
        self._length, self._read = int(length), read
        self._columns: dict[str, Columns] = {}
        self.terminated, self.truncated = terminated, truncated
        self.meta: dict[str, Any] = {
            "seed": None,
            "recipe": None,
            "versions": {},
            "fps": None,
            "images": {},
            "reset_info": {},
            **meta,
        }
        self.origin, self.notes = "", list(notes)

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def rewards(self) -> Array | None:
        return self._numbers("rewards")

    @functools.cached_property
    def discounts(self) -> Array | None:
        return self._numbers("discounts")

    @functools.cached_property
    def start(self) -> dict[str, Any] | None:
        with error_context(self.origin):
            return self._read("start")  # type: ignore[no-any-return]

    def columns(self, field: str) -> Columns:
        """A field's arrays, unread, with their lengths checked."""
        if field not in self._columns:
            with error_context(self.origin):
                leaves = flatten_dict(self._read(field))
                found = {key: _guarded(self.origin, leaf) for key, leaf in leaves.items()}
            final = field == "observations" and any(len(rows) > len(self) for rows in found.values())
            for key, rows in found.items():
                if len(rows) != len(self) + final:
                    raise DatasetError(
                        f"{self.origin}: lengths disagree. {label((field, *key))} has {len(rows)} rows, "
                        f"where {len(self)} steps need {len(self) + final}."
                    )
            self._columns[field] = found
        return self._columns[field]

    def _numbers(self, field: str) -> Array | None:
        columns = self.columns(field)
        if not columns:
            return None
        if list(columns) != [()] or not columns[()].numeric or math.prod(columns[()].shape) != 1:
            raise DatasetError(f"{self.origin}: {field} is not one number a step.")
        values = columns[()].read().reshape(-1)
        return values.astype(values.dtype.newbyteorder("=") if values.dtype.kind == "f" else np.float64)


def _guarded(origin: str, leaf: Any) -> LazyArray:
    if not isinstance(leaf, LazyArray):
        return LazyArray.of(leaf)

    def read(start: int, stop: int) -> Array:
        with error_context(origin):
            return leaf.read(start, stop)

    return LazyArray(len(leaf), read, seekable=leaf.seekable, space=leaf.space)


class LazyDataset:
    """Episodes that are opened when asked for, and not kept.

    `masks` names subsets by their episodes' indices. `notes` says what the reader had to assume.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        open_episode: Callable[[Any], LazyEpisode],
        masks: Mapping[str, Sequence[int]] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self._sources, self._open = sources, open_episode
        self.numbers: Sequence[int] = range(len(sources))
        """Each episode's index in the whole dataset."""
        self.masks = {name: list(members) for name, members in (masks or {}).items()}
        self.notes = list(notes)
        self.path, self.format = Path(), ""  # `open_dataset` sets these

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[LazyEpisode]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> LazyEpisode:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no episode {index} in a dataset of {len(self)}.")
        number = self.numbers[index]
        source = self._sources[number]
        name = f" ({source})" if isinstance(source, str) else ""
        origin = printable(f"Episode {number}{name} in {source if isinstance(source, Path) else self.path}")
        with error_context(origin):
            episode = self._open(source)
        episode.origin = origin
        return episode

    def masked(self, name: str) -> "LazyDataset":
        if name not in self.masks:
            raise DatasetError(f"{self.path} has no mask {name!r}. Its masks: {listed(self.masks)}.")
        return self.part(self.masks[name])

    def part(self, indices: Sequence[int]) -> "LazyDataset":
        part, places = copy.copy(self), {index: place for place, index in enumerate(indices)}
        part.numbers = [self.numbers[index] for index in indices]
        part.masks = {
            name: [places[index] for index in members if index in places]
            for name, members in self.masks.items()
        }
        return part
