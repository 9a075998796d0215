"""RLBench's cameras and their geometry: z looks forward, y is up in the picture and x is left."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats
from envwrap.backends.checks import camera_index
from envwrap.core.checks import CameraId

CAMERAS = ("left_shoulder", "right_shoulder", "overhead", "wrist", "front")
Size = tuple[int, int]


class Calibration(NamedTuple):
    extrinsics: Floats  # from the camera's frame to the world's
    intrinsics: Floats
    near: float
    far: float


def camera_names(cameras: Sequence[CameraId]) -> tuple[str, ...]:
    return tuple(CAMERAS[camera_index(camera, CAMERAS, CAMERAS.index("front"))] for camera in cameras)


def intrinsics(degrees: float, size: Size) -> Floats:
    """The field of view spans the longer side. Focal lengths are negative, since x is left and y is up."""
    height, width = size
    focal = -max(size) / (2 * math.tan(math.radians(degrees) / 2))
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def point_cloud(depth: NDArray[Any], camera: Calibration) -> NDArray[np.float32]:
    """Each pixel's point in the world. As in RLBench, a pixel's coordinates are its column and row."""
    rays = (camera.extrinsics[:3, :3] @ np.linalg.inv(camera.intrinsics)).astype(np.float32)
    rows, columns = (np.arange(side, dtype=np.float32) for side in depth.shape)
    metres = camera.near + depth * (camera.far - camera.near)
    points = np.empty((*depth.shape, 3), np.float32)
    for axis, (across, down, ahead) in enumerate(rays):
        directions = (rows * down + ahead)[:, None] + columns * across
        points[..., axis] = directions * metres + float(camera.extrinsics[axis, 3])
    return points
