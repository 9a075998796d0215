"""Writing MP4 and GIF files, streamed through the ffmpeg that imageio-ffmpeg ships."""

import contextlib
import errno
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

from envwrap.data.files import atomic_path

AddFrame = Callable[[NDArray[np.uint8]], None]

_ENCODINGS = {
    # Players need even sides and 4:2:0 colour.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p -f mp4",
    # A palette for each frame: one for the whole video would need all of it in memory.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none -f gif",
}
_FASTEST_GIF = 50  # frames a second; viewers slow down anything faster
_FALLBACK_FPS = 30


def check_video_path(path: str | os.PathLike[str]) -> None:
    """Raise unless a path can be an MP4 or a GIF file."""
    if Path(path).suffix.lower() not in _ENCODINGS:
        raise ValueError(f"A video's name must end in {' or '.join(_ENCODINGS)}; got {path}.")
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder.")


@contextlib.contextmanager
def video_file(
    path: str | os.PathLike[str], fps: float | None, keyframe_interval: int | None = None
) -> Iterator[AddFrame]:
    """Yield a function that adds a (height, width, 3) frame to a video.

    The file appears only if the block raises no error. Every frame is kept, so a fast GIF plays in slow
    motion. A short `keyframe_interval` makes an MP4 file larger, and any one frame of it quicker to decode.
    """
    check_video_path(path)
    target, fps = Path(path).expanduser().absolute(), fps or _FALLBACK_FPS
    suffix = target.suffix.lower()
    rate = min(fps, _FASTEST_GIF) if suffix == ".gif" else fps
    encoder: subprocess.Popen[bytes] | None = None

    def add(frame: NDArray[np.uint8]) -> None:
        """Send a frame to ffmpeg, which starts at the first frame, when the size is known."""
        nonlocal encoder
        if encoder is None:
            height, width = frame.shape[:2]
            source = f"-v error -xerror -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {rate} -i -"
            keyframes = ["-g", str(keyframe_interval)] if keyframe_interval else []
            arguments = [*source.split(), *_ENCODINGS[suffix].split(), *keyframes, f"file:{partial}"]
            command = [imageio_ffmpeg.get_ffmpeg_exe(), *arguments]
            # With Python's signals, a limit on a file's size is an error that ffmpeg reports, and not a kill.
            encoder = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, restore_signals=False)
        assert encoder.stdin
        try:
            encoder.stdin.write(frame.tobytes())
        except BrokenPipeError:
            raise ffmpeg_error() from None

    def ffmpeg_error() -> OSError:
        """Return the error for an encoder that has failed, or has never started."""
        status = encoder and encoder.wait()
        log.seek(0)
        said = log.read().strip()
        for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS):
            if os.strerror(number) in said:
                return OSError(number, f"Could not write {path}: {os.strerror(number)}")
        cause = f"ffmpeg ended with status {status}" if encoder else "it has no frames"
        return OSError(f"Could not write {path}: {said or cause}")

    with atomic_path(target, only_writes=False) as partial, tempfile.TemporaryFile("w+") as log:
        try:
            yield add
        finally:
            if encoder and encoder.stdin:
                with contextlib.suppress(BrokenPipeError):
                    encoder.stdin.close()
                encoder.wait()
        if encoder is None or encoder.returncode:
            raise ffmpeg_error()


def write_video(
    path: str | os.PathLike[str],
    frames: Iterable[NDArray[np.uint8]],
    fps: float,
    keyframe_interval: int | None = None,
) -> None:
    """Write all frames to a video: see `video_file`."""
    with video_file(path, fps, keyframe_interval) as add:
        for frame in frames:
            add(frame)
