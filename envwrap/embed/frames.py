"""Finding a model's frames in observations, arrays and video files."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from envwrap.embed.protocol import Frame

OWN_SIZE = (224, 224)  # of frames that are drawn for the model alone

_Key = TypeVar("_Key", bound=tuple[Any, ...])


def choose_picture(images: Mapping[_Key, tuple[Sequence[int], int]], cameras: int) -> _Key | None:
    """Of images of bytes, each with its shape and channel axis: "pixels", or else the first in colour.

    Only "pixels", which a flat observation counts as, may be the `cameras` joined. Any more channels
    are likely a stack, which begins with an old frame.
    """
    channels = {key: shape[axis] for key, (shape, axis) in images.items() if len(shape) == 3}
    joined = [key for key, count in channels.items() if key in ((), ("pixels",)) and count == 3 * cameras]
    return next(iter(joined + [key for key, count in channels.items() if count == 3]), None)


def first_camera(picture: Any, channel_axis: int) -> Frame:
    """A copy."""
    return np.array(np.moveaxis(picture, channel_axis, 0)[:3], order="C")


def as_frame(given: Any) -> Frame:
    picture = np.asarray(given)
    if picture.dtype != np.uint8 or picture.ndim != 3 or 3 not in (picture.shape[0], picture.shape[-1]):
        raise ValueError(
            "A frame must be RGB in uint8, as (3, height, width) or (height, width, 3); "
            f"got {picture.dtype} of shape {picture.shape}."
        )
    return first_camera(picture, 0 if picture.shape[0] == 3 else -1)


def _read_video(path: Path) -> Iterator[Any]:
    import imageio_ffmpeg

    try:
        with contextlib.closing(imageio_ffmpeg.read_frames(f"file:{path}")) as reader:
            width, height = next(reader)["size"]
            for data in reader:
                yield np.frombuffer(data, np.uint8).reshape(height, width, 3)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{path} is not a video or a picture that ffmpeg can read.") from error


def _spread(length: int, count: int) -> list[int]:
    if not length:
        raise ValueError("The example video has no frames.")
    return [round(place) for place in np.linspace(0, length - 1, count)]


def example_clip(video: Any, count: int) -> list[Frame]:
    """`count` frames, spread evenly from the first to the last of a file or a sequence of frames."""
    if not isinstance(video, str | os.PathLike):
        return [as_frame(video[place]) for place in _spread(len(video), count)]
    path = Path(video).expanduser().absolute()
    if not path.is_file():
        raise FileNotFoundError(f"There is no example video at {video}.")
    places = _spread(sum(1 for _ in _read_video(path)), count)  # a header's count may be wrong or absent
    chosen = {place: as_frame(frame) for place, frame in enumerate(_read_video(path)) if place in places}
    return [chosen[place] for place in places]
