"""Policies by name. Each is called as `policy(observation, info)`."""

import functools
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.api import expert
from envwrap.core.batch import Info
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space
from envwrap.core.tree import map_leaves

Policy = Callable[[Any, Info], Any]
BUILT_IN = ("random", "zero", "expert")


class PolicyError(RuntimeError):
    """The user's policy raised. The message has the traceback, which a worker could not send otherwise."""


def zero_action(space: Space) -> Any:
    """Or the nearest that the space allows."""

    def zero(leaf: Space) -> Any:
        if isinstance(leaf, spaces.Box):
            return np.zeros(leaf.shape, leaf.dtype).clip(leaf.low, leaf.high)
        return getattr(leaf, "start", np.zeros(leaf.shape or (), leaf.dtype))

    return map_leaves(zero, space)


def policy_name(policy: str | Policy) -> str:
    if callable(policy):
        named = policy.func if isinstance(policy, functools.partial) else policy
        named = named if hasattr(named, "__qualname__") else type(named)
        return f"{named.__module__}:{named.__qualname__}"
    if not isinstance(policy, str) or (policy not in BUILT_IN and ":" not in policy):
        raise ValueError(f"A policy is random, zero, expert, module:function or a callable; got {policy!r}.")
    return policy


def users_policy(policy: str | Policy) -> Policy:
    if callable(policy):
        return policy
    name = policy_name(policy)
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found: Policy = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load the policy {name}: {error}") from error
    except Exception as error:
        raise _blamed(error) from error
    if not callable(found):
        raise ValueError(f"The policy {name} is not callable.")
    return found


def _blamed(error: Exception) -> PolicyError:
    return PolicyError(f"The policy failed.\n{''.join(traceback.format_exception(error)).rstrip()}")


def consult(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the user's code, whose errors must not pass for the simulator's."""
    try:
        return function(*arguments)
    except Exception as error:
        raise _blamed(error) from error


def find_policy(policy: str | Policy) -> Callable[[Env], Policy]:
    """What gives an env its policy, at the start of each episode."""
    if policy == "random":
        return lambda env: lambda observation, info: env.action_space.sample()
    if policy == "zero":
        return lambda env: lambda observation, info: zero_action(env.action_space)
    if policy == "expert":
        return expert
    own = users_policy(policy)

    def begin(env: Env) -> Policy:
        if hasattr(own, "reset"):
            consult(own.reset)
        return functools.partial(consult, own)

    return begin
