"""Choosing how to run a task of the suite."""

import inspect
from typing import Any

from envwrap.backends.dmc.batch_env import BatchEnv
from envwrap.backends.dmc.compiled_env import CompiledEnv
from envwrap.backends.dmc.control_env import ControlEnv, suite
from envwrap.backends.dmc.tasks.table import is_compiled
from envwrap.core.batch import Many

_SET_BY_ENVWRAP = ("time_limit", "random", "environment_kwargs")


def option_names(domain: str, task: str) -> list[str]:
    parameters = inspect.signature(getattr(suite, domain).SUITE[task]).parameters
    return ["visualize_reward", *(name for name in parameters if name not in _SET_BY_ENVWRAP)]


def can_batch(domain: str, task: str, options: dict[str, Any]) -> bool:
    # Painting the reward onto the model is dm_control's own code, run at each step.
    return is_compiled(domain, task) and not options.get("visualize_reward")


def load(domain: str, task: str, options: dict[str, Any]) -> ControlEnv:
    return (CompiledEnv if can_batch(domain, task, options) else ControlEnv)(domain, task, options)


def load_batch(domain: str, task: str, options: dict[str, Any], batch: Many, threads: int) -> BatchEnv:
    return BatchEnv(CompiledEnv(domain, task, options), batch, threads)
