"""Rigid poses and the workspace. Metres and radians; quaternions are xyzw."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.arrays import Floats

LOW = np.array([0.25, -0.5, 0.0])
HIGH = np.array([0.75, 0.5, 0.28])
CEILING = 0.3  # of what is seen from above
GROUND = -0.001
CELL = 0.003125  # the side of a heightmap's pixel
GRID = (320, 160)  # its rows run along y, and its columns along x

X, Y, Z = range(3)


def turn(angle: float, axis: int = Z) -> Floats:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotation = np.eye(3)
    rotation[first, first] = rotation[second, second] = math.cos(angle)
    rotation[second, first], rotation[first, second] = math.sin(angle), -math.sin(angle)
    return rotation


class Pose(NamedTuple):
    position: Floats
    rotation: Floats

    def then(self, local: "Pose") -> "Pose":
        return Pose(self.apply(local.position), self.rotation @ local.rotation)

    def apply(self, points: ArrayLike) -> Floats:
        return np.asarray(points, np.float64) @ self.rotation.T + self.position

    def inverse(self) -> "Pose":
        return Pose(-self.position @ self.rotation, self.rotation.T)

    def raised(self, height: float) -> "Pose":
        """Moved along its own z axis."""
        return Pose(self.position + height * self.rotation[:, Z], self.rotation)

    @property
    def yaw(self) -> float:
        """The first of three turns about the world's z, x and y, which is how Ravens measures it."""
        return math.atan2(self.rotation[1, 0], self.rotation[1, 1])

    @property
    def quaternion(self) -> Floats:
        (a, b, c), (d, e, f), (g, h, i) = self.rotation.tolist()
        # Each row is a multiple of the quaternion. That with the greatest diagonal is best conditioned.
        rows = [
            [1 + a - e - i, b + d, c + g, h - f],
            [b + d, 1 - a + e - i, f + h, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
        row = rows[max(range(4), key=lambda k: rows[k][k])]
        return np.array(row, np.float64) / math.copysign(math.hypot(*row), row[3])

    def vector(self) -> Floats:
        return np.concatenate([self.position, self.quaternion])


def at(x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> Pose:
    return Pose(np.array([x, y, z], np.float64), turn(yaw))


def from_vector(vector: Sequence[float] | Floats) -> Pose:
    """From a position and a quaternion of any length but zero."""
    length = math.hypot(*vector[3:])
    x, y, z, w = (float(part) / length for part in vector[3:])
    rotation = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return Pose(np.array(vector[:3], np.float64), np.array(rotation))
