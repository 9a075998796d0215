"""What the registry knows of the tasks of both families."""

import abc
from collections.abc import Mapping
from typing import Any

from envwrap.backends.rlbench.actions import PLANNING
from envwrap.backends.rlbench.settings import OBSERVATION_OPTIONS, OPTIONS
from envwrap.core.task import TaskSpec


class ArmTask(TaskSpec, abc.ABC):
    obs_type = "dict"
    endless = True
    img_size = (128, 128)
    render_size = (256, 256)  # square, to show all that the observed pictures do
    observation_options = OBSERVATION_OPTIONS
    planning_time_limit = 25  # there a step is a whole motion

    def option_names(self) -> list[str]:
        return list(OPTIONS)

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"time_limit": self.planning_time_limit} if given.get("action_mode") == PLANNING else {}
