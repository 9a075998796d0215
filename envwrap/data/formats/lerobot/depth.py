"""Depth maps, which LeRobot keeps as images or videos of one channel."""

import functools
from collections.abc import Sequence

import numpy as np

from envwrap.data.formats.lerobot import layout, videos
from envwrap.data.formats.shared.key_map import KeyMap
from envwrap.data.lazy_arrays import AnyArray, LazyArray, map_rows


def from_table(rows: LazyArray, feature: layout.Feature, as_stored: bool) -> tuple[LazyArray, float | None]:
    """Return a column of depth, and the metres in its unit. If the unit is known it becomes metres."""
    unit = layout.DEPTH_UNITS.get(layout.camera_info(feature).get("depth_unit", ""))
    if unit is None or as_stored:
        return rows, unit
    return rows.map(lambda values: (values * np.float64(unit)).astype(np.float32)), 1.0


def from_video(
    video: videos.EpisodeVideo, pixels: str, feature: layout.Feature
) -> tuple[LazyArray, float | None]:
    """Return the same for a video, which holds codes of 12 bits or plain values of 16."""
    if pixels != videos.DEPTH_PIXELS:
        return from_table(video.frames(pixels), feature, as_stored=False)
    return video.frames(pixels).map(videos.depth_table(layout.camera_info(feature)).take), 1.0


def _camera_axis(shape: Sequence[int]) -> int:
    """Return the axis of a block of rows along which an array of depth has its cameras."""
    return 1 if len(shape) == 3 and shape[0] < shape[-1] else 3


def split_planes(rows: LazyArray) -> list[LazyArray]:
    """Return each camera's depth as (height, width, 1), or nothing if a TIFF image cannot hold it."""
    if rows.dtype not in (np.float32, np.uint16) or len(rows.shape) not in (2, 3):
        return []
    axis = _camera_axis(rows.shape)

    def plane(index: int, values: AnyArray) -> AnyArray:
        return (values if values.ndim == 3 else values.take(index, axis))[..., None]

    count = 1 if len(rows.shape) == 2 else rows.shape[axis - 1]
    return [rows.map(functools.partial(plane, index)) for index in range(count)]


def plane_columns(key_map: KeyMap) -> list[str]:
    """Return the columns that envwrap's writer made by `split_planes`."""
    return [name for entry in key_map.get("planes", {}).values() for name in entry["names"]]


def _joined(shape: Sequence[int], *planes: AnyArray) -> AnyArray:
    stacked = np.stack([plane[..., 0] for plane in planes], _camera_axis(shape))
    return stacked.reshape(len(stacked), *shape)


def join_planes(stored: dict[str, LazyArray], key_map: KeyMap) -> dict[str, LazyArray]:
    """Return the columns with the planes put together again: the reverse of `split_planes`."""
    joined = dict(stored)
    for name, entry in key_map.get("planes", {}).items():
        if all(plane in stored for plane in entry["names"]):
            planes = [joined.pop(plane) for plane in entry["names"]]
            joined[name] = map_rows(functools.partial(_joined, entry["shape"]), planes)
    return joined
