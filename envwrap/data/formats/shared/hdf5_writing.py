"""Opening an HDF5 file to write, so that neither a failed write nor Ctrl-C gets lost.

HDF5 writes much of a file from h5py's finalisers, where an exception is only printed. After a failed write it
may also crash. So it writes through a Python file that never fails, and the error is raised afterwards.
"""

import contextlib
import contextvars
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import h5py

from envwrap.core.interrupts import HeldInterrupts


class _UnfailingFile(io.FileIO):
    """A file that keeps its first error. From then on, what is written stays in memory."""

    def __init__(self, path: Path, mode: str) -> None:
        super().__init__(path, mode)
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []  # with their offsets, since HDF5 may read them back

    def write(self, content: Any, /) -> int:
        rest = memoryview(content)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)  # its frames would outlive HDF5's buffer
        if rest:
            self._unwritten.append((self.tell(), bytes(rest)))
        return len(content)

    def readinto(self, buffer: Any, /) -> int:
        out, start, count = memoryview(buffer).cast("B"), self.tell(), 0
        while count < len(out) and (more := super().readinto(out[count:])):
            count += more
        out[count:] = bytes(len(out) - count)
        for offset, content in self._unwritten:
            low, high = max(offset, start), min(offset + len(content), start + len(out))
            if low < high:
                out[low - start : high - start] = content[low - offset : high - offset]
        return len(out)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


_current: contextvars.ContextVar[tuple[_UnfailingFile, HeldInterrupts]] = contextvars.ContextVar("HDF5 file")


@contextlib.contextmanager
def open_to_write(path: Path, mode: Literal["x", "r+"] = "x", **options: Any) -> Iterator[h5py.File]:
    """Create an HDF5 file for a `with` block, or with "r+" change one. `options` are h5py's.

    A write's OSError and Ctrl-C are raised as the block ends, or at the next `checkpoint`.
    """
    held = HeldInterrupts()
    with held, _UnfailingFile(path, "x+" if mode == "x" else mode) as raw:
        token = _current.set((raw, held))
        try:
            with h5py.File(raw, "w" if mode == "x" else mode, **options) as file:
                yield file
            checkpoint()
        finally:
            _current.reset(token)


def checkpoint() -> None:
    """Within `open_to_write`, raise a write's error or Ctrl-C if one waits. Call it for each block."""
    raw, held = _current.get()
    if raw.error:
        raise raw.error
    held.let_through()
