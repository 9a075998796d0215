"""What the registry entries of `rlbench_*` and `tabletop_*` have in common."""

from collections.abc import Mapping
from typing import Any

from envwrap.backends.rlbench.actions import PLANNING
from envwrap.backends.rlbench.options import OBSERVATION_OPTIONS, OPTION_NAMES
from envwrap.core.task import TaskSpec


class ArmTaskSpec(TaskSpec):
    """A registry entry with RLBench's options and defaults."""

    obs_type = "dict"
    endless = True
    img_size = (128, 128)
    render_size = (256, 256)  # square, so that it shows as much as the observed images
    observation_options = OBSERVATION_OPTIONS
    planning_time_limit: int  # for ee_pose_planning, where a step is a whole motion

    def option_names(self) -> list[str]:
        return list(OPTION_NAMES)

    def defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"time_limit": self.planning_time_limit} if options.get("action_mode") == PLANNING else {}
