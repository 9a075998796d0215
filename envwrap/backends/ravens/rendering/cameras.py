"""Ravens' cameras. They have OpenCV's axes."""

import functools
import math
from typing import Any

import numpy as np

from envwrap.backends.checks import camera_index
from envwrap.backends.ravens.workspace import CEILING, HIGH, LOW
from envwrap.core.arrays import Floats
from envwrap.core.cameras import OPENCV_AXES, OPENGL_AXES, Camera, convert_axes
from envwrap.core.checks import CameraId
from envwrap.core.poses import Pose, X, Y, axis_rotation

TOP_HEIGHT = 1.0  # of the camera `top`
AGENT_CAMERAS = ("front", "left", "right")
_NEAR, _FAR = 0.01, 10.0
_FOCAL_PER_ROW = 450 / 480

_MOUNTS = {  # position, roll and yaw
    "front": ((1, 0, 0.75), math.pi / 4, -math.pi / 2),
    "left": ((0, 0.5, 0.75), math.pi / 4.5, math.pi / 4),
    "right": ((0, -0.5, 0.75), math.pi / 4.5, 3 * math.pi / 4),
    "top": ((0.5, 0, TOP_HEIGHT), 0, math.pi),
}


def camera_name(camera: CameraId) -> str:
    """Return the name of a camera that is given by name or index. The default is `top`."""
    names = list(_MOUNTS)
    return names[camera_index(camera, names, names.index("top"))]


@functools.cache
def get_camera(name: str, size: tuple[int, int]) -> Camera:
    """Return a camera at an image size. It is the same object each time, so renderers use it as a key.

    `top` is orthographic and covers the workspace. Its rows run from the bottom up, as a heightmap's do.
    """
    (position, roll, yaw), (height, width) = _MOUNTS[name], size
    rotation = axis_rotation(yaw) @ axis_rotation(math.pi, Y) @ axis_rotation(roll, X)
    if name == "top":
        fx, fy, near = width / (HIGH[X] - LOW[X]), -height / (HIGH[Y] - LOW[Y]), TOP_HEIGHT - CEILING
        cx, cy = (width - 1) / 2, (height - 1) / 2
    else:
        fx, fy, near = _FOCAL_PER_ROW * height, _FOCAL_PER_ROW * height, _NEAR
        cx, cy = width / 2, height / 2 - 1  # PyBullet samples a pixel at its lower left corner
    intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Camera(Pose(np.array(position, float), rotation), intrinsics, size, near, _FAR, name == "top")


def forward_and_up(camera: Camera) -> tuple[Floats, Floats]:
    """Return the direction in which a camera looks, and the one that a renderer should take as up."""
    _, up, backward = convert_axes(camera.pose.rotation, OPENCV_AXES, OPENGL_AXES).T
    return -backward, up


def parameters_of(camera: Camera) -> dict[str, Any]:
    """Return a camera's parameters under CLIPort's names."""
    return {
        "image_size": camera.size,
        "intrinsics": camera.intrinsics.copy(),
        "position": camera.pose.position.copy(),
        "rotation": camera.pose.xyzw,
        "zrange": (camera.near, camera.far),
        "orthographic": camera.orthographic,
    }
