"""One episode on its way to disk."""

import datetime
import errno
import secrets
import shutil
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces

from envwrap.core.errors import DiskFullError, ResetNeeded
from envwrap.core.spaces import Space
from envwrap.core.tree import KeyPath, get_in
from envwrap.data.files import partial_path, remove_with
from envwrap.data.formats.envwrap_hdf5.columns import Column, LooseColumn
from envwrap.data.formats.envwrap_hdf5.encoding import hdf5_path, pack_state, to_json
from envwrap.data.lazy_arrays import mask_of

_HELD_BYTES = 8 << 20  # before compression; an episode holds this much before it goes to disk
_SPARE_BYTES = 1 << 20  # for HDF5's own records

Entries = Sequence[tuple[KeyPath, str, Space]]
"""For each leaf of a space: its place in a value, its name in the file, and itself."""


def require_room(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < size + _SPARE_BYTES:
        raise DiskFullError(errno.ENOSPC, f"No space left to record in {folder}: {free:,} bytes are free")


class _Table:
    """The columns of a space."""

    def __init__(self, entries: Entries, compressor: Executor) -> None:
        self.texts = [
            (path, LooseColumn(name)) for path, name, space in entries if isinstance(space, spaces.Text)
        ]
        self.arrays = [
            (path, Column(name, space.shape or (), space.dtype, compressor))
            for path, name, space in entries
            if not isinstance(space, spaces.Text)
        ]
        self._row_bytes = sum(column.row_bytes for _, column in self.arrays)

    def stage(self, row: int, value: Any) -> int:
        """Returns the bytes that the row takes."""
        size = self._row_bytes
        for path, column in self.arrays:
            column.stage(get_in(value, path) if path else value)
        for path, text in self.texts:
            size += text.put(row, get_in(value, path))
        return size

    def commit(self) -> None:
        for _, column in self.arrays:
            column.commit()

    def write(self, file: Any, last: bool, rows: int) -> None:
        for _, column in self.arrays:
            column.write(file, last, rows)
        for _, text in self.texts:
            text.write(file, rows)


class EpisodeWriter:
    """Its file is open only while a batch of rows goes in, so thousands can be under way."""

    def __init__(
        self,
        folder: Path,
        observed: Entries,
        acted: Entries,
        compressor: Executor,
        meta: dict[str, Any],
        start: Any,
    ) -> None:
        self._partial = partial_path(folder)
        self._discard = remove_with(self, self._partial)
        self._meta, self._start = meta, start
        self._observations, self._actions = _Table(observed, compressor), _Table(acted, compressor)
        self._rewards, self._discounts = (
            Column(name, (), np.float64, compressor) for name in ("rewards", "discounts")
        )
        self._infos: dict[KeyPath, LooseColumn] = {}
        self._info_groups: set[KeyPath] = set()
        self._attached: dict[str, Any] = {}
        self._held = 0
        self.length = 0
        self.ends = (False, True)

    def stage(self, action: Any) -> None:
        """Called before the env steps, so that a full disk stops the step rather than lose it."""
        if self._held > _HELD_BYTES:
            if self.lost:
                raise ResetNeeded("The episode's file could not be written: call reset() before step().")
            self._write(last=False)
        self._held += self._actions.stage(self.length, action)

    def add(self, observation: Any, reward: float, discount: float, info: Mapping[Any, Any]) -> None:
        self._actions.commit()
        self._rewards.append(reward)
        self._discounts.append(discount)
        if info:
            self._add_info(info, ("infos",))
        self.observe(observation, self.length + 1)
        self.length += 1

    def _add_info(self, info: Mapping[Any, Any], parent: KeyPath) -> None:
        """A key is a group or a column for good, by what it first held."""
        for key, value in info.items():
            path = (*parent, str(key))
            if isinstance(value, Mapping) and path not in self._infos:
                self._info_groups.add(path)
                self._add_info(value, path)
            elif path in self._info_groups:
                self._add_info({"": value}, path)
            else:
                if path not in self._infos:
                    self._infos[path] = LooseColumn(hdf5_path(path))
                self._held += self._infos[path].put(self.length, value)

    def observe(self, observation: Any, row: int) -> None:
        self._held += self._observations.stage(row, observation)
        self._observations.commit()

    def attach(self, key: KeyPath, rows: Any) -> None:
        """All the rows of an observation's entry, once the episode is over."""
        self._attached[hdf5_path(("observations", *key))] = rows
        self._held += rows.nbytes

    @property
    def lost(self) -> bool:
        return not self._discard.alive

    def save(self) -> None:
        self._write(last=True)
        self._partial.rename(self._partial.with_name(_new_name()))
        self._discard.detach()

    def _write(self, last: bool) -> None:
        require_room(self._partial.parent, self._held)
        try:
            with h5py.File(self._partial, "r+" if self._partial.exists() else "w-", locking=False) as file:
                self._observations.write(file, last, self.length + 1)
                self._actions.write(file, last, self.length)
                self._rewards.write(file, last, self.length)
                self._discounts.write(file, last, self.length)
                self._write_infos(file)
                if last:
                    self._write_ending(file)
        except BaseException as error:
            self._discard()  # a file that failed half way cannot be trusted
            if isinstance(error, OSError | RuntimeError):
                raise OSError(f"Could not write an episode to {self._partial.parent}: {error}") from error
            raise
        self._held = 0

    def _write_infos(self, file: Any) -> None:
        for path, column in self._infos.items():
            if mask_of(path) in self._infos or mask_of(path) in self._info_groups:
                column.give_up_mask(file)
        for column in self._infos.values():
            column.write(file, self.length)

    def _write_ending(self, file: Any) -> None:
        file.update(self._attached)
        file.attrs.update(terminated=self.ends[0], truncated=self.ends[1], meta=to_json(self._meta))
        if self._start is None:
            return
        try:
            file["start"] = pack_state(self._start)
        except TypeError as error:
            warnings.warn(f"The episode is saved without its starting state. {error}", stacklevel=1)


_last_moment = datetime.datetime.fromtimestamp(0, datetime.UTC)


def _new_name() -> str:
    """Names sort in the order in which episodes ended, even if the clock stands still or goes back."""
    global _last_moment
    _last_moment = max(datetime.datetime.now(datetime.UTC), _last_moment + datetime.timedelta(microseconds=1))
    return f"{_last_moment:%Y%m%dT%H%M%S.%f}-{secrets.token_hex(4)}.h5"
