"""The UR5's geometry, forwards and in closed form backwards.

A pose is that of the tool's tip. Its z axis points back up the tool, so the identity points straight down.
"""

import math
from collections.abc import Sequence

import numpy as np

from envwrap.backends.ravens.poses import Pose, X, Y, Z, at, turn

HOME = (-math.pi, -math.pi / 2, math.pi / 2, -math.pi / 2, -math.pi / 2, 0.0)

_SHOULDER_HEIGHT, _UPPER_ARM, _FOREARM = 0.089159, 0.425, 0.39225
_SIDEWAYS, _WRIST, _HAND = 0.10915, 0.09465, 0.0823
_TOOL = 0.12
_WRIST_CLEARANCE = 0.06  # over the table

BASE = at(yaw=math.pi)
JOINTS = (  # each one's place in the link before it, and its axis
    (at(z=_SHOULDER_HEIGHT), Z),
    (Pose(np.array([0, 0.13585, 0]), turn(math.pi / 2, Y)), Y),
    (at(y=-0.1197, z=_UPPER_ARM), Y),
    (Pose(np.array([0, 0, _FOREARM]), turn(math.pi / 2, Y)), Y),
    (at(y=0.093), Z),
    (at(z=_WRIST), Y),
)
FLANGE = Pose(np.array([0, _HAND, 0]), turn(-math.pi / 2, X))  # in the last link
TIP = Pose(np.array([0, 0, _TOOL]), turn(-math.pi / 2) @ turn(math.pi, X))  # from the flange


def link_poses(angles: Sequence[float]) -> list[Pose]:
    """The base's, and then the six links'."""
    poses = [BASE]
    for (origin, axis), angle in zip(JOINTS, angles, strict=True):
        poses.append(poses[-1].then(Pose(origin.position, origin.rotation @ turn(angle, axis))))
    return poses


class Approach:
    """The joint angles that hold the tip anywhere on a pose's z axis, with the elbow up as it is at home."""

    def __init__(self, pose: Pose) -> None:
        self._position: list[float] = pose.position.tolist()
        self._axes: list[list[float]] = pose.rotation.T.tolist()

    def angles(self, height: float = 0.0) -> list[float]:
        """Beyond its reach the arm stretches towards the place, as an iterative solver would have it."""
        return self._solve(height)[0]

    def reaches(self, height: float = 0.0) -> bool:
        return self._solve(height)[1]

    def clears_table(self, height: float) -> bool:
        return self._position[Z] + (height + _TOOL + _HAND) * self._axes[Z][Z] >= _WRIST_CLEARANCE

    def _solve(self, height: float) -> tuple[list[float], bool]:
        (xx, xy, _), (yx, yy, _), (zx, zy, zz) = self._axes
        back = height + _TOOL + _HAND
        x, y, z = self._position
        x, y, z = x + back * zx, y + back * zy, z + back * zz - _SHOULDER_HEIGHT
        radius = math.hypot(x, y)
        pan = math.atan2(y, x) - math.asin(_SIDEWAYS / max(radius, _SIDEWAYS)) - math.pi
        cos, sin = math.cos(pan), math.sin(pan)

        # The next three joints are parallel, so the tool's axes along theirs settle the last two.
        wrist_2 = -math.acos(max(-1.0, min(1.0, zy * cos - zx * sin)))
        wrist_3 = math.atan2(xy * cos - xx * sin, yx * sin - yy * cos)
        pitch = math.atan2(-zz, -zx * cos - zy * sin)

        out, up = -x * cos - y * sin + _WRIST * math.sin(pitch), z + _WRIST * math.cos(pitch)
        bend = (out * out + up * up - _UPPER_ARM**2 - _FOREARM**2) / (2 * _UPPER_ARM * _FOREARM)
        elbow = math.acos(max(-1.0, min(1.0, bend)))
        lift = -math.atan2(up, out) - math.atan2(
            _FOREARM * math.sin(elbow), _UPPER_ARM + _FOREARM * math.cos(elbow)
        )
        wrist_1 = math.remainder(pitch - lift - elbow, math.tau)
        return [pan, lift, elbow, wrist_1, wrist_2, wrist_3], radius >= _SIDEWAYS and abs(bend) <= 1
