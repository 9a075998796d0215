"""RLBench's names, its pickled classes, and its depth and masks as colours."""

import re

import numpy as np

from envwrap.data.formats.shared.unpickling import Instance
from envwrap.data.lazy_arrays import Array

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
MESH_POINTS, MESH_COLORS = "mesh_points", "mesh_colors"
JOINT_ACTION, OTHER_ACTION = "joint_position_action", "action"
JOINT_MODE = "joint_position"
COLLISIONS = "ignore_collisions"
PICTURES = re.compile(r".+_(rgb|depth|mask)")

_MOST = 2**24 - 1
_SHIFTS = np.array([0, 8, 16], np.int32)


class Demo(Instance):
    stands_for = ("rlbench.demo", "Demo")


class Observation(Instance):
    stands_for = ("rlbench.backend.observation", "Observation")


def from_colors(kind: str, colors: Array) -> Array:
    """Depth has its high byte in red, and a mask its low byte."""
    if colors.shape[2:] != (3,):
        raise ValueError(f"a {kind} picture has shape {colors.shape}, where RLBench's are RGB.")
    if kind == "rgb":
        return colors
    red, green, blue = np.moveaxis(colors.astype(np.int32), -1, 0)
    values: Array = (
        red | green << 8 | blue << 16
        if kind == "mask"
        else ((red << 16 | green << 8 | blue) / _MOST).astype(np.float32)
    )
    return values


def to_colors(name: str, frame: Array) -> Array:
    if name.endswith("_rgb"):
        return frame
    is_depth = name.endswith("_depth")
    numbers = np.floor(frame.astype(np.float64) * _MOST + 0.5) if is_depth else frame.astype(np.float64)
    if not ((numbers >= 0) & (numbers <= _MOST) & (numbers == numbers.round())).all():
        wanted = (
            "from 0 (near) to 1 (far), not in metres" if is_depth else f"whole numbers from 0 to {_MOST:,}"
        )
        raise ValueError(f"RLBench's {name} must be {wanted}; this has {frame.min()} to {frame.max()}.")
    return (numbers.astype(np.int32)[..., None] >> (_SHIFTS[::-1] if is_depth else _SHIFTS)).astype(np.uint8)
