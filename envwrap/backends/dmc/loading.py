"""Choosing how to run one of dm_control's tasks."""

from typing import Any

from envwrap.backends.dmc.batch_env import BatchEnv
from envwrap.backends.dmc.catalog import COMPOSER
from envwrap.backends.dmc.compiled_env import CompiledEnv
from envwrap.backends.dmc.composer_env import ComposerEnv
from envwrap.backends.dmc.control_env import ControlEnv
from envwrap.backends.dmc.environments import option_names
from envwrap.backends.dmc.tasks.table import is_compiled
from envwrap.core.batch import VectorBatch

__all__ = ["can_batch", "load", "load_batch", "option_names"]


def can_batch(domain: str, task: str, options: dict[str, Any]) -> bool:
    # Painting the reward onto the model is dm_control's own code, run at each step.
    return is_compiled(domain, task) and not options.get("visualize_reward")


def load(domain: str, task: str, options: dict[str, Any]) -> ControlEnv | ComposerEnv:
    if domain in COMPOSER:
        return ComposerEnv(domain, task, options)
    return (CompiledEnv if can_batch(domain, task, options) else ControlEnv)(domain, task, options)


def load_batch(domain: str, task: str, options: dict[str, Any], batch: VectorBatch, threads: int) -> BatchEnv:
    return BatchEnv(CompiledEnv(domain, task, options), batch, threads)
