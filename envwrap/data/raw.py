"""Uncompressed arrays in files: reading them, and appending to them."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envwrap.data.lazy_arrays import AnyArray, LazyArray, allocate, as_bytes


class RawArray(NamedTuple):
    """An array in C order at an offset in a file.

    It is read and not mapped, since mapped pages count as the process's memory.
    """

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self, start: int, stop: int) -> AnyArray:
        """Return the rows from `start` up to `stop`."""
        out = allocate(stop - start, self.shape[1:], self.dtype)
        with self.path.open("rb") as file:
            file.seek(self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize)
            if file.readinto(as_bytes(out)) != out.nbytes:
                raise EOFError(f"{self.path} ends early")
        return out

    def rows(self) -> LazyArray:
        return LazyArray(self.shape[0], self.read, empty=np.empty((0, *self.shape[1:]), self.dtype))


class Spool:
    """A new file to which rows are appended. They have the shape and type of `like`."""

    def __init__(self, path: Path, like: LazyArray) -> None:
        self.path, self.shape, self.dtype = path, like.shape, like.dtype.newbyteorder("=")
        self.length = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")

    def append(self, block: AnyArray) -> None:
        self._file.write(as_bytes(block.astype(self.dtype, casting="safe", copy=False)))
        self.length += len(block)

    def extend(self, rows: LazyArray) -> None:
        for block in rows.blocks():
            self.append(block)

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def finished(self) -> RawArray:
        """Close the file, and return its array."""
        self._file.close()
        return RawArray(self.path, 0, (self.length, *self.shape), self.dtype)
