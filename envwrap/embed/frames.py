"""Finding a model's frames in observations, arrays and video files."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.embed.protocol import ClipFrame

DEFAULT_FRAME_SIZE = (224, 224)  # of frames that are rendered for the model alone

_Key = TypeVar("_Key", bound=tuple[Any, ...])


def choose_image(images: Mapping[_Key, tuple[Sequence[int], int]], cameras: int) -> _Key | None:
    """Return the key of the image that a model should see: "pixels", else the first in colour, or None.

    `images` gives each uint8 image's shape and channel axis. Only "pixels", which a flat observation counts
    as, may hold all `cameras` joined. Any more channels are likely a frame stack, which begins with an old
    frame.
    """
    channels = {key: shape[axis] for key, (shape, axis) in images.items() if len(shape) == 3}
    joined = [key for key, count in channels.items() if key in ((), ("pixels",)) and count == 3 * cameras]
    return next(iter(joined + [key for key, count in channels.items() if count == 3]), None)


def first_camera(image: ArrayLike, channel_axis: int) -> ClipFrame:
    """Return a copy of an image's first three channels, with channels first."""
    return np.array(np.moveaxis(np.asarray(image), channel_axis, 0)[:3], order="C")


def check_frame(given: ArrayLike) -> ClipFrame:
    """Return a copy of an RGB image with channels first, and raise ValueError for anything else."""
    image = np.asarray(given)
    if image.dtype != np.uint8 or image.ndim != 3 or 3 not in (image.shape[0], image.shape[-1]):
        raise ValueError(
            "A frame must be RGB in uint8, as (3, height, width) or (height, width, 3); "
            f"got {image.dtype} of shape {image.shape}."
        )
    return first_camera(image, 0 if image.shape[0] == 3 else -1)


def _read_video(path: Path) -> Iterator[NDArray[np.uint8]]:
    """Yield a file's frames, as (height, width, 3)."""
    import imageio_ffmpeg

    try:
        with contextlib.closing(imageio_ffmpeg.read_frames(f"file:{path}")) as reader:
            width, height = next(reader)["size"]
            for data in reader:
                yield np.frombuffer(data, np.uint8).reshape(height, width, 3)
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{path} is not a video or an image that ffmpeg can read.") from error


def _spread_indices(length: int, count: int) -> list[int]:
    """Return `count` indices, spread evenly from the first to the last of `length`."""
    if not length:
        raise ValueError("The example video has no frames.")
    return [round(position) for position in np.linspace(0, length - 1, count)]


def example_clip(video: str | os.PathLike[str] | Sequence[ArrayLike], count: int) -> list[ClipFrame]:
    """Return `count` frames, spread evenly from the first to the last of a file or a sequence of frames."""
    if not isinstance(video, str | os.PathLike):
        return [check_frame(video[index]) for index in _spread_indices(len(video), count)]
    path = Path(video).expanduser().absolute()
    if not path.is_file():
        raise FileNotFoundError(f"There is no example video at {video}.")
    length = sum(1 for _ in _read_video(path))  # a header's count may be wrong or absent
    indices = _spread_indices(length, count)
    chosen = {index: check_frame(frame) for index, frame in enumerate(_read_video(path)) if index in indices}
    return [chosen[index] for index in indices]
