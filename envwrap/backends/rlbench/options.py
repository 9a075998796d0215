"""The options that `rlbench_*` and `tabletop_*` share, and their checks."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from envwrap.backends.checks import check_bool_or, check_reset_options, split_at_commas, without_nones
from envwrap.backends.rlbench.actions import ACTION_MODES, BY_ACTION, PLANNING, VELOCITY
from envwrap.core.checks import check_bool, check_choice, check_int

IMAGE_TYPES = ("rgb", "depth", "mask", "point_cloud")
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
class ArmOptions:
    """A task's options, with their defaults. docs/tasks/rlbench.md says what each one means."""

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
    keyframes: bool = True

    @property
    def image_types(self) -> tuple[str, ...]:
        """The images that the dict has for each camera."""
        return tuple(image_type for image_type in IMAGE_TYPES if getattr(self, image_type))


OPTION_NAMES = [field.name for field in dataclasses.fields(ArmOptions)]


def _parse_low_dim(fields: object) -> tuple[str, ...]:
    """Return field names in their usual order, from a list, text with commas, "all" or "none"."""
    if isinstance(fields, str):
        words = {"all": LOW_DIM_FIELDS, "none": ()}
        fields = words.get(fields, split_at_commas(fields))
    if not isinstance(fields, list | tuple):
        raise ValueError(f'low_dim must be "all", "none" or a list of fields; got {fields!r}.')
    for name in fields:
        check_choice("field of low_dim", name, LOW_DIM_FIELDS)
    return tuple(name for name in LOW_DIM_FIELDS if name in fields)


def parse_options(options: Mapping[str, Any]) -> ArmOptions:
    """Check the options that were given, and fill in the defaults. `Variations` checks `variation`."""
    given = {name: value for name, value in without_nones(options).items() if name in OPTION_NAMES}
    for name, value in given.items():
        if name == "collision_checking":
            given[name] = check_bool_or(BY_ACTION, name, value)
        elif isinstance(getattr(ArmOptions, name), bool):
            given[name] = check_bool(name, value)
    given["low_dim"] = _parse_low_dim(given.get("low_dim", "all"))
    parsed = ArmOptions(**given)
    check_choice("action_mode", parsed.action_mode, ACTION_MODES)
    check_choice("shading", parsed.shading, _SHADINGS)
    if parsed.collision_checking and parsed.action_mode != PLANNING:
        raise ValueError(f'collision_checking needs action_mode="{PLANNING}".')
    return parsed


class Variations:
    """A task's numbered variations. `fixed` is the option `variation`, or None to draw one at each reset."""

    def __init__(self, task: str, count: int, fixed: int | None) -> None:
        self._task, self._count = task, count
        self._fixed = self._check(fixed)

    def _check(self, value: object) -> int | None:
        return None if value is None else check_int(f"variation of {self._task}", value, 0, self._count - 1)

    def choose(self, options: Mapping[str, Any] | None, random: np.random.Generator) -> int:
        """Return an episode's variation: the one in the reset's options, the fixed one, or a random one.

        It always draws, so that a seed gives one scene whether its variation was drawn or asked for.
        """
        asked = self._check(check_reset_options(options, "variation").get("variation"))
        drawn = int(random.integers(self._count))
        return next(variation for variation in (asked, self._fixed, drawn) if variation is not None)
