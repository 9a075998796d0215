"""Policies by name. Each is called as `policy(observation, info)`."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.api import expert
from envwrap.core.batch import Info
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, map_leaves

Policy = Callable[[Any, Info], Any]


def _zero(space: Space) -> Any:
    """Or the nearest that the space allows."""
    if isinstance(space, spaces.Box):
        return np.zeros(space.shape, space.dtype).clip(space.low, space.high)
    return getattr(space, "start", np.zeros(space.shape or (), space.dtype))


def find_policy(name: str) -> Callable[[Env], Policy]:
    """What gives an env its policy: "random", "zero", "expert" or "module:function"."""
    if name == "random":
        return lambda env: lambda observation, info: env.action_space.sample()
    if name == "zero":
        return lambda env: lambda observation, info: map_leaves(_zero, env.action_space)
    if name == "expert":
        return expert
    if ":" not in name:
        raise ValueError(f"A policy is random, zero, expert or module:function; got {name!r}.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        policy: Policy = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load the policy {name}: {error}") from error
    if not callable(policy):
        raise ValueError(f"The policy {name} is not callable.")
    return lambda env: policy
