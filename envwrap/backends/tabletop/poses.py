"""Positions with orientations. Quaternions are MuJoCo's, wxyz, until they leave the backend."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.arrays import Floats
from envwrap.backends.mujoco.imports import mujoco

UP = np.array([0.0, 0.0, 1.0])
_METRES_A_RADIAN = 0.2  # how far a turn counts as travel


class Pose(NamedTuple):
    position: Floats
    quaternion: Floats

    @staticmethod
    def from_xyzw(values: Floats) -> "Pose":
        return Pose(values[:3], values[[6, 3, 4, 5]])

    def xyzw(self) -> Floats:
        """Position and quaternion as RLBench has them."""
        return np.concatenate([self.position, self.quaternion[[1, 2, 3, 0]]])

    def rotation(self) -> Floats:
        flat = np.empty(9)
        mujoco.mju_quat2Mat(flat, self.quaternion)
        return flat.reshape(3, 3)

    def matrix(self) -> Floats:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation(), self.position
        return matrix

    def point(self, local: ArrayLike) -> Floats:
        return np.asarray(self.position + self.rotation() @ np.asarray(local, float))

    def local(self, point: Floats) -> Floats:
        return (point - self.position) @ self.rotation()

    def yaw(self) -> float:
        """The heading of the x axis, or of the y axis for a thing that has tipped its x axis upright."""
        rotation = self.rotation()
        x, y, _ = rotation[:, int(abs(rotation[2, 0]) > 0.7)]
        return math.atan2(y, x)

    def turn_to(self, other: "Pose") -> Floats:
        """The shortest rotation, as a vector in this pose's frame."""
        turn = np.empty(3)
        mujoco.mju_subQuat(turn, other.quaternion, self.quaternion)
        return turn

    def distance(self, other: "Pose") -> float:
        return max(
            math.dist(self.position, other.position), _METRES_A_RADIAN * math.hypot(*self.turn_to(other))
        )

    def towards(self, other: "Pose", share: float) -> "Pose":
        quaternion = self.quaternion.copy()
        mujoco.mju_quatIntegrate(quaternion, self.turn_to(other), share)
        return Pose(self.position + share * (other.position - self.position), quaternion)


def turned(yaw: float = 0.0, pitch: float = 0.0, roll: float = 0.0) -> Floats:
    """A quaternion: about z, then the new y, then the new x."""
    quaternion = np.empty(4)
    mujoco.mju_euler2Quat(quaternion, np.array([yaw, pitch, roll]), "zyx")
    return quaternion


def pointing(position: ArrayLike, yaw: float = 0.0, tilt: float = 0.0) -> Pose:
    """The gripper pointing down, or tilted up from there towards the heading `yaw`. It closes across that."""
    return Pose(np.array(position, float), turned(yaw, math.pi - tilt))
