"""The kitchen's entries in the registry. Reading this imports no simulator."""

import importlib
from typing import Any

from envwrap.backends.checks import without_nones
from envwrap.backends.kitchen.goals import GOALS
from envwrap.core.task import TaskSpec

_OPTIONS = ["reward", "mode", "noise"]


class KitchenTask(TaskSpec):
    obs_type = "states"
    time_limit = 280
    endless = True

    def __init__(self, goal: str) -> None:
        self.name, self._goal = f"kitchen_{goal}", goal

    def option_names(self) -> list[str]:
        return _OPTIONS if self._goal in GOALS else ["goals", *_OPTIONS]

    def load(self, options: dict[str, Any]) -> Any:
        goals = {"goals": [self._goal]} if self._goal in GOALS else {}
        return importlib.import_module("envwrap.backends.kitchen.env").Kitchen(
            **goals, **without_nones(options)
        )


def tasks() -> list[TaskSpec]:
    return [KitchenTask(goal) for goal in [*GOALS, "multi"]]
