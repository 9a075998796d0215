"""The folder that a recorder writes episodes to."""

import errno
import os
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import envwrap
from envwrap.core.errors import DiskFullError
from envwrap.core.extras import installed_version
from envwrap.core.forks import ForkGuard
from envwrap.core.images import default_key
from envwrap.core.spaces import Space, channel_axis
from envwrap.core.tree import KeyPath, leaves
from envwrap.data.formats.envwrap_hdf5.episode_writer import EpisodeWriter, check_disk_space
from envwrap.data.formats.envwrap_hdf5.header import create_or_check
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.json_values import as_json

_LIBRARIES = ("numpy", "gymnasium", "mujoco", "dm_control", "pymunk", "pybullet")


class DatasetWriter:
    """Starts episodes in a folder, and saves them when they finish."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        observation_space: Space,
        action_space: Space,
        late: Collection[KeyPath] = (),
    ) -> None:
        """Start or check the dataset. The `late` observations come through `EpisodeWriter.attach`."""
        self._folder = Path(folder).expanduser().absolute()
        create_or_check(self._folder, observation_space, action_space)
        check_disk_space(self._folder, 0)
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
        self.waiting: list[EpisodeWriter] = []
        """Finished episodes that are not on disk yet."""

    def forked(self) -> bool:
        """Return whether this is the first call in a forked process, and if so start afresh.

        A fork has no compressor thread, and must leave the waiting episodes to its parent.
        """
        if not self._fork_guard.forked():
            return False
        self._fork_guard, self._compressor, self.waiting = ForkGuard(), None, []
        return True

    def begin(self, observation: Any, meta: dict[str, Any], start: dict[str, Any] | None) -> EpisodeWriter:
        """Start an episode at its first observation. `start` is its snapshot, if there is one."""
        self._compressor = self._compressor or ThreadPoolExecutor(1, "envwrap-deflate")
        loaded = {name: installed_version(name) for name in _LIBRARIES if name in sys.modules}
        versions = {"envwrap": envwrap.__version__, **loaded}
        meta = dict(meta, reset_info=as_json(meta["reset_info"]), versions=versions, images=self._images)
        episode = EpisodeWriter(self._folder, self._observed, self._acted, self._compressor, meta, start)
        episode.observe(observation, 0)
        return episode

    def finish(self, episode: EpisodeWriter, terminated: bool, truncated: bool) -> None:
        """Queue an episode for `save_waiting`, unless it has no steps."""
        if episode.length and not episode.lost:
            episode.ends = terminated, truncated
            self.waiting.append(episode)

    def save_waiting(self) -> None:
        """Save the finished episodes. Those that find no room stay in memory for the next call."""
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

    def close(self) -> None:
        if self._compressor:
            self._compressor.shutdown()
            self._compressor = None
