"""The temporary folder in which a worker records, and the files that it sends back."""

import secrets
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envwrap.data.files import atomic_path, scratch_folders
from envwrap.data.formats.envwrap_hdf5 import header


class EpisodeFiles(NamedTuple):
    """The contents of an episode's files. They travel as bytes, since a worker may be on another machine."""

    header: bytes | None = None
    episode: bytes | None = None
    video: bytes | None = None


class ScratchFolder:
    """A folder that exists only inside a `with` block, since Ray ends its workers without notice.

    Its path is the same in every block, so one env can record there for many jobs. If the block raises,
    `close_envs` is called while the folder still exists, since closing saves the episode under way.
    """

    def __init__(self, close_envs: Callable[[], None]) -> None:
        self._close_envs = close_envs
        self.path = Path(tempfile.gettempdir(), f"envwrap-{secrets.token_hex(8)}")
        self.video = self.path / ".video.mp4"
        self._header: bytes | None = None

    def __enter__(self) -> None:
        self.path.mkdir(0o700)
        scratch_folders.add(self.path)

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type:
                self._close_envs()
        finally:
            scratch_folders.discard(self.path)
            self._keep_header()
            shutil.rmtree(self.path)

    def _keep_header(self) -> None:
        """Remember the dataset's header, which a recorder writes only when its env is built."""
        self._header = _read_if_present(self.path / header.NAME) or self._header

    def read_files(self, with_episode: bool = True) -> EpisodeFiles:
        """Return the header, and unless told otherwise the episode and its video."""
        self._keep_header()
        if not with_episode:
            return EpisodeFiles(self._header)
        episodes = [path.read_bytes() for path in self.path.glob("*.h5")]
        if len(episodes) > 1:
            raise ValueError(f"A wrapper reset the env by itself, so one run gave {len(episodes)} episodes.")
        return EpisodeFiles(self._header, episodes[0] if episodes else None, _read_if_present(self.video))


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file that appears whole or not at all."""
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def _read_if_present(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
