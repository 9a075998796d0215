"""Builds dm_control's own environment for a task of the suite, or for an extra task."""

import inspect
import math
from typing import Any

from numpy.random import RandomState

from envwrap.backends.checks import without_nones
from envwrap.backends.dm_control_internals import Environment
from envwrap.backends.dmc.extras import jaco, locomotion
from envwrap.backends.dmc.names import COMPOSER, SUITE
from envwrap.backends.dmc.tdmpc2 import loading as tdmpc2
from envwrap.backends.dmc.tdmpc2.names import PREFIX
from envwrap.backends.mujoco.imports import dm_control_module, without_harmless_notices
from envwrap.core.checks import check_bool, check_int

_SET_BY_ENVWRAP = ("time_limit", "random", "environment_kwargs")


def option_names(domain: str, task: str) -> list[str]:
    """Return the names of a task's own options."""
    if domain == "jaco" or domain in COMPOSER:
        return []
    if task not in SUITE.get(domain, ()):
        return ["visualize_reward"]
    own = inspect.signature(dm_control_module(f"suite.{domain}").SUITE[task]).parameters
    return ["visualize_reward", *(name for name in own if name not in _SET_BY_ENVWRAP)]


def load_environment(domain: str, task: str, options: dict[str, Any], random: RandomState) -> Environment:
    """Return a task's `control.Environment`, with no time limit."""
    arguments = {**without_nones(options), "random": random, "time_limit": math.inf}
    visualize_reward = check_bool("visualize_reward", arguments.pop("visualize_reward", False))
    if "num_poles" in arguments:
        check_int("num_poles", arguments["num_poles"])
    with without_harmless_notices():
        if task in SUITE.get(domain, ()):
            loaded = dm_control_module("suite").load(domain, task, arguments)
        elif task.startswith(PREFIX):
            loaded = tdmpc2.load(domain, task.removeprefix(PREFIX), random)
        else:
            loaded = jaco.load(task, random) if domain == "jaco" else locomotion.load(domain, task, random)
    loaded.task.visualize_reward = visualize_reward
    return loaded
