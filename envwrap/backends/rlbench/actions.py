"""The action modes of `rlbench_*` and `tabletop_*`: the arm's values, then one for the gripper."""

import numpy as np
from gymnasium import spaces

from envwrap.core.arrays import Floats

VELOCITY, POSITION, IK, PLANNING = "joint_velocity", "joint_position", "ee_pose_ik", "ee_pose_planning"
DELTA = "ee_pose_delta"
ACTION_MODES = (VELOCITY, POSITION, IK, PLANNING, DELTA)
BY_ACTION = "action"  # for `collision_checking`: each action's ninth value decides, as in PerAct

CONTROL_STEP = 0.05  # seconds
LONGEST_DEMONSTRATION = 4000  # steps
TOP_SPEED = 1.0  # radians a second, for a joint in the velocity mode and along planned paths
JOINT_LOW = np.array([-2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973])
JOINT_HIGH = np.array([2.8973, 1.7628, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973])
# Wider than the workspace, so that clipping does not turn a target outside it into one inside.
_POSE_BOUNDS = np.array([-0.35, -0.7, 0.7, -1, -1, -1, -1]), np.array([0.85, 0.7, 1.8, 1, 1, 1, 1])
LARGEST_DELTA = np.array([0.1, 0.1, 0.1, 0.5, 0.5, 0.5])  # metres, then radians
_SHORTEST_QUATERNION = 1e-6


def action_space(mode: str, collision_checking: bool | str) -> spaces.Box:
    """Return a mode's action space, which has a ninth value if `collision_checking` is "action"."""
    speeds = np.full(7, TOP_SPEED)
    low, high = {
        VELOCITY: (-speeds, speeds),
        POSITION: (JOINT_LOW, JOINT_HIGH),
        DELTA: (-LARGEST_DELTA, LARGEST_DELTA),
    }.get(mode, _POSE_BOUNDS)
    flags = 2 if collision_checking == BY_ACTION else 1
    return spaces.Box(np.append(low, [0.0] * flags), np.append(high, [1.0] * flags), dtype=np.float64)


def unit_pose(action: Floats) -> Floats | None:
    """Return an action's position and unit quaternion, or None if its quaternion is zero."""
    length = np.linalg.norm(action[3:7])
    return np.append(action[:3], action[3:7] / length) if length > _SHORTEST_QUATERNION else None


def avoids_collisions(action: Floats, collision_checking: bool | str) -> bool:
    """Return whether an action's path must avoid obstacles. A ninth value is PerAct's `ignore_collisions`."""
    return bool(action[8] <= 0.5 if collision_checking == BY_ACTION else collision_checking)
