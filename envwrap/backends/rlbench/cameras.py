"""The names of RLBench's five cameras."""

from collections.abc import Sequence

from envwrap.backends.checks import camera_index
from envwrap.core.checks import CameraId

CAMERAS = ("left_shoulder", "right_shoulder", "overhead", "wrist", "front")
Size = tuple[int, int]  # height, width


def camera_names(cameras: Sequence[CameraId]) -> tuple[str, ...]:
    """Return the names of cameras that are given by name or index. The default is `front`."""
    return tuple(CAMERAS[camera_index(camera, CAMERAS, CAMERAS.index("front"))] for camera in cameras)
