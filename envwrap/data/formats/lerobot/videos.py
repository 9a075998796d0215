"""An episode's frames in one of LeRobot's videos."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.data.errors import error_context
from envwrap.data.lazy_arrays import AnyArray, LazyArray, allocate

VideoStream: TypeAlias = Any

DEPTH_PIXELS = "gray12le"
"""The pixel format of a depth video. Its 4,096 codes stand for distances."""
_DEPTH_DEFAULTS = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}


def depth_table(info: Mapping[str, Any]) -> AnyArray:
    """Return the metres that each code of a depth video stands for.

    The codes are evenly spaced, either in distance or in the logarithm of distance plus a shift.
    """
    settings = {name: info.get(f"video.{name}") for name in _DEPTH_DEFAULTS}
    near, far, shift, use_log = (
        _DEPTH_DEFAULTS[name] if value is None else value for name, value in settings.items()
    )
    metres = (
        np.geomspace(near + shift, far + shift, 4096) - shift if use_log else np.linspace(near, far, 4096)
    )
    return metres.astype(np.float32)


@contextlib.contextmanager
def _open_stream(path: Path) -> Iterator[VideoStream]:
    av = import_optional("av", "lerobot")
    with error_context(path), path.open("rb") as file, av.open(file, format="mp4") as container:
        yield container.streams.video[0]


def pixel_format(path: Path) -> str:
    with _open_stream(path) as stream:
        return str(stream.codec_context.pix_fmt)


def _decode_from(stream: VideoStream, seconds: float) -> Iterator[Any]:
    """Yield the frames of a stream, from one that is not later than `seconds` if there is one."""
    target = seconds
    while True:
        stream.container.seek(math.floor(target / stream.time_base), stream=stream)
        frames = stream.container.decode(stream)
        first = next(frames, None)
        # A frame that is stored after a keyframe but shown before it needs the keyframe before that one.
        if target < 0 or (first is not None and first.time <= seconds):
            break
        target -= max(seconds - target, 0.25)
    if first is not None:
        yield first
        yield from frames


class EpisodeVideo:
    """The part of a video that shows one episode.

    LeRobot's writers encode one frame for each row, so frame t is row t's. Only if the video has another
    number of frames are they looked up by the rows' `timestamps`, as LeRobot's loader does.

    Args:
        path: The video.
        span: The seconds at which the episode begins and ends in it, or None if it has the file to itself.
        timestamps: Each row's time within the episode.
    """

    def __init__(self, path: Path, span: tuple[float, float] | None, timestamps: AnyArray) -> None:
        self._path, self._span, self._timestamps = path, span, timestamps

    def _times(self, stream: VideoStream, rate: float) -> AnyArray:
        """Return the time in the video of each row's frame."""
        if self._span:
            begins, count = self._span[0], round((self._span[1] - self._span[0]) * rate)
        else:
            begins, count = float((stream.start_time or 0) * stream.time_base), stream.frames
        within = np.arange(count) / rate if count == len(self._timestamps) else self._timestamps
        return begins + within.astype(np.float64)

    def frames(self, pixels: str = "rgb24") -> LazyArray:
        """Return the frames in a pixel format: RGB bytes, or one channel of 16-bit grey."""
        channels, dtype = (3, np.uint8) if pixels == "rgb24" else (1, np.uint16)

        def read(start: int, stop: int) -> AnyArray:
            with _open_stream(self._path) as stream:
                out, done = allocate(stop - start, (stream.height, stream.width, channels), dtype), 0
                if not len(out):
                    return out
                rate = float(stream.guessed_rate)
                wanted, margin = self._times(stream, rate)[start:stop], 0.5 / rate
                for frame in _decode_from(stream, wanted[0] + margin):
                    while done < len(out) and -margin <= wanted[done] - frame.time < margin:
                        out[done], done = np.atleast_3d(frame.to_ndarray(format=pixels)), done + 1
                    if done == len(out):
                        return out
                    if frame.time > wanted[done]:
                        break
                raise ValueError(f"lengths disagree. It has no frame at {wanted[done]:.3f} s.")

        return LazyArray(len(self._timestamps), read)
