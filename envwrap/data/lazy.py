"""Episodes and datasets whose arrays stay on disk until they are read.

The built-in formats and `convert` work on these. `episode.py` wraps them for users.
"""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envwrap.core.limits import LIMITS
from envwrap.core.tree import flatten_dict
from envwrap.data.errors import DatasetError, Origin, error_context, join_names, printable
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, key_name

MAX_STEPS = LIMITS["episode_steps"]
NESTED_FIELDS = ("observations", "actions", "infos")
NUMBER_FIELDS = ("rewards", "discounts")
FIELDS = ("observations", "actions", *NUMBER_FIELDS, "infos")
EXTRAS = "extras"
"""The field of the arrays that are not one row a step."""


class Location(NamedTuple):
    """Where a dataset is stored, and the name of its format."""

    path: Path
    format: str


def check_field(field: str, columns: Columns, length: int) -> None:
    """Raise ValueError unless a field's arrays fit an episode of `length` steps."""
    has_final = field == "observations" and any(len(rows) > length for rows in columns.values())
    for key, rows in columns.items():
        if len(rows) != length + has_final:
            raise ValueError(
                f"lengths disagree. {key_name((field, *key))} has {len(rows)} rows, "
                f"where {length} steps need {length + has_final}."
            )
        if field in NUMBER_FIELDS and (key or not rows.numeric or math.prod(rows.shape) != 1):
            raise ValueError(f"{field} is not one number a step.")


class LazyEpisode:
    """An episode of T steps: `actions[t]` is taken at `observations[key][t]` and earns `rewards[t]`.

    `read(field)` returns one of `FIELDS` as arrays or `LazyArray`s, or for "start" the first snapshot. It
    returns None for what the source lacks. `notes` say what the reader had to assume, and `origin` names the
    episode in errors. `extras` holds the arrays of any other length, or is a function that returns them.
    """

    def __init__(
        self,
        length: int,
        read: Callable[[str], Any],
        terminated: bool | None,
        truncated: bool | None,
        meta: dict[str, Any],
        notes: Iterable[str] = (),
        extras: Mapping[Any, Any] | Callable[[], Mapping[Any, Any] | None] | None = None,
    ) -> None:
        if not 0 <= length <= MAX_STEPS:
            raise ValueError(f"it claims {length:,} steps; an episode has from 0 to {MAX_STEPS:,}.")
        self._length, self._read, self._extras = int(length), read, extras
        self._columns: dict[str, Columns] = {}
        self.terminated, self.truncated = terminated, truncated
        self.meta: dict[str, Any] = {"seed": None, "recipe": None, "versions": {}, "fps": None}
        self.meta |= {"images": {}, "reset_info": {}, **meta}
        self.origin, self.notes = "", list(notes)
        self.location: Location | None = None

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def rewards(self) -> AnyArray | None:
        return self._numbers("rewards")

    @functools.cached_property
    def discounts(self) -> AnyArray | None:
        return self._numbers("discounts")

    @functools.cached_property
    def start(self) -> dict[str, Any] | None:
        with error_context(self.origin):
            return self._read("start")  # type: ignore[no-any-return]

    def columns(self, field: str) -> Columns:
        """Return a field's arrays by key, unread, with their lengths checked."""
        if field not in self._columns:
            with error_context(self.origin):
                leaves = flatten_dict(self._read_extras() if field == EXTRAS else self._read(field))
                columns = {key: _with_error_context(self.origin, leaf) for key, leaf in leaves.items()}
                if field != EXTRAS:
                    check_field(field, columns, len(self))
            self._columns[field] = columns
        return self._columns[field]

    def _read_extras(self) -> Mapping[Any, Any] | None:
        return self._extras() if callable(self._extras) else self._extras

    def _numbers(self, field: str) -> AnyArray | None:
        """Read the rewards or the discounts as a vector of floats."""
        if not (columns := self.columns(field)):
            return None
        values = columns[()].read().reshape(-1)
        return values.astype(values.dtype.newbyteorder("=") if values.dtype.kind == "f" else np.float64)


def _with_error_context(origin: str, leaf: LazyArray | AnyArray) -> LazyArray:
    """Return an array whose read errors name the episode."""
    if not isinstance(leaf, LazyArray):
        return LazyArray.of(leaf)

    def read(start: int, stop: int) -> AnyArray:
        with error_context(origin):
            return leaf.read(start, stop)

    return LazyArray(len(leaf), read, seekable=leaf.seekable, space=leaf.space)


class LazyDataset:
    """Episodes that `open_episode(source)` opens when they are asked for. They are not kept.

    `masks` names subsets by their episodes' indices. `notes` say what the reader had to assume.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        open_episode: Callable[[Any], LazyEpisode],
        masks: Mapping[str, Sequence[int]] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self._sources, self._open = sources, open_episode
        self.indices: Sequence[int] = range(len(sources))
        """Each episode's index in the whole dataset."""
        self.masks = {name: list(members) for name, members in (masks or {}).items()}
        self.notes = list(notes)
        self.path, self.format, self.format_hint = Path(), "", ""  # `open_dataset` sets these
        self.warned: set[str] | None = None
        """The notes that `load` has warned of. It is None if the caller reports the notes itself."""

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def locations(self) -> list[Location]:
        """The datasets on disk that its episodes come from."""
        return [Location(self.path, self.format)] if self.format else []

    @property
    def name(self) -> str:
        """What messages call it."""
        return (
            join_names((location.path for location in self.locations), 5) if self.locations else "The source"
        )

    def __iter__(self) -> Iterator[LazyEpisode]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> LazyEpisode:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no episode {index} in a dataset of {len(self)}.")
        source = self._sources[self.indices[index]]
        name = f" ({source})" if isinstance(source, str) else ""
        path = source if isinstance(source, Path) else self.path
        origin = f"Episode {self.indices[index]}{name} in {path}{self.format_hint}"
        origin = Origin.of(origin, self.path) if self.format else printable(origin)
        with error_context(origin):
            episode = self._open(source)
        episode.origin, episode.location = origin, next(iter(self.locations), None)
        return episode

    def masked(self, name: str) -> "LazyDataset":
        if name not in self.masks:
            raise DatasetError(f"{self.name} has no mask {name!r}. Its masks: {join_names(self.masks)}.")
        return self.subset(self.masks[name])

    def subset(self, indices: Sequence[int]) -> "LazyDataset":
        """Return these episodes as a dataset, with the masks renumbered."""
        subset, new_index = copy.copy(self), {old: new for new, old in enumerate(indices)}
        subset.indices = [self.indices[index] for index in indices]
        subset.masks = {
            name: [new_index[index] for index in members if index in new_index]
            for name, members in self.masks.items()
        }
        return subset
