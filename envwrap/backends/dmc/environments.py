"""dm_control's own environment for a task of the suite, or for one of the extras."""

import inspect
import math
from typing import Any

from envwrap.backends.checks import without_nones
from envwrap.backends.dmc.catalog import COMPOSER, SUITE
from envwrap.backends.dmc.extras import bodies, jaco
from envwrap.backends.mujoco.imports import dm_control_module, without_deprecation_notices
from envwrap.core.checks import check_bool

_SET_BY_ENVWRAP = ("time_limit", "random", "environment_kwargs")


def option_names(domain: str, task: str) -> list[str]:
    if domain == "jaco" or domain in COMPOSER:
        return []
    stock = task in SUITE.get(domain, ())
    own = inspect.signature(dm_control_module(f"suite.{domain}").SUITE[task]).parameters if stock else ()
    return ["visualize_reward", *(name for name in own if name not in _SET_BY_ENVWRAP)]


def load_environment(domain: str, task: str, options: dict[str, Any], random: Any) -> Any:
    arguments = {**without_nones(options), "random": random, "time_limit": math.inf}
    visualize_reward = check_bool("visualize_reward", arguments.pop("visualize_reward", False))
    with without_deprecation_notices():
        if task in SUITE.get(domain, ()):
            loaded = dm_control_module("suite").load(domain, task, arguments)
        else:
            loaded = jaco.load(task, random) if domain == "jaco" else bodies.load(domain, task, random)
    loaded.task.visualize_reward = visualize_reward
    return loaded
