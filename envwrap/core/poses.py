"""Rigid poses, in metres and radians.

A quaternion's order is always part of its name: `xyzw` for PyBullet and RLBench, `wxyz` for MuJoCo.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from envwrap.core.arrays import Floats

X, Y, Z = range(3)


def axis_rotation(angle: float, axis: int = Z) -> Floats:
    """Return the matrix of a rotation about the axis `X`, `Y` or `Z`."""
    first, second = (axis + 1) % 3, (axis + 2) % 3
    rotation = np.eye(3)
    rotation[first, first] = rotation[second, second] = math.cos(angle)
    rotation[second, first], rotation[first, second] = math.sin(angle), -math.sin(angle)
    return rotation


class Pose:
    """A position and a rotation matrix, which take points from a local frame to its parent's.

    Give `wxyz` if the matrix was made from that quaternion. It is then kept, since the way back from the
    matrix would change its last bits and perhaps its sign. Contacts amplify such bits, so recordings replay
    only while the order of the arithmetic in this class stays as it is.
    """

    __slots__ = ("_wxyz", "position", "rotation")

    def __init__(self, position: Floats, rotation: Floats, wxyz: Floats | None = None) -> None:
        self.position, self.rotation, self._wxyz = position, rotation, wxyz

    def with_position(self, position: Floats) -> "Pose":
        return Pose(position, self.rotation, self._wxyz)

    def shifted_along_z(self, distance: float) -> "Pose":
        """Return this pose, moved along its own z axis."""
        return self.with_position(self.position + distance * self.rotation[:, Z])

    def compose(self, local: "Pose") -> "Pose":
        """Return a pose that is given in this frame as a pose in the parent frame."""
        return Pose(self.apply(local.position), self.rotation @ local.rotation)

    def inverse(self) -> "Pose":
        return Pose(-self.position @ self.rotation, self.rotation.T)

    def apply(self, points: ArrayLike) -> Floats:
        """Return points of this frame, of shape (..., 3), in the parent frame."""
        return np.asarray(points, np.float64) @ self.rotation.T + self.position

    def apply_inverse(self, points: Floats) -> Floats:
        """Return points of the parent frame in this frame."""
        return (points - self.position) @ self.rotation

    @property
    def heading(self) -> float:
        """The direction of the x axis seen from above, or of the y axis if x has been tipped upright."""
        x, y, _ = self.rotation[:, Y if abs(self.rotation[Z, X]) > 0.7 else X]
        return math.atan2(y, x)

    @property
    def euler_yaw(self) -> float:
        """The first of three rotations about the fixed axes z, x and y, which is Ravens' yaw."""
        return math.atan2(self.rotation[1, 0], self.rotation[1, 1])

    @property
    def wxyz(self) -> Floats:
        return self.xyzw[[3, 0, 1, 2]] if self._wxyz is None else self._wxyz

    @property
    def xyzw(self) -> Floats:
        """The unit quaternion. If it is computed from the matrix, w is not negative."""
        if self._wxyz is not None:
            return self._wxyz[[1, 2, 3, 0]]
        (a, b, c), (d, e, f), (g, h, i) = self.rotation.tolist()
        # Each row is a multiple of the quaternion. The one with the greatest diagonal is the most accurate.
        rows = [
            [1 + a - e - i, b + d, c + g, h - f],
            [b + d, 1 - a + e - i, f + h, c - g],
            [c + g, f + h, 1 - a - e + i, d - b],
            [h - f, c - g, d - b, 1 + a + e + i],
        ]
        row = rows[max(range(4), key=lambda k: rows[k][k])]
        return np.array(row, np.float64) / math.copysign(math.hypot(*row), row[3])

    def vector(self) -> Floats:
        """Return seven numbers: the position, then the xyzw quaternion."""
        return np.concatenate([self.position, self.xyzw])

    def matrix(self) -> Floats:
        """Return the homogeneous 4x4 matrix."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation, self.position
        return matrix


def pose_at(x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> Pose:
    """Return an upright pose, turned by `yaw` about z."""
    return Pose(np.array([x, y, z], np.float64), axis_rotation(yaw))


def pose_from_vector(vector: Sequence[float] | Floats) -> Pose:
    """Return the pose for a position followed by an xyzw quaternion, which may have any length but zero."""
    length = math.hypot(*vector[3:])
    x, y, z, w = (float(part) / length for part in vector[3:])
    rotation = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return Pose(np.array(vector[:3], np.float64), np.array(rotation))
