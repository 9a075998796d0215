"""Arrays that stay on disk, and are read a block of rows at a time."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

AnyArray: TypeAlias = NDArray[Any]
Key: TypeAlias = tuple[str, ...]
Columns: TypeAlias = dict[Key, "LazyArray"]
"""The arrays of a nested dict by their paths. An array that is in no dict has the empty key."""
SpaceJson: TypeAlias = dict[str, Any]
"""A space as a recording's header describes it."""

BLOCK_BYTES = 16 << 20


class LazyArray:
    """An array of `length` rows, of which `read(start, stop)` returns some.

    Nothing is opened until the rows or their shape are asked for. `empty` is an array of no rows that gives
    the shape and type. `seekable` is true if a few rows can be read from disk without the others. `space`
    is the Gymnasium space of one row, as JSON, if the source states it.
    """

    def __init__(
        self,
        length: int,
        read: Callable[[int, int], AnyArray],
        *,
        empty: AnyArray | None = None,
        seekable: bool = True,
        space: SpaceJson | None = None,
    ) -> None:
        self._length, self._read, self._empty = length, read, empty
        self.seekable, self.space = seekable, space

    @classmethod
    def of(cls, values: ArrayLike, space: SpaceJson | None = None) -> "LazyArray":
        """Wrap an array that is already in memory."""
        array = np.asarray(values)
        array = array.astype(object) if array.dtype.kind == "U" else array
        return cls(len(array), lambda a, b: array[a:b], empty=array[:0], seekable=False, space=space)

    @classmethod
    def from_rows(
        cls,
        length: int,
        row: Callable[[int], AnyArray],
        space: SpaceJson | None = None,
        seekable: bool = True,
    ) -> "LazyArray":
        """Return an array of `row(0)`, `row(1)` and so on, such as decoded images. All need one shape."""

        @functools.cache
        def empty() -> AnyArray:
            return row(0)[None][:0].copy()

        def read(start: int, stop: int) -> AnyArray:
            """Read rows one at a time, and raise if one has another shape than the first."""
            out = allocate(stop - start, empty().shape[1:], empty().dtype)
            for index in range(start, stop):
                values = row(index)
                if values.shape != out.shape[1:]:
                    raise ValueError(f"frame {index} has shape {values.shape}, not {out.shape[1:]}.")
                out[index - start] = values
            return out

        return cls(length, read, seekable=seekable, space=space)

    def __len__(self) -> int:
        return self._length

    @property
    def empty(self) -> AnyArray:
        if self._empty is None:
            self._empty = self._read(0, 0)
        return self._empty

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return self.empty.shape[1:]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.empty.dtype

    @property
    def numeric(self) -> bool:
        return self.dtype.kind in "biuf"

    @functools.cached_property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._length * self.row_bytes

    def read(self, start: int = 0, stop: int | None = None) -> AnyArray:
        """Return some rows, or all. The result may be shared with the source, so do not change it."""
        stop = self._length if stop is None else stop
        return self._read(start, stop) if start < stop else self.empty

    def blocks(self) -> Iterator[AnyArray]:
        """Yield all the rows, in blocks of about `BLOCK_BYTES`."""
        for start, stop in block_ranges(self._length, [self]):
            yield self._read(start, stop)

    def transition_blocks(self, steps: int) -> Iterator[tuple[AnyArray, AnyArray]]:
        """Yield the observations before and after each of `steps` steps, in blocks. Rows are read once."""
        start = 0
        for block in map(np.ascontiguousarray, self.blocks()):
            yield block[: steps - start], block if start else block[1:]
            start += len(block)

    def slice(self, start: int, stop: int) -> "LazyArray":
        """Return some of the rows, unread."""

        def read(first: int, last: int) -> AnyArray:
            return self.read(start + first, start + last)

        return LazyArray(stop - start, read, seekable=self.seekable, space=self.space)

    def concat(self, tail: "LazyArray") -> "LazyArray":
        """Return these rows, followed by those of `tail`."""
        edge = len(self)

        def read(start: int, stop: int) -> AnyArray:
            if stop <= edge:
                return self.read(start, stop)
            return np.concatenate([self.read(start, edge), tail.read(max(start - edge, 0), stop - edge)])

        return LazyArray(edge + len(tail), read, seekable=self.seekable, space=self.space)

    def loaded(self) -> "LazyArray":
        """Return a copy that has been read into memory."""
        return LazyArray.of(self.read(), self.space)

    def map(self, function: Callable[[AnyArray], AnyArray]) -> "LazyArray":
        """Apply a function as rows are read. It must treat each row by itself, and accept no rows."""
        return map_rows(function, [self])


def block_ranges(length: int, arrays: Iterable[LazyArray]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each block of rows. In all arrays together it has about `BLOCK_BYTES`."""
    step = max(BLOCK_BYTES // max(sum(rows.row_bytes for rows in arrays), 1), 1)
    return ((start, min(start + step, length)) for start in range(0, length, step))


def map_rows(function: Callable[..., AnyArray], parts: Sequence[LazyArray]) -> LazyArray:
    """Return the array that `function` computes from the same rows of several arrays."""

    def read(start: int, stop: int) -> AnyArray:
        return function(*(part.read(start, stop) for part in parts))

    return LazyArray(len(parts[0]), read, seekable=all(part.seekable for part in parts))


def as_vectors(array: AnyArray) -> AnyArray:
    """Flatten each row."""
    return array.reshape(len(array), math.prod(array.shape[1:]))


def concat_features(parts: Sequence[LazyArray]) -> LazyArray:
    """Flatten each array's rows, and join them into one vector a row."""
    return map_rows(lambda *arrays: np.concatenate([as_vectors(array) for array in arrays], 1), parts)


@functools.cache
def _memory_bytes() -> float:
    """Return the size of the machine's memory, or infinity where the system does not say."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf


def allocate(count: int, shape: Sequence[int], dtype: DTypeLike) -> AnyArray:
    """Return `count` uninitialised rows. Raise ValueError if they cannot fit in memory."""
    if (size := count * math.prod(shape) * np.dtype(dtype).itemsize) > _memory_bytes():
        raise ValueError(f"{count:,} rows of shape {tuple(shape)} take {size:,} bytes, more than all memory.")
    return np.empty((count, *shape), dtype)


def as_bytes(array: AnyArray) -> Any:
    """Return an array's bytes in C order, without a copy where possible."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def object_array(values: Sequence[Any]) -> AnyArray:
    """Return an array with one Python object a row, even if the objects are sequences."""
    return np.fromiter(values, object, len(values))


def key_name(key: Key) -> str:
    return "/".join(key)


def presence_key(key: Key) -> Key:
    """Return the key of the info that marks which rows have this one."""
    return (*key[:-1], f"_{key[-1]}")
