"""A user's backgrounds, decoded once into a file that every env and process maps into its memory."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from envwrap.backends.mujoco.distractions.generated import Frame
from envwrap.backends.mujoco.distractions.looks import LARGEST_PICTURE
from envwrap.backends.mujoco.distractions.sources import Source, decode, find_sources, most_frames
from envwrap.core.progress import progress_bar
from envwrap.data.files import PARTIAL_SUFFIX, atomic_path

MOST_BYTES = 512 * 2**20
"""Of one source's decoded frames. To fit, they are made smaller, and then the longest clips shorter."""

_SMALLEST_SIDE = 84  # that of most benchmarks' images
_KEPT_FILES = 4
_SUFFIX = ".frames"  # the side and each clip's length as int64, and then the frames


def _plan(lengths: Sequence[float]) -> tuple[int, list[int]]:
    """Return the side of the frames, and how many to keep of each clip."""
    room = MOST_BYTES // (3 * _SMALLEST_SIDE**2)
    counts = [0] * len(lengths)
    for done, clip in enumerate(np.argsort(lengths, kind="stable")):  # short clips leave room for long ones
        counts[clip] = int(min(lengths[clip], room // (len(lengths) - done)))
        room -= counts[clip]
    return min(math.isqrt(MOST_BYTES // (3 * sum(counts))), LARGEST_PICTURE), counts


def _write(path: Path, sources: Sequence[Source]) -> None:
    """Decode all clips into a file."""
    side, counts = _plan([most_frames(source) for source in sources])
    header = np.zeros(1 + len(sources), np.int64)
    header[0] = side
    with atomic_path(path) as partial, partial.open("wb") as file:
        file.seek(header.nbytes)
        for clip, source in enumerate(progress_bar(sources, unit="clip")):
            header[1 + clip] = sum(bool(file.write(frame)) for frame in decode(source, side, counts[clip]))
            if not header[1 + clip]:
                raise ValueError(f"The background {source.files[0]} has no frames.")
        file.seek(0)
        file.write(header.tobytes())


def _cached_name(sources: Sequence[Source]) -> str:
    """Return a file name that changes if any of the sources' files does."""
    stamps = [
        [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in each.files]
        for each in sources
    ]
    return hashlib.sha256(ascii((MOST_BYTES, stamps)).encode()).hexdigest()[:32] + _SUFFIX


@contextlib.contextmanager
def _locked_cache() -> Iterator[Path]:
    """Give the folder of decoded files to one process at a time, so that workers decode only once."""
    import fcntl

    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "envwrap" / "backgrounds"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise OSError(f"Backgrounds are decoded into {folder}: {error}. Set XDG_CACHE_HOME.") from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


class DecodedClips:
    """The clips of a video, a picture or a folder of them.

    Raises:
        FileNotFoundError: The path does not exist.
        ValueError: It holds no clip, too many, or a file that cannot be read.
    """

    def __init__(self, path: str) -> None:
        sources = find_sources(Path(path))
        if len(sources) > (most := MOST_BYTES // (3 * _SMALLEST_SIDE**2)):
            raise ValueError(f"The background {path} has {len(sources):,} clips. At most {most:,} fit.")
        with _locked_cache() as folder:
            if not (file := folder / _cached_name(sources)).exists():
                by_last_use = sorted(folder.glob(f"*{_SUFFIX}"), key=os.path.getmtime, reverse=True)
                for old in (*by_last_use[_KEPT_FILES - 1 :], *folder.glob(f".*{PARTIAL_SUFFIX}")):
                    old.unlink()  # an env that has mapped it keeps its contents
                _write(file, sources)
            file.touch()
            content = np.asarray(np.memmap(file, np.uint8, "r"))
        header, frames = np.split(content, [8 * (1 + len(sources))])
        side, *self.lengths = header.view(np.int64).tolist()
        self._frames = frames.reshape(-1, side, side, 3)
        self._starts = np.cumsum([0, *self.lengths])

    def frame(self, clip: int, index: int) -> Frame:
        return self._frames[self._starts[clip] + index], (0.0, 0.0, 1.0)
