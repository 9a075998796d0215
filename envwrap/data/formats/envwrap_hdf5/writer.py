"""The folder that a recorder writes episodes to."""

import errno
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

import envwrap
from envwrap.core.batch import EnvId
from envwrap.core.errors import DiskFullError
from envwrap.core.extras import installed_version
from envwrap.core.forks import ForkGuard
from envwrap.core.images import default_key
from envwrap.core.interrupts import HeldInterrupts
from envwrap.core.spaces import Space, channel_axis
from envwrap.core.tree import KeyPath, leaves
from envwrap.data.files import sync, write_errors
from envwrap.data.formats.envwrap_hdf5 import unclosed
from envwrap.data.formats.envwrap_hdf5.episode_writer import EpisodeWriter, check_disk_space
from envwrap.data.formats.envwrap_hdf5.header import create_or_check
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.json_values import as_json
from envwrap.data.lazy_arrays import AnyArray

_LIBRARIES = ("numpy", "gymnasium", "mujoco", "dm_control", "pymunk", "pybullet")

LateRows: TypeAlias = Callable[[int], tuple[KeyPath, AnyArray]]
"""Given an episode's number of observations when it is over, returns one more key and its rows."""


class DatasetWriter:
    """Starts episodes in a folder, and saves them when they finish."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        observation_space: Space,
        action_space: Space,
        late: Collection[KeyPath] = (),
    ) -> None:
        """Start or check the dataset. The `late` observations come from the `LateRows` given to `begin`."""
        unclosed.close_dropped()
        self.folder = Path(folder).expanduser().absolute()
        create_or_check(self.folder, observation_space, action_space)
        check_disk_space(self.folder, 0)
        self._observed, self._images = [], {}
        for path, leaf in leaves(observation_space):
            axis = channel_axis(leaf)
            key = path or (default_key(axis),)
            if path not in late:
                self._observed.append((path, hdf5_path(("observations", *key)), leaf))
            if axis is not None:
                self._images["/".join(map(str, key))] = axis
        self._acted = [(path, hdf5_path(("actions", *path)), leaf) for path, leaf in leaves(action_space)]
        self._compressor: ThreadPoolExecutor | None = None
        self._fork_guard = ForkGuard()
        self.open: dict[EnvId, EpisodeWriter] = {}
        """Each env's episode in progress."""
        self._late: dict[EnvId, LateRows] = {}
        self.waiting: list[EpisodeWriter] = []
        """Finished episodes that are not on disk yet."""

    def leave_parent(self) -> None:
        """At the first call in a forked process, start afresh.

        A fork has no compressor thread, and must leave the episodes so far to its parent.
        """
        if self._fork_guard.forked():
            self._fork_guard, self._compressor = ForkGuard(), None
            self.open, self._late, self.waiting = {}, {}, []

    def begin(
        self,
        env_id: EnvId,
        observation: Any,
        meta: dict[str, Any],
        start: dict[str, Any] | None,
        late: LateRows | None = None,
    ) -> None:
        """Start an env's episode at its first observation. `start` is its snapshot, if there is one."""
        if self._compressor is None:
            self._compressor = ThreadPoolExecutor(1, "envwrap-deflate")
            unclosed.close_at_exit(self)
        loaded = {name: installed_version(name) for name in _LIBRARIES if name in sys.modules}
        versions = {"envwrap": envwrap.__version__, **loaded}
        meta = dict(meta, reset_info=as_json(meta["reset_info"]), versions=versions, images=self._images)
        episode = EpisodeWriter(self.folder, self._observed, self._acted, self._compressor, meta, start)
        episode.observe(observation, 0)
        if late:
            self._late[env_id] = late
        self.open[env_id] = episode

    def finish(self, env_ids: Iterable[EnvId]) -> None:
        """Save these envs' episodes, unless they have no steps, and any that still wait.

        If their late observations fail or are interrupted, they are saved without them.
        """
        self.leave_parent()
        episodes = {env_id: self.open[env_id] for env_id in env_ids if env_id in self.open}
        if not episodes and not self.waiting:
            return
        try:
            for env_id, episode in episodes.items():
                if (late := self._late.pop(env_id, None)) and episode.length:
                    episode.attach(*late(episode.length + 1))
        finally:
            with HeldInterrupts():
                for env_id, episode in episodes.items():
                    if self.open.pop(env_id, None) and episode.length and not episode.lost:
                        self.waiting.append(episode)
                self._save_waiting()

    def _save_waiting(self) -> None:
        """Save the finished episodes. Those that find no room stay in memory for the next call."""
        if not self.waiting:
            return
        while self.waiting:
            episode = self.waiting.pop(0)
            try:
                episode.save()
            except DiskFullError as error:
                self.waiting.insert(0, episode)
                # Not a DiskFullError, which promises that nothing changed: the env may have stepped.
                raise OSError(
                    errno.ENOSPC, f"{error.strerror}. Make room, then reset or close to save the episode"
                ) from None
        with write_errors(f"in {self.folder}"):
            sync(self.folder)

    def close(self) -> None:
        """Save the episodes in progress."""
        try:
            self.finish(list(self.open))
        finally:
            if self._compressor:
                self._compressor.shutdown()
                self._compressor = None
            if not self.open and not self.waiting:
                unclosed.forget(self)

    def close_or_warn(self) -> None:
        """Close, when nobody is left to catch an error. A folder that has been deleted is left so."""
        try:
            if self.folder.is_dir():
                self.close()
        except Exception as error:
            warnings.warn(
                f"A recording in {self.folder} was never closed, and fails now: {error}", stacklevel=1
            )
            for episode in self.waiting:
                episode.discard()
