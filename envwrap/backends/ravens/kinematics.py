"""The UR5's forward kinematics, and its inverse kinematics in closed form.

A pose is that of the tool's tip. Its z axis points back up the tool, so the identity points straight down.
"""

import math
from collections.abc import Sequence

import numpy as np

from envwrap.core.poses import Pose, X, Y, Z, axis_rotation, pose_at

HOME = (-math.pi, -math.pi / 2, math.pi / 2, -math.pi / 2, -math.pi / 2, 0.0)

# The UR5's dimensions, in metres.
_SHOULDER_HEIGHT, _UPPER_ARM, _FOREARM = 0.089159, 0.425, 0.39225
_SIDEWAYS, _WRIST, _HAND = 0.10915, 0.09465, 0.0823
_TOOL = 0.12  # from the flange to the tip
_WRIST_CLEARANCE = 0.06  # over the table

BASE = pose_at(yaw=math.pi)
JOINTS = (  # each joint's pose in the link before it, and its axis
    (pose_at(z=_SHOULDER_HEIGHT), Z),
    (Pose(np.array([0, 0.13585, 0]), axis_rotation(math.pi / 2, Y)), Y),
    (pose_at(y=-0.1197, z=_UPPER_ARM), Y),
    (Pose(np.array([0, 0, _FOREARM]), axis_rotation(math.pi / 2, Y)), Y),
    (pose_at(y=0.093), Z),
    (pose_at(z=_WRIST), Y),
)
FLANGE = Pose(np.array([0, _HAND, 0]), axis_rotation(-math.pi / 2, X))  # in the last link


def link_poses(angles: Sequence[float]) -> list[Pose]:
    """Return the poses of the base and of the six links, for these joint angles."""
    poses = [BASE]
    for (origin, axis), angle in zip(JOINTS, angles, strict=True):
        poses.append(poses[-1].compose(Pose(origin.position, origin.rotation @ axis_rotation(angle, axis))))
    return poses


class ApproachIK:
    """Inverse kinematics for the tip at any `height` along a pose's z axis, with the elbow up."""

    def __init__(self, pose: Pose) -> None:
        self._position: list[float] = pose.position.tolist()
        self._axes: list[list[float]] = pose.rotation.T.tolist()

    def angles(self, height: float = 0.0) -> list[float]:
        """Return the joint angles. Out of reach, the arm stretches as it would with an iterative solver."""
        return self._solve(height)[0]

    def reaches(self, height: float = 0.0) -> bool:
        return self._solve(height)[1]

    def clears_table(self, height: float) -> bool:
        """Return whether the wrist stays far enough above the table."""
        return self._position[Z] + (height + _TOOL + _HAND) * self._axes[Z][Z] >= _WRIST_CLEARANCE

    def _solve(self, height: float) -> tuple[list[float], bool]:
        """Return the joint angles, and whether they reach the pose."""
        (xx, xy, _), (yx, yy, _), (zx, zy, zz) = self._axes
        back = height + _TOOL + _HAND
        x, y, z = self._position
        x, y, z = x + back * zx, y + back * zy, z + back * zz - _SHOULDER_HEIGHT
        radius = math.hypot(x, y)
        pan = math.atan2(y, x) - math.asin(_SIDEWAYS / max(radius, _SIDEWAYS)) - math.pi
        cos, sin = math.cos(pan), math.sin(pan)

        # The next three joints are parallel, so the tool's axes along them determine the last two.
        wrist_2 = -math.acos(max(-1.0, min(1.0, zy * cos - zx * sin)))
        wrist_3 = math.atan2(xy * cos - xx * sin, yx * sin - yy * cos)
        pitch = math.atan2(-zz, -zx * cos - zy * sin)

        out, up = -x * cos - y * sin + _WRIST * math.sin(pitch), z + _WRIST * math.cos(pitch)
        bend = (out * out + up * up - _UPPER_ARM**2 - _FOREARM**2) / (2 * _UPPER_ARM * _FOREARM)
        elbow = math.acos(max(-1.0, min(1.0, bend)))
        elbow_offset = math.atan2(_FOREARM * math.sin(elbow), _UPPER_ARM + _FOREARM * math.cos(elbow))
        lift = -math.atan2(up, out) - elbow_offset
        wrist_1 = math.remainder(pitch - lift - elbow, math.tau)
        return [pan, lift, elbow, wrist_1, wrist_2, wrist_3], radius >= _SIDEWAYS and abs(bend) <= 1
