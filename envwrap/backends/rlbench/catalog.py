"""RLBench's entries in the registry. Importing this loads no simulator."""

from collections.abc import Mapping
from typing import Any

from envwrap.backends.rlbench import installation
from envwrap.backends.rlbench.actions import LONGEST_DEMONSTRATION, PLANNING, POSITION
from envwrap.backends.rlbench.names import PERACT_ONLY, UPSTREAM
from envwrap.backends.rlbench.options import IMAGE_TYPES, OPTION_NAMES, ArmOptions, Variations, parse_options
from envwrap.core.simulator import Simulator
from envwrap.core.task import TaskSpec

_CUSTOM = "custom"


class ArmTaskSpec(TaskSpec):
    """What the entries of `rlbench_*` and `tabletop_*` share: RLBench's options and defaults."""

    obs_type = "dict"
    endless = True
    img_size = (128, 128)
    render_size = (256, 256)  # square, so that it shows as much as the observed images
    observation_options = (*IMAGE_TYPES, "mesh_points", "low_dim", "shading")
    changed_defaults = {"keyframes": (False, ArmOptions.keyframes)}  # noqa: RUF012
    planning_time_limit: int  # for ee_pose_planning, where a step is a whole motion

    def option_names(self) -> list[str]:
        return list(OPTION_NAMES)

    def defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"time_limit": self.planning_time_limit} if options.get("action_mode") == PLANNING else {}


class RLBenchTaskSpec(ArmTaskSpec):
    """An RLBench task's entry, made from RLBench's name for it."""

    time_limit = 1000
    planning_time_limit = 100
    needs_own_process = True
    demonstration_options = {"action_mode": POSITION}  # noqa: RUF012

    def __init__(self, task: str) -> None:
        self.name, self._task, self.listed = f"rlbench_{task}", task, task in UPSTREAM

    def option_names(self) -> list[str]:
        return [*super().option_names(), "task_class"] if self._task == _CUSTOM else super().option_names()

    def defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        limit = {"time_limit": LONGEST_DEMONSTRATION} if options.get("action_mode") == POSITION else {}
        return {"renderer": "native", **super().defaults(options), **limit}

    def check_renderer(self, options: dict[str, Any], renderer: str, obs_type: str | None) -> None:
        installation.require_native(renderer)
        if obs_type != "states" and (obs_type != "dict" or parse_options(options).image_types):
            installation.require_rlbench()
            installation.require_cameras()

    def _task_class(self, options: dict[str, Any]) -> type:
        """Return RLBench's class for this task, or the user's for `rlbench_custom`."""
        if self._task == _CUSTOM:
            return installation.custom_task_class(options.get("task_class"))
        return installation.task_class(self._task)

    def variation_count(self, options: dict[str, Any]) -> int:
        """Ask the task's class, which needs neither a simulator nor a robot to answer."""
        return int(self._task_class(options)(None, None).variation_count())

    def load(self, options: dict[str, Any]) -> Simulator:
        parsed = parse_options(options)
        variations = Variations(self.name, self.variation_count(options), parsed.variation)
        from envwrap.backends.rlbench.env import RLBench

        return RLBench(self.name, self._task_class(options), variations, parsed)


def tasks() -> list[TaskSpec]:
    return [RLBenchTaskSpec(task) for task in [*UPSTREAM, *PERACT_ONLY, _CUSTOM]]
