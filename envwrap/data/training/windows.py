"""Fixed-length windows over any dataset."""

import bisect
import contextlib
import itertools
import operator
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from envwrap.core.checks import check_int
from envwrap.core.forks import PerProcess
from envwrap.core.spaces import EMBEDDING_KEY
from envwrap.core.tree import unflatten_dict
from envwrap.data.conversion.selection import selected
from envwrap.data.editing import has_final
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import DatasetError, Notes, error_context, listed
from envwrap.data.files import remove_with
from envwrap.data.images import channel_axis
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, label
from envwrap.data.loading import load
from envwrap.data.raw import RawArray, Spool

_HELD_BYTES = 512 << 20
_VECTOR_BYTES = 2048  # a row of an array that is worth holding in memory


class _Opened(NamedTuple):
    length: int
    arrays: dict[Key, Array | RawArray | None]
    """By field and key. None for those that are read from the source."""
    ends: tuple[bool | None, bool | None]


def _stacked(frames: Array, axis: int | None) -> Array:
    """From (steps, stack, ...), joined as `FrameStack` does it."""
    is_vector, has_channels = frames.ndim == 3, axis is not None and frames.ndim > 4
    if not is_vector and not has_channels:
        return frames
    return np.concatenate(list(frames.swapaxes(0, 1)), -1 if axis == -1 else 1)


class Windows(torch.utils.data.Dataset[dict[str, Any]]):
    """Every run of `length` steps that lies in an episode, or overhangs it by no more than the padding."""

    def __init__(
        self,
        dataset: Sequence[Episode] | str | os.PathLike[str],
        length: int = 1,
        *,
        pad_before: int = 0,
        pad_after: int = 0,
        frame_stack: int = 1,
        keys: Sequence[str] | None = None,
        next_observations: bool = False,
    ) -> None:
        self._length, self._stack = check_int("length", length), check_int("frame_stack", frame_stack)
        self._before = check_int("pad_before", pad_before, 0, self._length - 1)
        after = check_int("pad_after", pad_after, 0, self._length - 1)
        self._dataset = load(dataset) if isinstance(dataset, str | os.PathLike) else dataset
        self._keys, self._with_next = [keys] if isinstance(keys, str) else keys, next_observations
        self._sources: PerProcess[dict[int, Columns]] = PerProcess(dict)
        self._room = _HELD_BYTES
        self._scratch: Path | None = None
        self._layout: dict[Key, Any] | None = None
        self._axes: dict[Key, int | None] = {}  # of the entries that a frame stack joins
        self._episodes = [self._opened(index) for index in range(len(self._dataset))]
        self._has_ends = all(None not in episode.ends for episode in self._episodes)
        spare = self._before + after - self._length + 1
        counts = (max(episode.length + spare, 0) if episode.length else 0 for episode in self._episodes)
        self._edges = [0, *itertools.accumulate(counts)]
        if not len(self):
            longest = max((episode.length for episode in self._episodes), default=0)
            raise ValueError(f"No window of {length} steps fits: the longest episode has {longest}.")

    def _columns(self, episode: LazyEpisode) -> Columns:
        with error_context(episode.origin):
            episode = selected(episode, self._keys, None, Notes())
        columns = {
            (field, *key): rows
            for field in ("observations", "actions")
            for key, rows in episode.columns(field).items()
            if rows.numeric
        }
        numbers = {(field,): getattr(episode, field) for field in ("rewards", "discounts")}
        return columns | {key: LazyArray.of(values) for key, values in numbers.items() if values is not None}

    def _opened(self, index: int) -> _Opened:
        episode = as_lazy(self._dataset[index])
        if not len(episode):
            return _Opened(0, {}, (False, False))
        columns = self._columns(episode)
        layout = {key: (rows.shape, rows.dtype) for key, rows in columns.items()}
        if self._layout is None:
            self._layout = layout
            self._axes = {
                key: channel_axis(episode, key[1:], rows)
                for key, rows in columns.items()
                if (rows.space or {}).get("type", "Box") == "Box" and key[1:] != (EMBEDDING_KEY,)
            }
        if unlike := [
            label(key) for key in layout | self._layout if layout.get(key) != self._layout.get(key)
        ]:
            raise DatasetError(f"{episode.origin} differs from the first in {listed(unlike)}. Choose `keys`.")
        arrays = {key: self._held(rows) for key, rows in columns.items()}
        if self._with_next and not has_final(episode):  # the last step has no outcome to give
            ends = (None, None) if episode.terminated is None else (False, True)
            return _Opened(len(episode) - 1, arrays, ends)
        return _Opened(len(episode), arrays, (episode.terminated, episode.truncated))

    def _held(self, rows: LazyArray) -> Array | RawArray | None:
        """Vectors stay in memory. What cannot be read in parts is unpacked to a temporary file."""
        if rows.row_bytes <= _VECTOR_BYTES and rows.nbytes <= self._room:
            self._room -= rows.nbytes
            return np.array(rows.read())
        if rows.seekable:
            return None
        if self._scratch is None:
            self._scratch, self._names = Path(tempfile.mkdtemp(prefix="envwrap-")), 0
            remove_with(self, self._scratch)
        self._names += 1
        with contextlib.closing(Spool(self._scratch / str(self._names), rows)) as spool:
            spool.extend(rows)
            return spool.finished()

    def _rows(self, index: int, key: Key, places: Array) -> Array:
        """A new array of these rows, which must come in order."""
        held = self._episodes[index].arrays[key]
        if isinstance(held, np.ndarray):
            return held[places]
        if held is None and index not in self._sources():
            columns, arrays = self._columns(as_lazy(self._dataset[index])), self._episodes[index].arrays
            self._sources()[index] = {name: rows for name, rows in columns.items() if arrays[name] is None}
        first, last = int(places.flat[0]), int(places.flat[-1])
        block = (self._sources()[index][key] if held is None else held).read(first, last + 1)
        return block if places.shape == (len(block),) and block.flags.owndata else block[places - first]

    def __len__(self) -> int:
        return self._edges[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        place = range(len(self))[operator.index(index)]
        number = bisect.bisect_right(self._edges, place) - 1
        episode = self._episodes[number]
        wanted = np.arange(self._length) + (place - self._edges[number] - self._before)
        steps = wanted.clip(0, episode.length - 1)
        real = steps == wanted
        arrays: dict[Key, Array] = {}
        for key in episode.arrays:
            if key[0] != "observations":
                arrays[key] = self._rows(number, key, steps)
                continue
            arrays[key] = self._observed(number, key, steps)
            if self._with_next:
                arrays["next_observations", *key[1:]] = self._observed(number, key, steps + 1)
        if ("rewards",) in arrays:
            arrays["rewards",][~real] = 0
        for name, flag in (
            zip(("terminated", "truncated"), episode.ends, strict=True) if self._has_ends else ()
        ):
            arrays[name,] = (wanted == episode.length - 1) & bool(flag)
        arrays |= {("mask",): real, ("step",): steps, ("episode",): np.array(number)}
        window: dict[str, Any] = unflatten_dict({key: _tensor(values) for key, values in arrays.items()})
        return window

    def _observed(self, index: int, key: Key, steps: Array) -> Array:
        if self._stack == 1 or key not in self._axes:
            return self._rows(index, key, steps)
        history = (steps[:, None] + np.arange(1 - self._stack, 1)).clip(0)
        return _stacked(self._rows(index, key, history), self._axes[key])


def _tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(np.require(values, values.dtype.newbyteorder("="), ["C", "W"]))
