"""Telling images from other arrays, and turning them the way that a format wants."""

import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, combined, label

_NAMED_AS_IMAGE = re.compile("img|image|rgb|pixel|colou?r", re.IGNORECASE)
_LEAST_SIDE = 16  # of an array that nothing else marks as a picture
_MOST_PIXELS = 8192 * 8192


def guess_axis(name: str, rows: LazyArray) -> int | None:
    """The channel axis, 0 or -1, for a file that does not say. Floats also need an image's name."""
    shape = rows.shape
    if not (rows.dtype == np.uint8 or (rows.dtype.kind == "f" and _NAMED_AS_IMAGE.search(name))):
        return None
    if len(shape) == 3:
        return -1 if shape[-1] == 3 or shape[-1] <= shape[0] != 3 else 0
    return -1 if len(shape) == 4 and shape[-1] == 3 else None


def guess_images(observations: Columns) -> dict[str, int]:
    axes = {label(key): guess_axis(label(key), rows) for key, rows in observations.items()}
    return {name: axis for name, axis in axes.items() if axis is not None}


def channel_axis(episode: LazyEpisode, key: Key, rows: LazyArray) -> int | None:
    """What the source says, or else -1 for several cameras' RGB bytes, which a space may leave unmarked."""
    axis: int | None = episode.meta["images"].get(label(key))
    if axis is None and len(rows.shape) == 4 and rows.shape[-1] == 3 and rows.dtype == np.uint8:
        return -1
    return axis


def is_picture(episode: LazyEpisode, key: Key, rows: LazyArray) -> bool:
    """Images, and also depth maps, masks and point clouds."""
    return label(key) in episode.meta["images"] or sum(side >= _LEAST_SIDE for side in rows.shape) >= 2


def turned(rows: LazyArray, axis: int, wanted: int) -> LazyArray:
    if axis == wanted or len(rows.shape) != 3:
        return rows
    return rows.map(lambda frames: np.moveaxis(frames, *((1, 3) if wanted == -1 else (3, 1))))


def each_camera(rows: LazyArray, axis: int | None) -> list[LazyArray]:
    """RGB bytes, channels last. Empty unless the rows hold such images, joined or stacked."""
    if axis is None or rows.dtype != np.uint8:
        return []
    rows = turned(rows, axis, -1)

    def part(*where: int | slice) -> LazyArray:
        return rows.map(lambda frames: frames[:, *where])

    if len(rows.shape) == 4 and rows.shape[-1] == 3:
        return [part(index) for index in range(rows.shape[0])]
    if len(rows.shape) == 3 and rows.shape[-1] % 3 == 0:
        return [part(slice(None), slice(None), slice(at, at + 3)) for at in range(0, rows.shape[-1], 3)]
    return []


def all_cameras(cameras: Sequence[LazyArray], axis: int, stacked: bool) -> LazyArray:
    """Undoes `each_camera`."""
    if stacked:
        return combined(lambda *frames: np.stack(frames, 1), cameras)
    return turned(combined(lambda *frames: np.concatenate(frames, -1), cameras), -1, axis)


def decoded(content: bytes) -> Array:
    with Image.open(io.BytesIO(content), formats=("PNG", "JPEG")) as image:
        if image.width * image.height > _MOST_PIXELS:
            raise ValueError(f"a picture claims {image.width:,} by {image.height:,} pixels.")
        return np.asarray(image)


def encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def as_png(frame: Array) -> bytes:
    return encoded(Image.fromarray(frame), "PNG", compress_level=1)
