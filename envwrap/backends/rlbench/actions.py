"""The action modes of both families: seven values for the arm, then one for the gripper."""

from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.backends.arrays import Floats

VELOCITY, POSITION, IK, PLANNING = "joint_velocity", "joint_position", "ee_pose_ik", "ee_pose_planning"
ACTION_MODES = (VELOCITY, POSITION, IK, PLANNING)
BY_ACTION = "action"  # `collision_checking` is left to a ninth value, as in PerAct

CONTROL_STEP = 0.05
TOP_SPEED = 1.0  # of a joint, in the velocity mode and along planned paths
JOINT_LOW = np.array([-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973])
JOINT_HIGH = np.array([2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973])
# Wider than the workspace, so that clipping does not turn a target outside it into one inside.
_POSE_LOW, _POSE_HIGH = [-0.35, -0.7, 0.7, -1, -1, -1, -1], [0.85, 0.7, 1.8, 1, 1, 1, 1]
_SHORTEST_QUATERNION = 1e-6


def action_space(mode: str, collision_checking: bool | str) -> spaces.Box:
    arm: dict[str, Any] = {VELOCITY: ([-TOP_SPEED] * 7, [TOP_SPEED] * 7), POSITION: (JOINT_LOW, JOINT_HIGH)}
    low, high = arm.get(mode, (_POSE_LOW, _POSE_HIGH))
    flags = 2 if collision_checking == BY_ACTION else 1
    return spaces.Box(np.append(low, [0.0] * flags), np.append(high, [1.0] * flags), dtype=np.float64)


def unit_pose(action: Floats) -> Floats | None:
    """An action's position and its quaternion at unit length, or None if that has no direction."""
    length = np.linalg.norm(action[3:7])
    return np.append(action[:3], action[3:7] / length) if length > _SHORTEST_QUATERNION else None


def avoids_collisions(action: Floats, collision_checking: bool | str) -> bool:
    """The ninth value is PerAct's `ignore_collisions`."""
    return bool(action[8] <= 0.5 if collision_checking == BY_ACTION else collision_checking)
