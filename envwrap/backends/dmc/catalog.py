"""The registry's entries for the tasks that run on dm_control. Only loading one imports a simulator."""

import functools
from collections.abc import Callable
from typing import Any

from envwrap.backends.dmc.extras.rewards import BRICK_POSITIONS, REWARDS
from envwrap.backends.dmc.names import COMPOSER, SUITE, is_compiled, was_compiled_in_0_1
from envwrap.backends.dmc.tdmpc2 import names as tdmpc2
from envwrap.core.simulator import Simulator
from envwrap.core.task import TaskSpec

_SHORT_NAMES = {"ball_in_cup": "cup", "point_mass": "point"}
_TIME_LIMITS = {"lqr": None, "jaco": 250, "manipulation": 250, "rodent": 1500}


class DmcTaskSpec(TaskSpec):
    """One task. It runs in Composer, in compiled code, or in the suite's own Python code."""

    obs_type = "states"
    normalize_actions = True
    endless = True

    def __init__(self, domain: str, task: str) -> None:
        prefix = tdmpc2.PREFIX if task.startswith(tdmpc2.PREFIX) else "dmc_"
        self.name = f"{prefix}{domain}_{task.removeprefix(tdmpc2.PREFIX)}"
        self.time_limit = 1000 if task == "escape_bowl" else _TIME_LIMITS.get(domain, 1000)
        self.new_to_threads = prefix == "dmc_" and not was_compiled_in_0_1(domain, task)
        self._domain, self._task = domain, task

    def option_names(self) -> list[str]:
        from envwrap.backends.dmc.suite_loading import option_names

        return option_names(self._domain, self._task)

    def load(self, options: dict[str, Any]) -> Simulator:
        """Return the backend that suits the task: Composer's, the compiled one, or the suite's."""
        from envwrap.backends.dmc.compiled_env import CompiledSuiteEnv
        from envwrap.backends.dmc.composer_env import ComposerEnv
        from envwrap.backends.dmc.suite_env import SuiteEnv

        if self._domain in COMPOSER:
            return ComposerEnv(self._domain, self._task, options)
        kind = CompiledSuiteEnv if self._is_compiled(options) else SuiteEnv
        return kind(self._domain, self._task, options)

    def batch_loader(self, options: dict[str, Any]) -> Callable[..., Simulator] | None:
        """Return what builds a batch that runs on threads, or None if the task is not compiled."""
        from envwrap.backends.dmc.batched_env import BatchedSuiteEnv

        arguments = self._domain, self._task, options
        return functools.partial(BatchedSuiteEnv, arguments) if self._is_compiled(options) else None

    def _is_compiled(self, options: dict[str, Any]) -> bool:
        # `visualize_reward` needs dm_control's own code at each step.
        return is_compiled(self._domain, self._task) and not options.get("visualize_reward")


def tasks() -> list[TaskSpec]:
    domains = [*SUITE.items(), *REWARDS.items(), ("jaco", BRICK_POSITIONS), *COMPOSER.items()]
    domains += [(domain, [tdmpc2.PREFIX + task for task in names]) for domain, names in tdmpc2.TASKS.items()]
    return [DmcTaskSpec(domain, task) for domain, names in domains for task in names]


def aliases() -> dict[str, str]:
    """Return the full name for each short one, such as `dmc_cup_catch`."""
    return {
        f"dmc_{short}_{task}": f"dmc_{domain}_{task}"
        for domain, short in _SHORT_NAMES.items()
        for task in SUITE[domain]
    } | {"tdmpc2_cup_spin": "tdmpc2_ball_in_cup_spin"}
