"""Poses from MuJoCo's wxyz quaternions, and the distances and paths between them.

These use MuJoCo's own functions, so that they round as the simulation does.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.mujoco.imports import mujoco
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

UP = np.array([0.0, 0.0, 1.0])
_METRES_PER_RADIAN = 0.2  # how much distance a rotation counts as


def mujoco_pose(position: ArrayLike, wxyz: Floats) -> Pose:
    """Return the pose for a unit quaternion. The position is copied, and the quaternion is not."""
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, wxyz)
    return Pose(np.array(position, float), rotation.reshape(3, 3), wxyz)


def euler_to_wxyz(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> Floats:
    """Return the quaternion for rotations about z, then the new y, then the new x."""
    wxyz = np.empty(4)
    mujoco.mju_euler2Quat(wxyz, np.array([yaw, pitch, roll]), "zyx")
    return wxyz


def gripper_pose(position: ArrayLike, yaw: float = 0.0, tilt: float = 0.0) -> Pose:
    """Return the pose of a gripper that points down, or is tilted up from there towards the heading `yaw`.

    The fingers close across that heading.
    """
    return mujoco_pose(position, euler_to_wxyz(yaw, math.pi - tilt))


def rotation_between(start: Pose, end: Pose) -> Floats:
    """Return the shortest rotation from `start` to `end`, as a rotation vector in the frame of `start`."""
    vector = np.empty(3)
    mujoco.mju_subQuat(vector, end.wxyz, start.wxyz)
    return vector


def pose_distance(start: Pose, end: Pose) -> float:
    """Return the distance between two positions, or the equivalent of the rotation if that is greater."""
    angle = math.hypot(*rotation_between(start, end))
    return max(math.dist(start.position, end.position), _METRES_PER_RADIAN * angle)


def interpolate(start: Pose, end: Pose, share: float) -> Pose:
    """Return the pose that is this share of the way from `start` to `end`."""
    wxyz = start.wxyz.copy()
    mujoco.mju_quatIntegrate(wxyz, rotation_between(start, end), share)
    return mujoco_pose(start.position + share * (end.position - start.position), wxyz)
