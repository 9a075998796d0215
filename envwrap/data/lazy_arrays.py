"""Arrays that stay on disk, and are read some rows at a time."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Key: TypeAlias = tuple[str, ...]
Columns: TypeAlias = dict[Key, "LazyArray"]
"""The leaves of a nested dict. A lone array has the empty key."""
Space: TypeAlias = dict[str, Any]
"""As envwrap's header describes one."""

BLOCK_BYTES = 16 << 20
_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


class LazyArray:
    """`read(start, stop)` gives those rows. Nothing is opened until the rows or their shape are asked for.

    `seekable` is false if a few rows cost as much as all, in time or in memory. `space` is the source's own
    account of a row.
    """

    def __init__(
        self,
        length: int,
        read: Callable[[int, int], Array],
        *,
        empty: Array | None = None,
        seekable: bool = True,
        space: Space | None = None,
    ) -> None:
        self._length, self._read, self._empty = length, read, empty
        self.seekable, self.space = seekable, space

    @classmethod
    def of(cls, values: Any, space: Space | None = None) -> "LazyArray":
        array = np.asarray(values)
        array = array.astype(object) if array.dtype.kind == "U" else array
        return cls(len(array), lambda a, b: array[a:b], empty=array[:0], seekable=False, space=space)

    def __len__(self) -> int:
        return self._length

    @property
    def empty(self) -> Array:
        if self._empty is None:
            self._empty = self._read(0, 0)
        return self._empty

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row."""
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

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """The result may be shared with the source, so leave it as it is."""
        stop = self._length if stop is None else stop
        return self._read(start, stop) if start < stop else self.empty

    def blocks(self) -> Iterator[Array]:
        for start, stop in spans(self._length, self.row_bytes):
            yield self._read(start, stop)

    def cut(self, start: int, stop: int) -> "LazyArray":
        return LazyArray(
            stop - start,
            lambda a, b: self.read(start + a, start + b),
            seekable=self.seekable,
            space=self.space,
        )

    def loaded(self) -> "LazyArray":
        return LazyArray.of(self.read(), self.space)

    def map(self, function: Callable[[Array], Array]) -> "LazyArray":
        """`function` must treat each row by itself, and take an array with none."""
        return combined(function, [self])


def spans(length: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    step = max(BLOCK_BYTES // max(row_bytes, 1), 1)
    return ((start, min(start + step, length)) for start in range(0, length, step))


def combined(function: Callable[..., Array], parts: Sequence[LazyArray]) -> LazyArray:
    return LazyArray(
        len(parts[0]),
        lambda start, stop: function(*(part.read(start, stop) for part in parts)),
        seekable=all(part.seekable for part in parts),
    )


def chained(head: LazyArray, tail: LazyArray) -> LazyArray:
    edge = len(head)

    def read(start: int, stop: int) -> Array:
        if stop <= edge:
            return head.read(start, stop)
        return np.concatenate([head.read(start, edge), tail.read(max(start - edge, 0), stop - edge)])

    return LazyArray(edge + len(tail), read, seekable=head.seekable, space=head.space)


def one_by_one(
    length: int, row: Callable[[int], Array], space: Space | None = None, seekable: bool = True
) -> LazyArray:
    """For rows that are decoded singly, such as pictures. All must be like the first."""

    @functools.cache
    def empty() -> Array:
        return row(0)[None][:0].copy()

    def read(start: int, stop: int) -> Array:
        out = allocate(stop - start, empty().shape[1:], empty().dtype)
        for index in range(start, stop):
            values = row(index)
            if values.shape != out.shape[1:]:
                raise ValueError(f"frame {index} has shape {values.shape}, but frame 0 has {out.shape[1:]}.")
            out[index - start] = values
        return out

    return LazyArray(length, read, seekable=seekable, space=space)


def as_vectors(array: Array) -> Array:
    return array.reshape(len(array), math.prod(array.shape[1:]))


def side_by_side(parts: Sequence[LazyArray]) -> LazyArray:
    """One vector a row."""
    return combined(lambda *arrays: np.concatenate([as_vectors(array) for array in arrays], 1), parts)


def allocate(count: int, shape: Sequence[int], dtype: Any) -> Array:
    size = count * math.prod(shape) * np.dtype(dtype).itemsize
    if size > _MEMORY:
        raise ValueError(
            f"{count:,} rows of shape {tuple(shape)} take {size:,} bytes, more than there is memory."
        )
    return np.empty((count, *shape), dtype)


def as_bytes(array: Array) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def label(key: Key) -> str:
    return "/".join(key)


def mask_of(key: Key) -> Key:
    """The key of the info that marks which rows have this one."""
    return (*key[:-1], f"_{key[-1]}")
