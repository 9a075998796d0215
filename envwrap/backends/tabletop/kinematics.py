"""The Panda's forward and inverse kinematics."""

import math

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.rlbench.actions import JOINT_HIGH, JOINT_LOW
from envwrap.backends.tabletop.poses import rotation_between
from envwrap.backends.tabletop.world import TabletopWorld, site_pose
from envwrap.core.arrays import Floats
from envwrap.core.poses import Pose

_ITERATIONS = 60
_TOLERANCE = 1e-4  # in metres and radians
_DAMPING = 1e-4 * np.eye(6)
_LONGEST_STEP = 0.4  # radians of a joint, in one iteration
_WIDEST_TURN = math.radians(100)
_MIDDLE, _HALF_RANGE = (JOINT_HIGH + JOINT_LOW) / 2, (JOINT_HIGH - JOINT_LOW) / 2


def _least_squares(jacobian: Floats, error: Floats, preferred: Floats) -> Floats:
    """Return the damped joint step that removes `error` and is otherwise nearest to `preferred`."""
    weights = np.linalg.solve(jacobian @ jacobian.T + _DAMPING, error - jacobian @ preferred)
    return np.asarray(preferred + weights @ jacobian)


class PandaKinematics:
    """Converts between joint angles and the tip's pose, in data of its own and not the simulation's."""

    def __init__(self, world: TabletopWorld) -> None:
        self._model, self._site = world.model, world.tip_site
        self.data = mujoco.MjData(world.model)
        self.fingers: Floats = self.data.qpos[7:9]
        self._jacobian = np.zeros((6, world.model.nv))

    def tip(self, joints: Floats) -> Pose:
        """Return the tip's pose at these joint angles."""
        self.data.qpos[:7] = joints
        mujoco.mj_kinematics(self._model, self.data)
        return site_pose(self.data, self._site)

    def solve_nearby(self, goal: Pose, joints: Floats) -> Floats | None:
        """Return what `solve` does, but None for a wide turn, in which the arm would sweep the table."""
        angle = math.hypot(*rotation_between(self.tip(joints), goal))
        return self.solve(goal, joints) if angle < _WIDEST_TURN else None

    def solve(self, goal: Pose, joints: Floats) -> Floats | None:
        """Return joint angles that put the tip at `goal`, or None if none are found.

        It uses damped least squares from `joints`. The spare degree of freedom keeps the joints away from
        their limits.
        """
        joints = joints.clip(JOINT_LOW, JOINT_HIGH)
        for _ in range(_ITERATIONS):
            tip = self.tip(joints)
            error = np.concatenate([goal.position - tip.position, tip.rotation @ rotation_between(tip, goal)])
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
