"""The registry's entries for the kitchen. Only loading one imports a simulator."""

import functools
from collections.abc import Callable
from typing import Any

from envwrap.backends.checks import without_nones
from envwrap.backends.kitchen.goals import GOALS
from envwrap.core.simulator import Simulator
from envwrap.core.task import TaskSpec

_OPTIONS = ["reward", "mode", "noise"]


class KitchenTaskSpec(TaskSpec):
    """The task of one goal, or `kitchen_multi`, which takes a list of goals."""

    obs_type = "states"
    time_limit = 280
    endless = True
    new_to_threads = True

    def __init__(self, goal: str) -> None:
        self.name, self._goal = f"kitchen_{goal}", goal

    def option_names(self) -> list[str]:
        return _OPTIONS if self._goal in GOALS else ["goals", *_OPTIONS]

    def load(self, options: dict[str, Any]) -> Any:
        from envwrap.backends.kitchen.env import Kitchen

        goals: dict[str, Any] = {"goals": [self._goal]} if self._goal in GOALS else {}
        return Kitchen(**goals, **without_nones(options))

    def batch_loader(self, options: dict[str, Any]) -> Callable[..., Simulator]:
        from envwrap.backends.kitchen.batched_env import BatchedKitchen

        return functools.partial(BatchedKitchen, functools.partial(self.load, options))


def tasks() -> list[TaskSpec]:
    return [KitchenTaskSpec(goal) for goal in [*GOALS, "multi"]]
