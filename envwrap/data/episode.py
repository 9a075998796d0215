"""The type in which all formats meet."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from envwrap.data.problems import DatasetError, blaming, listed, printable
from envwrap.data.rows import Array, Columns, Rows, flattened, label, nested

MOST_STEPS = 100_000_000
TREES = ("observations", "actions", "infos")


class Episode:
    """T steps: `actions[t]` is taken at `observations[key][t]` and earns `rewards[t]`.

    Arrays are read at first use. `read` gives a field by name, as arrays or `Rows`, or None if the source
    lacks it. `notes` say what the reader had to assume.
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
        self.meta = {"seed": None, "recipe": None, "fps": None, "images": {}, "reset_info": {}, **meta}
        self.origin, self.notes = "", list(notes)

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def observations(self) -> dict[str, Any]:
        """T+1 rows each, or T where the source dropped the last."""
        return self._whole("observations") or {}

    @functools.cached_property
    def actions(self) -> Any:
        return self._whole("actions")

    @functools.cached_property
    def rewards(self) -> Array | None:
        return self._numbers("rewards")

    @functools.cached_property
    def discounts(self) -> Array | None:
        return self._numbers("discounts")

    @functools.cached_property
    def infos(self) -> dict[str, Any]:
        """Row t is what step t reported. `_key` marks the rows that have a key, if some do not."""
        return self._whole("infos") or {}

    @functools.cached_property
    def start(self) -> dict[str, Any] | None:
        """The state that the episode began in, for `envwrap.restore`."""
        with blaming(self.origin):
            return self._read("start")  # type: ignore[no-any-return]

    def columns(self, field: str) -> Columns:
        """A field's arrays, unread, with their lengths checked."""
        if field not in self._columns:
            with blaming(self.origin):
                leaves = flattened(self._read(field))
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

    def _whole(self, field: str) -> Any:
        columns = self.columns(field)
        arrays = {key: np.require(rows.read(), None, ["C", "O", "W", "E"]) for key, rows in columns.items()}
        return nested(arrays) if arrays else None

    def _numbers(self, field: str) -> Array | None:
        values: Array | None = self._whole(field)
        if values is not None and np.size(values) != len(self):
            raise DatasetError(f"{self.origin}: {field} has shape {np.shape(values)}, not one number a step.")
        if values is None:
            return None
        return values.reshape(-1).astype(values.dtype if values.dtype.kind == "f" else np.float64, copy=False)

    def __getstate__(self) -> dict[str, Any]:
        """Open files cannot be sent to another process, so the arrays go."""
        fields = {field: getattr(self, field) for field in (*TREES, "rewards", "discounts", "start")}
        return {**vars(self), **fields, "_read": fields.get, "_columns": {}}

    def __repr__(self) -> str:
        return f"<Episode of {len(self)} steps, terminated={self.terminated}, truncated={self.truncated}>"


def _guarded(origin: str, leaf: Any) -> Rows:
    if not isinstance(leaf, Rows):
        return Rows.of(leaf)

    def read(start: int, stop: int) -> Array:
        with blaming(origin):
            return leaf.read(start, stop)

    return Rows(len(leaf), read, seekable=leaf.seekable, space=leaf.space)


class Dataset(Sequence[Episode]):
    """Episodes that are opened when asked for, and not kept.

    `masks` names subsets by their episodes' indices. `notes` says what the reader had to assume.
    """

    def __init__(
        self,
        sources: Sequence[Any],
        open_episode: Callable[[Any], Episode],
        masks: Mapping[str, Sequence[int]] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self._sources, self._open = sources, open_episode
        self.numbers: Sequence[int] = range(len(sources))
        """Each episode's index in the whole dataset."""
        self.masks, self.notes = dict(masks or {}), list(notes)
        self.path: Path | None = None
        self.format: str | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...

    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if isinstance(index, slice):
            return self.part(range(len(self))[index])
        number = self.numbers[index]
        source = self._sources[number]
        name = f" ({source})" if isinstance(source, str) else ""
        origin = printable(f"Episode {number}{name} in {source if isinstance(source, Path) else self.path}")
        with blaming(origin):
            episode = self._open(source)
        episode.origin = origin
        return episode

    def masked(self, name: str) -> "Dataset":
        """The episodes of one of `masks`."""
        if name not in self.masks:
            raise DatasetError(f"{self.path} has no mask {name!r}. Its masks: {listed(self.masks)}.")
        return self.part(self.masks[name])

    def part(self, indices: Sequence[int]) -> "Dataset":
        part, places = copy.copy(self), {index: place for place, index in enumerate(indices)}
        part.numbers = [self.numbers[index] for index in indices]
        part.masks = {
            name: [places[index] for index in members if index in places]
            for name, members in self.masks.items()
        }
        return part

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes>"
