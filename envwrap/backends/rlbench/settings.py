"""The options that `rlbench_*` and `tabletop_*` share, checked."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from envwrap.backends.checks import reset_options, split_at_commas, switch_or, without_nones
from envwrap.backends.rlbench.actions import ACTION_MODES, BY_ACTION, PLANNING, VELOCITY
from envwrap.core.checks import check_bool, check_choice, check_int

PICTURES = ("rgb", "depth", "mask", "point_cloud")
# In the order of RLBench's own flat vector, which leaves out the matrix.
STATE_FIELDS = (
    "gripper_open",
    "joint_velocities",
    "joint_positions",
    "joint_forces",
    "gripper_pose",
    "gripper_joint_positions",
    "gripper_touch_forces",
    "task_low_dim_state",
)
LOW_DIM_FIELDS = (*STATE_FIELDS, "gripper_matrix")
_SHADINGS = ("opengl3", "opengl")


@dataclasses.dataclass(frozen=True)
class Settings:
    variation: int | None = None
    action_mode: str = VELOCITY
    collision_checking: bool | str = False
    rgb: bool = True
    depth: bool = True
    mask: bool = True
    point_cloud: bool = False
    mesh_points: bool = False
    low_dim: tuple[str, ...] = LOW_DIM_FIELDS
    shading: str = "opengl3"
    headless: bool = True

    @property
    def pictures(self) -> tuple[str, ...]:
        return tuple(kind for kind in PICTURES if getattr(self, kind))


OPTIONS = [field.name for field in dataclasses.fields(Settings)]
OBSERVATION_OPTIONS = (*PICTURES, "mesh_points", "low_dim", "shading")


def _low_dim(fields: Any) -> tuple[str, ...]:
    """From a list, from text with commas between the names, or from "all" or "none"."""
    if isinstance(fields, str):
        words = {"all": LOW_DIM_FIELDS, "none": ()}
        fields = words.get(fields, split_at_commas(fields))
    if not isinstance(fields, list | tuple):
        raise ValueError(f'low_dim must be "all", "none" or a list of fields; got {fields!r}.')
    for name in fields:
        check_choice("field of low_dim", name, LOW_DIM_FIELDS)
    return tuple(name for name in LOW_DIM_FIELDS if name in fields)


def read_settings(options: Mapping[str, Any]) -> Settings:
    given = {name: value for name, value in without_nones(options).items() if name in OPTIONS}
    for name, value in given.items():
        if name == "collision_checking":
            given[name] = switch_or(BY_ACTION, name, value)
        elif isinstance(getattr(Settings, name), bool):
            given[name] = check_bool(name, value)
    given["low_dim"] = _low_dim(given.get("low_dim", "all"))
    settings = Settings(**given)
    check_choice("action_mode", settings.action_mode, ACTION_MODES)
    check_choice("shading", settings.shading, _SHADINGS)
    if settings.collision_checking and settings.action_mode != PLANNING:
        raise ValueError(f'collision_checking needs action_mode="{PLANNING}".')
    return settings


def checked_variation(task: str, variation: Any, count: int) -> int | None:
    return None if variation is None else check_int(f"variation of {task}", variation, 0, count - 1)


def choose_variation(
    task: str, count: int, fixed: int | None, options: Mapping[str, Any] | None, random: np.random.Generator
) -> int:
    """It always draws, so that a seed gives one scene whether its variation was drawn or asked for."""
    asked = checked_variation(task, reset_options(options, "variation").get("variation"), count)
    drawn = int(random.integers(count))
    return next(variation for variation in (asked, fixed, drawn) if variation is not None)
