"""Images in datasets: finding them, rearranging their channels and cameras, and encoding them."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from envwrap.core.images import default_key, guess_channel_axis
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name, map_rows

_MIN_SIDE = 16  # an unmarked array with two sides this long counts as an image
_MAX_PIXELS = 8192 * 8192


def guess_images(observations: Columns) -> dict[str, int]:
    """Return the channel axes of the observations that look like images, for a file that does not say."""
    named = {key_name(key): rows for key, rows in observations.items()}
    axes = {name: guess_channel_axis(rows.shape, rows.dtype, name) for name, rows in named.items()}
    return {name: axis for name, axis in axes.items() if axis is not None}


def guess_key(rows: LazyArray, name: str = "") -> Key:
    """Return the key for a file's only observation, which the file may call `name`."""
    return (default_key(guess_channel_axis(rows.shape, rows.dtype, name)),)


def camera_axis(episode: LazyEpisode, key: Key, rows: LazyArray) -> int | None:
    """Return the channel axis of an observation that holds one or more cameras' images, or None.

    Besides the episode's `images`, a stack of several cameras counts, which a space may leave unmarked.
    """
    axis: int | None = episode.meta["images"].get(key_name(key))
    return guess_channel_axis(rows.shape, rows.dtype) if axis is None and len(rows.shape) == 4 else axis


def is_image_like(episode: LazyEpisode, key: Key, rows: LazyArray) -> bool:
    """Return whether an observation is an image, or a depth map, a mask or a point cloud."""
    return key_name(key) in episode.meta["images"] or sum(side >= _MIN_SIDE for side in rows.shape) >= 2


def picture_axis(episode: LazyEpisode, key: Key, rows: LazyArray) -> int:
    """Return the axis of a picture's height within a row. The width follows it.

    Without a channel axis to go by, they are the two neighbouring axes that are longest.
    """
    if (axis := camera_axis(episode, key, rows)) is not None:
        return len(rows.shape) - (2 if axis == 0 else 3)
    return max(reversed(range(len(rows.shape) - 1)), key=lambda at: min(rows.shape[at : at + 2]))


def move_channels(rows: LazyArray, axis: int, wanted: int) -> LazyArray:
    """Return images with their channel axis moved from `axis` to `wanted`. Each is 0 or -1."""
    if axis == wanted or len(rows.shape) != 3:
        return rows
    return rows.map(lambda frames: np.moveaxis(frames, *((1, 3) if wanted == -1 else (3, 1))))


def split_cameras(rows: LazyArray, axis: int | None) -> list[LazyArray]:
    """Return each camera's RGB bytes, channels last, from an array that joins or stacks cameras.

    The list is empty if the array holds anything else.
    """
    if axis is None or rows.dtype != np.uint8:
        return []
    rows = move_channels(rows, axis, -1)

    def part(*where: int | slice) -> LazyArray:
        return rows.map(lambda frames: frames[:, *where])

    if len(rows.shape) == 4 and rows.shape[-1] == 3:
        return [part(index) for index in range(rows.shape[0])]
    if len(rows.shape) == 3 and rows.shape[-1] % 3 == 0:
        return [part(slice(None), slice(None), slice(at, at + 3)) for at in range(0, rows.shape[-1], 3)]
    return []


def join_cameras(cameras: Sequence[LazyArray], axis: int, stacked: bool) -> LazyArray:
    """Join cameras along their channels, or stack them: the reverse of `split_cameras`."""
    if stacked:
        return map_rows(lambda *frames: np.stack(frames, 1), cameras)
    return move_channels(map_rows(lambda *frames: np.concatenate(frames, -1), cameras), -1, axis)


def decode_image(content: bytes, kinds: tuple[str, ...] = ("PNG", "JPEG")) -> AnyArray:
    """Decode an image file of one of these kinds. One that claims an absurd size is refused."""
    with Image.open(io.BytesIO(content), formats=kinds) as image:
        if image.width * image.height > _MAX_PIXELS:
            raise ValueError(f"an image claims {image.width:,} by {image.height:,} pixels.")
        return np.asarray(image)


def encode_image(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def encode_png(frame: AnyArray) -> bytes:
    return encode_image(Image.fromarray(frame), "PNG", compress_level=1)
