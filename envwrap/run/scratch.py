"""A worker's own folder to record in."""

import secrets
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from envwrap.data.files import atomic_path
from envwrap.data.formats.envwrap_hdf5 import header


class Files(NamedTuple):
    """They travel as bytes, since a worker may share no disk with the dataset."""

    header: bytes | None = None
    episode: bytes | None = None
    video: bytes | None = None


class Scratch:
    """It exists only during a job, since Ray ends its workers without notice."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.gettempdir(), f"envwrap-{secrets.token_hex(8)}")
        self.video = self.folder / ".video.mp4"
        self._header: bytes | None = None

    def __enter__(self) -> None:
        self.folder.mkdir(0o700)

    def __exit__(self, *_: object) -> None:
        self._note_header()
        shutil.rmtree(self.folder)

    def _note_header(self) -> None:
        """A recorder writes it once, when its env is built."""
        self._header = _content(self.folder / header.NAME) or self._header

    def files(self, with_episode: bool = True) -> Files:
        self._note_header()
        if not with_episode:
            return Files(self._header)
        episodes = [path.read_bytes() for path in self.folder.glob("*.h5")]
        if len(episodes) > 1:
            raise ValueError(f"A wrapper reset the env by itself, so one run gave {len(episodes)} episodes.")
        return Files(self._header, episodes[0] if episodes else None, _content(self.video))


def write_whole(path: Path, content: bytes) -> None:
    try:
        with atomic_path(path) as partial:
            partial.write_bytes(content)
    except OSError as error:  # its own message names a hidden file, or none
        raise OSError(error.errno, f"Could not write in {path.parent}: {error.strerror}") from error


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None
