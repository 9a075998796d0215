"""Writing one episode a step at a time, while it is recorded."""

import contextlib
import datetime
import errno
import os
import secrets
import shutil
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from envwrap.core.errors import DiskFullError, ResetNeeded
from envwrap.core.interrupts import HeldInterrupts
from envwrap.core.spaces import Space
from envwrap.core.tree import KeyPath, get_in
from envwrap.data.files import partial_path, sync
from envwrap.data.formats.envwrap_hdf5.columns import Column, DynamicColumn
from envwrap.data.formats.envwrap_hdf5.encoding import pack_state
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.formats.shared.hdf5_writing import open_to_write
from envwrap.data.json_values import to_json
from envwrap.data.lazy_arrays import AnyArray, presence_key

_HELD_BYTES = 8 << 20  # before compression; an episode holds this much before it goes to disk
_SPARE_BYTES = 1 << 20  # for HDF5's own records

Entries = Sequence[tuple[KeyPath, str, Space]]
"""For each leaf of a space: its path in a value, its name in the file, and its space."""


def check_disk_space(folder: Path, size: int) -> None:
    """Raise DiskFullError unless the folder's disk has room for `size` bytes."""
    free = shutil.disk_usage(folder).free
    if free < size + _SPARE_BYTES:
        raise DiskFullError(errno.ENOSPC, f"No space left to record in {folder}: {free:,} bytes are free")


class _SpaceColumns:
    """One column for each leaf of a space."""

    def __init__(self, entries: Entries, compressor: Executor) -> None:
        self.texts: list[tuple[KeyPath, DynamicColumn]] = []
        self.arrays: list[tuple[KeyPath, Column]] = []
        for path, name, space in entries:
            if isinstance(space, spaces.Text):
                self.texts.append((path, DynamicColumn(name)))
            else:
                self.arrays.append((path, Column(name, space.shape or (), np.dtype(space.dtype), compressor)))
        self._row_bytes = sum(column.row_bytes for _, column in self.arrays)

    def stage(self, row: int, value: Any) -> int:
        """Set the next row of every column, and return the bytes that it takes."""
        size = self._row_bytes
        for path, column in self.arrays:
            column.stage(get_in(value, path) if path else value)
        for path, text in self.texts:
            size += text.put(row, get_in(value, path))
        return size

    def commit(self) -> None:
        for _, column in self.arrays:
            column.commit()

    def write(self, file: h5py.File, last: bool, rows: int) -> None:
        for _, column in self.arrays:
            column.write(file, last, rows)
        for _, text in self.texts:
            text.write(file, rows)


class EpisodeWriter:
    """Buffers an episode's steps, and writes them to a hidden file until `save`.

    The file is open only while a batch of rows goes in, so thousands of episodes can be under way.
    """

    def __init__(
        self,
        folder: Path,
        observed: Entries,
        acted: Entries,
        compressor: Executor,
        meta: dict[str, Any],
        start: dict[str, Any] | None,
    ) -> None:
        self._partial = partial_path(folder)
        self._meta, self._start = meta, start
        self._observations = _SpaceColumns(observed, compressor)
        self._actions = _SpaceColumns(acted, compressor)
        self._rewards = Column("rewards", (), np.float64, compressor)
        self._discounts = Column("discounts", (), np.float64, compressor)
        self._infos: dict[KeyPath, DynamicColumn] = {}
        self._info_groups: set[KeyPath] = set()
        self._attached: dict[str, Any] = {}
        self._buffered_bytes, self._has_file = 0, False
        self._lock = threading.RLock()  # at exit, a daemon thread may still be stepping
        self.length = 0
        self.ends = (False, True)
        """`terminated` and `truncated`. Unless a step ends it, an episode was cut short."""
        self.lost = False
        """Whether the file was deleted after a write failed."""

    def stage(self, action: Any) -> None:
        """Take the action before the env steps, so that a full disk stops the step and loses nothing."""
        if self.lost:
            raise ResetNeeded("The episode's file could not be written: call reset() before step().")
        with self._lock:
            if self._buffered_bytes > _HELD_BYTES:
                self._write(last=False)
            self._buffered_bytes += self._actions.stage(self.length, action)

    def add(
        self,
        observation: Any,
        reward: float,
        discount: float,
        info: Mapping[Any, Any],
        ends: tuple[bool, bool],
    ) -> None:
        """Complete the step whose action was staged. `ends` are its `terminated` and `truncated`."""
        with self._lock:
            self._actions.commit()
            self._rewards.append(reward)
            self._discounts.append(discount)
            if info:
                self._add_info(info, ("infos",))
            self.observe(observation, self.length + 1)
            # In one statement, so that Ctrl-C cannot leave a last step without its ending.
            self.length, self.ends = self.length + 1, ends if ends[0] or ends[1] else self.ends

    def _add_info(self, info: Mapping[Any, Any], parent: KeyPath) -> None:
        """Add a step's info. The first value of a key decides whether it is a group or a column."""
        for key, value in info.items():
            path = (*parent, str(key))
            if isinstance(value, Mapping) and path not in self._infos:
                self._info_groups.add(path)
                self._add_info(value, path)
            elif path in self._info_groups:
                self._add_info({"": value}, path)
            else:
                if path not in self._infos:
                    self._infos[path] = DynamicColumn(hdf5_path(path))
                self._buffered_bytes += self._infos[path].put(self.length, value)

    def observe(self, observation: Any, row: int) -> None:
        self._buffered_bytes += self._observations.stage(row, observation)
        self._observations.commit()

    def attach(self, key: KeyPath, rows: AnyArray) -> None:
        """Give all the rows of one observation at once, when the episode is over."""
        self._attached[hdf5_path(("observations", *key))] = rows
        self._buffered_bytes += rows.nbytes

    def save(self) -> None:
        """Write the rest, and give the file its visible name once its content is on the disk."""
        self._write(last=True)

    def discard(self) -> None:
        """Give the episode up, and delete its hidden file."""
        self.lost = True
        with contextlib.suppress(OSError):
            self._partial.unlink()

    def _write(self, last: bool) -> None:
        """Write the buffered rows. If that fails, the file is deleted."""
        check_disk_space(self._partial.parent, self._buffered_bytes)
        with HeldInterrupts(), self._lock, self._discarding_on_error():
            with open_to_write(self._partial, "r+" if self._has_file else "x") as file:
                self._observations.write(file, last, self.length + 1)
                self._actions.write(file, last, self.length)
                self._rewards.write(file, last, self.length)
                self._discounts.write(file, last, self.length)
                self._write_infos(file)
                if last:
                    self._write_ending(file)
            self._buffered_bytes, self._has_file = 0, True
            if last:
                sync(self._partial)
                self._partial.rename(self._partial.with_name(_new_file_name()))

    @contextlib.contextmanager
    def _discarding_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.discard()  # a file that failed half way cannot be trusted
            problem = f"Could not write an episode to {self._partial.parent}, so it is lost"
            if isinstance(error, OSError) and error.errno:
                raise OSError(error.errno, f"{problem}: {os.strerror(error.errno)}") from None
            if isinstance(error, OSError | RuntimeError):
                raise OSError(f"{problem}: {error}") from error
            raise

    def _write_infos(self, file: h5py.File) -> None:
        """Write the infos. An env's own key goes before a mask of the same name."""
        for path, column in self._infos.items():
            if presence_key(path) in self._infos or presence_key(path) in self._info_groups:
                column.give_up_mask(file)
        for column in self._infos.values():
            column.write(file, self.length)

    def _write_ending(self, file: h5py.File) -> None:
        """Write the attached observations, the attributes and the starting state."""
        file.update(self._attached)
        file.attrs.update(terminated=self.ends[0], truncated=self.ends[1], meta=to_json(self._meta))
        if self._start is None:
            return
        try:
            file["start"] = pack_state(self._start)
        except TypeError as error:
            warnings.warn(f"The episode is saved without its starting state. {error}", stacklevel=1)


_last_moment = datetime.datetime.fromtimestamp(0, datetime.UTC)


def _new_file_name() -> str:
    """Return a name that sorts after the earlier ones, even if the clock stands still or goes back."""
    global _last_moment
    _last_moment = max(datetime.datetime.now(datetime.UTC), _last_moment + datetime.timedelta(microseconds=1))
    return f"{_last_moment:%Y%m%dT%H%M%S.%f}-{secrets.token_hex(4)}.h5"
