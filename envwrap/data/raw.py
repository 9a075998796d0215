"""Arrays whose bytes lie in a file as they do in memory."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envwrap.data.lazy_arrays import Array, LazyArray, allocate, as_bytes


class RawArray(NamedTuple):
    """In C order. It is read and not mapped, since mapped pages count as the process's memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self, start: int, stop: int) -> Array:
        out = allocate(stop - start, self.shape[1:], self.dtype)
        with self.path.open("rb") as file:
            file.seek(self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize)
            if file.readinto(as_bytes(out)) != out.nbytes:
                raise EOFError(f"{self.path} ends early")
        return out

    def rows(self) -> LazyArray:
        return LazyArray(self.shape[0], self.read, empty=np.empty((0, *self.shape[1:]), self.dtype))


class Spool:
    """A raw array that grows on disk, of the shape and type that `like` has."""

    def __init__(self, path: Path, like: LazyArray) -> None:
        self.path, self.shape, self.dtype = path, like.shape, like.dtype.newbyteorder("=")
        self.length = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")

    def append(self, block: Array) -> None:
        self._file.write(as_bytes(block.astype(self.dtype, casting="safe", copy=False)))
        self.length += len(block)

    def extend(self, rows: LazyArray) -> None:
        for block in rows.blocks():
            self.append(block)

    def close(self) -> None:
        self._file.close()

    def finished(self) -> RawArray:
        self.close()
        return RawArray(self.path, 0, (self.length, *self.shape), self.dtype)
