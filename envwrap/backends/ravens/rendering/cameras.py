"""Where the cameras stand, and what they see."""

import math
from typing import Any, NamedTuple

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.checks import camera_index
from envwrap.backends.ravens.poses import CEILING, HIGH, LOW, Pose, X, Y, turn
from envwrap.core.checks import CameraId

FAR = 10.0
TOP_HEIGHT = 1.0
AGENT_CAMERAS = ("front", "left", "right")
_FOCAL_PER_ROW = 450 / 480


def _pose(position: tuple[float, float, float], roll: float, yaw: float) -> Pose:
    return Pose(np.array(position, float), turn(yaw) @ turn(math.pi, Y) @ turn(roll, X))


# Optical frames: z forward, y down.
_POSES = {
    "front": _pose((1, 0, 0.75), math.pi / 4, -math.pi / 2),
    "left": _pose((0, 0.5, 0.75), math.pi / 4.5, math.pi / 4),
    "right": _pose((0, -0.5, 0.75), math.pi / 4.5, 3 * math.pi / 4),
    "top": _pose((0.5, 0, TOP_HEIGHT), 0, math.pi),
}


def camera_name(camera: CameraId) -> str:
    names = list(_POSES)
    return names[camera_index(camera, names, names.index("top"))]


class Lens(NamedTuple):
    """A camera at a size. `top` is orthographic, and its rows run up y as a heightmap's do."""

    name: str
    size: tuple[int, int]

    @property
    def pose(self) -> Pose:
        return _POSES[self.name]

    @property
    def orthographic(self) -> bool:
        return self.name == "top"

    @property
    def near(self) -> float:
        return TOP_HEIGHT - CEILING if self.orthographic else 0.01

    @property
    def half_window(self) -> tuple[float, float]:
        """Across and up, at unit distance if it has perspective."""
        height, width = self.size
        if self.orthographic:
            return (HIGH[X] - LOW[X]) / 2, (HIGH[Y] - LOW[Y]) / 2
        return width / height / (2 * _FOCAL_PER_ROW), 1 / (2 * _FOCAL_PER_ROW)

    @property
    def intrinsics(self) -> Floats:
        """Takes a point to (column, row). PyBullet samples a pixel at its lower left corner: hence the 1."""
        height, width = self.size
        if self.orthographic:
            across, up = self.half_window
            focal, center = (width / 2 / across, -height / 2 / up), ((width - 1) / 2, (height - 1) / 2)
        else:
            focal, center = (_FOCAL_PER_ROW * height,) * 2, (width / 2, height / 2 - 1)
        return np.array([[focal[0], 0, center[0]], [0, focal[1], center[1]], [0, 0, 1]])

    def points(self, depth: np.ndarray) -> Floats:
        """Where in the world each pixel lies: (height, width, 3)."""
        (fx, _, cx), (_, fy, cy), _ = self.intrinsics
        rows, columns = np.indices(self.size, sparse=True)
        spread = np.ones_like(depth) if self.orthographic else depth
        return self.pose.apply(
            np.stack([(columns - cx) / fx * spread, (rows - cy) / fy * spread, depth], axis=-1)
        )

    def parameters(self) -> dict[str, Any]:
        return {
            "image_size": self.size,
            "intrinsics": self.intrinsics,
            "position": self.pose.position.copy(),
            "rotation": self.pose.quaternion,
            "zrange": (self.near, FAR),
            "orthographic": self.orthographic,
        }
