"""RLBench's file names, its pickled classes, and its encoding of depth and masks as colours."""

import re

import numpy as np

from envwrap.data.formats.shared.unpickling import ForeignObject
from envwrap.data.lazy_arrays import AnyArray

CAMERAS = ("left_shoulder", "right_shoulder", "overhead", "wrist", "front")
LOW_DIM = (
    "joint_velocities",
    "joint_positions",
    "joint_forces",
    "gripper_open",
    "gripper_pose",
    "gripper_matrix",
    "gripper_joint_positions",
    "gripper_touch_forces",
    "task_low_dim_state",
)
DEMO, DESCRIPTIONS, VARIATION = "low_dim_obs.pkl", "variation_descriptions.pkl", "variation_number.pkl"
DEMO_FACTS = ("random_seed", "num_reset_attempts")
MESH_POINTS, MESH_COLORS = "mesh_points", "mesh_colors"
JOINT_ACTION, OTHER_ACTION = "joint_position_action", "action"
JOINT_MODE, PLANNING_MODE = "joint_position", "ee_pose_planning"
COLLISIONS = "ignore_collisions"
IMAGE_FOLDER = re.compile(r".+_(rgb|depth|mask)")

_MAX_24_BIT = 2**24 - 1
_SHIFTS = np.array([0, 8, 16], np.int32)


class Demo(ForeignObject):
    """Stands in for RLBench's `Demo` in pickles."""

    stands_for = ("rlbench.demo", "Demo")


class Observation(ForeignObject):
    """Stands in for RLBench's `Observation` in pickles."""

    stands_for = ("rlbench.backend.observation", "Observation")


def from_colors(kind: str, colors: AnyArray) -> AnyArray:
    """Decode a PNG's pixels as "rgb", "depth" or "mask".

    Depth has its high byte in red, and a mask its low byte.
    """
    if colors.shape[2:] != (3,):
        raise ValueError(f"a {kind} image has shape {colors.shape}, where RLBench's are RGB.")
    if kind == "rgb":
        return colors
    red, green, blue = np.moveaxis(colors.astype(np.int32), -1, 0)
    if kind == "mask":
        return np.asarray(red | green << 8 | blue << 16)
    return np.asarray((red << 16 | green << 8 | blue) / _MAX_24_BIT, np.float32)


def to_colors(name: str, frame: AnyArray) -> AnyArray:
    """Encode a frame as RGB bytes, by the kind that its name ends in: the reverse of `from_colors`."""
    if name.endswith("_rgb"):
        return frame
    is_depth = name.endswith("_depth")
    numbers = np.floor(frame.astype(np.float64) * _MAX_24_BIT + 0.5) if is_depth else frame.astype(np.float64)
    if not ((numbers >= 0) & (numbers <= _MAX_24_BIT) & (numbers == numbers.round())).all():
        wanted = "from 0 (near) to 1 (far), not in metres" if is_depth else "whole numbers of up to 24 bits"
        raise ValueError(f"RLBench's {name} must be {wanted}; this has {frame.min()} to {frame.max()}.")
    return (numbers.astype(np.int32)[..., None] >> (_SHIFTS[::-1] if is_depth else _SHIFTS)).astype(np.uint8)
