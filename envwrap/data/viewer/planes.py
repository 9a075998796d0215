"""Turns depth and segmentation into pictures."""

import numpy as np

from envwrap.data.images import move_channels
from envwrap.data.lazy_arrays import AnyArray, LazyArray

_SCATTER = np.array([2654435761, 2246822519, 3266489917], np.uint32)  # primes, so that near ids differ


def _depth_pictures(rows: LazyArray) -> LazyArray:
    """Return one plane of depths in grey, with the nearest white. The first frame sets the scale."""
    first = rows.read(0, 1)
    valid = first[np.isfinite(first) & (first > 0)]
    nearest = float(np.quantile(valid, 0.01)) if valid.size else 1.0

    def grey(depths: AnyArray) -> AnyArray:
        nearness = nearest / np.maximum(np.where(depths > 0, depths, np.inf), nearest)
        return np.asarray((255 * nearness).round(), np.uint8)

    return rows.map(grey)


def _segment_colors(pairs: AnyArray) -> AnyArray:
    """Return a colour for each pair of an object's id and type, and black for none."""
    codes = (pairs[..., :1] + 1 + 4099 * pairs[..., 1:]).astype(np.uint32)
    return np.where(pairs[..., :1] < 0, 0, 64 + ((codes * _SCATTER) >> 24) * 3 // 4).astype(np.uint8)


def geometry_pictures(name: str, rows: LazyArray, axis: int | None) -> list[LazyArray]:
    """Return a picture for each camera of an entry from `image_types`, and none for any other entry.

    `axis` is the entry's channel axis, if the file says.
    """
    per_camera = {("depth", "f"): 1, ("segmentation", "i"): 2}.get((name, rows.dtype.kind))
    if per_camera is None or len(rows.shape) != 3:
        return []
    planes = move_channels(rows, (0 if rows.shape[0] < rows.shape[-1] else -1) if axis is None else axis, -1)
    if planes.shape[-1] % per_camera:
        return []

    def picture(at: int) -> LazyArray:
        if name == "depth":
            return _depth_pictures(planes.map(lambda frames: frames[..., at]))
        return planes.map(lambda frames: _segment_colors(frames[..., at : at + 2]))

    return [picture(at) for at in range(0, planes.shape[-1], per_camera)]
