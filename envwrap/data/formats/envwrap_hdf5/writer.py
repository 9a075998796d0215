"""A dataset that is being recorded."""

import errno
import functools
import importlib.metadata
import os
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import envwrap
from envwrap.core.errors import DiskFullError
from envwrap.core.spaces import Space, channel_axis
from envwrap.core.tree import KeyPath, leaves
from envwrap.data.formats.envwrap_hdf5.encoding import as_json, hdf5_path
from envwrap.data.formats.envwrap_hdf5.episode_writer import EpisodeWriter, require_room
from envwrap.data.formats.envwrap_hdf5.header import claim

_LIBRARIES = ("numpy", "gymnasium", "mujoco", "dm_control", "pymunk", "pybullet")


@functools.cache
def _version(library: str) -> str:
    return importlib.metadata.version(library)


def _observation_key(space: Space, path: KeyPath) -> KeyPath:
    return path or ("state" if channel_axis(space) is None else "pixels",)


class DatasetWriter:
    def __init__(
        self,
        folder: str | os.PathLike[str],
        observation_space: Space,
        action_space: Space,
        late: Collection[KeyPath] = (),
    ) -> None:
        """The `late` entries of an observation come whole, through `EpisodeWriter.attach`."""
        self._folder = Path(folder).expanduser().absolute()
        claim(self._folder, observation_space, action_space)
        require_room(self._folder, 0)
        observed = [(path, _observation_key(leaf, path), leaf) for path, leaf in leaves(observation_space)]
        self._observed = [
            (path, hdf5_path(("observations", *key)), leaf)
            for path, key, leaf in observed
            if path not in late
        ]
        self._acted = [(path, hdf5_path(("actions", *path)), leaf) for path, leaf in leaves(action_space)]
        axes = {"/".join(map(str, key)): channel_axis(leaf) for _, key, leaf in observed}
        self._images = {key: axis for key, axis in axes.items() if axis is not None}
        self._compressor: ThreadPoolExecutor | None = None
        self._process = os.getpid()
        self.waiting: list[EpisodeWriter] = []
        """Finished episodes that are not on disk yet."""

    def forked(self) -> bool:
        """Whether this is the first use in a fork, which has no thread and leaves the parent its episodes."""
        if self._process == os.getpid():
            return False
        self._process, self._compressor, self.waiting = os.getpid(), None, []
        return True

    def begin(self, observation: Any, meta: dict[str, Any], start: Any) -> EpisodeWriter:
        self._compressor = self._compressor or ThreadPoolExecutor(1, "envwrap-deflate")
        versions = {"envwrap": envwrap.__version__} | {
            name: _version(name) for name in _LIBRARIES if name in sys.modules
        }
        meta = {
            **meta,
            "reset_info": as_json(meta["reset_info"]),
            "versions": versions,
            "images": self._images,
        }
        episode = EpisodeWriter(self._folder, self._observed, self._acted, self._compressor, meta, start)
        episode.observe(observation, 0)
        return episode

    def finish(self, episode: EpisodeWriter, terminated: bool, truncated: bool) -> None:
        if episode.length and not episode.lost:
            episode.ends = terminated, truncated
            self.waiting.append(episode)

    def save_waiting(self) -> None:
        """Episodes that find no room stay in memory, for the next call."""
        while self.waiting:
            episode = self.waiting.pop(0)
            try:
                episode.save()
            except DiskFullError as error:
                self.waiting.insert(0, episode)
                # Not a refusal: the env may have stepped.
                raise OSError(
                    errno.ENOSPC, f"{error.strerror}. Make room, then reset or close to save the episode"
                ) from None

    def close(self) -> None:
        if self._compressor:
            self._compressor.shutdown()
            self._compressor = None
