"""From poses to joint angles and back, on a copy of the simulation."""

import math

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.rlbench.actions import JOINT_HIGH, JOINT_LOW
from envwrap.backends.tabletop.poses import Pose
from envwrap.backends.tabletop.world import World, site_pose

_ITERATIONS = 60
_TOLERANCE = 1e-4  # in metres and radians
_DAMPING = 1e-4 * np.eye(6)
_LONGEST_STEP = 0.4
_WIDEST_TURN = math.radians(100)
_MIDDLE, _HALF_RANGE = (JOINT_HIGH + JOINT_LOW) / 2, (JOINT_HIGH - JOINT_LOW) / 2


def _least_squares(jacobian: Floats, error: Floats, preferred: Floats) -> Floats:
    weights = np.linalg.solve(jacobian @ jacobian.T + _DAMPING, error - jacobian @ preferred)
    return np.asarray(preferred + weights @ jacobian)


class Kinematics:
    def __init__(self, world: World) -> None:
        self._model, self._site = world.model, world.tip_site
        self.data = mujoco.MjData(world.model)
        self._jacobian = np.zeros((6, world.model.nv))

    def tip(self, joints: Floats) -> Pose:
        self.data.qpos[:7] = joints
        mujoco.mj_kinematics(self._model, self.data)
        return site_pose(self.data, self._site)

    def solve_nearby(self, goal: Pose, joints: Floats) -> Floats | None:
        """For a motion with no plan. On the way round a wide turn the arm would sweep the table."""
        return (
            self.solve(goal, joints) if math.hypot(*self.tip(joints).turn_to(goal)) < _WIDEST_TURN else None
        )

    def solve(self, goal: Pose, joints: Floats) -> Floats | None:
        """Damped least squares from `joints`. The spare freedom goes to keeping away from the limits."""
        joints = joints.clip(JOINT_LOW, JOINT_HIGH)
        for _ in range(_ITERATIONS):
            tip = self.tip(joints)
            error = np.concatenate([goal.position - tip.position, tip.rotation() @ tip.turn_to(goal)])
            size = math.hypot(*error)
            if size < _TOLERANCE:
                return joints
            mujoco.mj_comPos(self._model, self.data)
            mujoco.mj_jacSite(self._model, self.data, self._jacobian[:3], self._jacobian[3:], self._site)
            inwards = min(size, 0.1) * 3 * ((_MIDDLE - joints) / _HALF_RANGE) ** 3
            step = _least_squares(self._jacobian[:, :7], error, inwards)
            stuck = np.where(step > 0, joints >= JOINT_HIGH, joints <= JOINT_LOW)
            if stuck.any():
                step = _least_squares(self._jacobian[:, :7] * ~stuck, error, inwards)
            step *= _LONGEST_STEP / max(abs(step).max(), _LONGEST_STEP)
            joints = (joints + step).clip(JOINT_LOW, JOINT_HIGH)
        return None
