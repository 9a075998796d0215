"""RLBench's entries in the registry. Reading this imports no simulator."""

import importlib
from collections.abc import Mapping
from typing import Any

from envwrap.backends.rlbench import installation
from envwrap.backends.rlbench.actions import POSITION
from envwrap.backends.rlbench.family import ArmTask
from envwrap.backends.rlbench.names import PERACT_ONLY, UPSTREAM
from envwrap.backends.rlbench.settings import checked_variation, read_settings
from envwrap.core.task import TaskSpec

LONGEST_DEMONSTRATION = 4000
_CUSTOM = "custom"


class RLBenchTask(ArmTask):
    time_limit = 1000
    planning_time_limit = 100
    needs_own_process = True
    demonstration_options = {"action_mode": POSITION}  # noqa: RUF012

    def __init__(self, task: str) -> None:
        self.name, self._task, self.listed = f"rlbench_{task}", task, task in UPSTREAM

    def option_names(self) -> list[str]:
        return super().option_names() + ["task_class"] * (self._task == _CUSTOM)

    def defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        limit = {"time_limit": LONGEST_DEMONSTRATION} if given.get("action_mode") == POSITION else {}
        return {"renderer": "native", **super().defaults(given), **limit}

    def check_renderer(self, options: dict[str, Any], renderer: str, obs_type: str | None) -> None:
        installation.require_native(renderer)
        if obs_type != "states" and (obs_type != "dict" or read_settings(options).pictures):
            installation.require_rlbench()
            installation.require_cameras()

    def _task_class(self, options: dict[str, Any]) -> Any:
        if self._task == _CUSTOM:
            return installation.users_task_class(options.get("task_class"))
        return installation.task_class(self._task)

    def variation_count(self, options: dict[str, Any]) -> int:
        """A task needs neither a simulator nor a robot to say this."""
        return int(self._task_class(options)(None, None).variation_count())

    def load(self, options: dict[str, Any]) -> Any:
        settings, count = read_settings(options), self.variation_count(options)
        checked_variation(self.name, settings.variation, count)
        adapter = importlib.import_module("envwrap.backends.rlbench.env")
        return adapter.RLBench(self.name, self._task_class(options), count, settings)


def tasks() -> list[TaskSpec]:
    return [RLBenchTask(task) for task in [*UPSTREAM, *PERACT_ONLY, _CUSTOM]]
