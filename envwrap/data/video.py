"""MP4 and GIF files, streamed through the ffmpeg that imageio-ffmpeg ships."""

import contextlib
import itertools
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

from envwrap.data.files import replacing

_ENCODINGS = {
    # Players need even sides and 4:2:0 colour.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p -f mp4",
    # A palette for each frame: one for the whole film would need all of it in memory.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none -f gif",
}
_FASTEST_GIF = 50  # frames a second; viewers slow down anything faster


def check_video_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _ENCODINGS:
        raise ValueError(f"A video's name must end in {' or '.join(_ENCODINGS)}; got {path}.")
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder.")


def write_video(path: str | os.PathLike[str], frames: Iterable[NDArray[np.uint8]], fps: float) -> None:
    """Frames are (height, width, 3). Every one is kept, so a fast GIF plays in slow motion."""
    check_video_path(path)
    target, remaining = Path(path).expanduser().absolute(), iter(frames)
    suffix, first = target.suffix.lower(), next(remaining)
    rate = min(fps, _FASTEST_GIF) if suffix == ".gif" else fps
    source = f"-v error -f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]} -r {rate} -i -"
    with replacing(target) as partial, tempfile.TemporaryFile("w+") as log:
        command = [
            imageio_ffmpeg.get_ffmpeg_exe(),
            *source.split(),
            *_ENCODINGS[suffix].split(),
            f"file:{partial}",
        ]
        with (
            contextlib.suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as encoder,
        ):
            assert encoder.stdin
            for frame in itertools.chain([first], remaining):
                encoder.stdin.write(frame.tobytes())
        if encoder.wait():
            log.seek(0)
            raise OSError(f"Could not write {path}: {log.read().strip()}")
