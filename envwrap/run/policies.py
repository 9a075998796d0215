"""Loading policies, and running them in one env or in a vector env.

A policy is given as a callable `policy(observation, info)`, as "module:function", or by a built-in name.
"""

import contextlib
import copy
import functools
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import ALL, Info
from envwrap.core.seeds import policy_seed
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space
from envwrap.core.tree import map_leaves
from envwrap.vector.batches import join_infos, stack_rows, take
from envwrap.vector.vector_env import VectorEnv, runner_of
from envwrap.wrappers.experts import StackExpert
from envwrap.wrappers.validate import check_action

Policy: TypeAlias = Callable[[Any, Info], Any]
BUILT_IN_POLICIES = ("random", "zero", "expert")


class PolicyError(RuntimeError):
    """The user's policy raised an exception. The message holds its traceback.

    It has a type of its own so that a `PhysicsError` from a policy, such as one that plans in a copy of the
    env, does not count as a failed attempt.
    """


def _policy_error(cause: Exception) -> PolicyError:
    return PolicyError(f"The policy failed.\n{''.join(traceback.format_exception(cause)).rstrip()}")


def _call_policy(function: Callable[..., Any], *arguments: object) -> Any:
    """Call the user's policy or its `reset`, and turn any exception into a `PolicyError`."""
    try:
        return function(*arguments)
    except Exception as error:
        raise _policy_error(error) from error


def policy_name(policy: str | Policy) -> str:
    """Return the name under which a collection notes its policy. Raise ValueError if it is not a policy."""
    if callable(policy):
        named = policy.func if isinstance(policy, functools.partial) else policy
        named = named if hasattr(named, "__qualname__") else type(named)
        return f"{named.__module__}:{named.__qualname__}"
    if not isinstance(policy, str) or (policy not in BUILT_IN_POLICIES and ":" not in policy):
        raise ValueError(f"A policy is random, zero, expert, module:function or a callable; got {policy!r}.")
    return policy


@contextlib.contextmanager
def load_policy(policy: str | Policy) -> Iterator[str | Policy]:
    """Import a policy given as "module:function", for a `with` block. Any other policy stays as it is.

    The working folder is on `sys.path` during the block, so that the module, what it imports later, and
    workers that start meanwhile all find it.
    """
    if callable(policy) or policy_name(policy) in BUILT_IN_POLICIES:
        yield policy
        return
    with contextlib.ExitStack() as restoring:
        if os.getcwd() not in sys.path:
            sys.path.insert(0, os.getcwd())
            restoring.callback(sys.path.remove, os.getcwd())
        try:
            found = pkgutil.resolve_name(policy)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"Cannot load the policy {policy}: {error}") from error
        except Exception as error:
            raise _policy_error(error) from error
        if not callable(found):
            raise ValueError(f"The policy {policy} is not callable.")
        yield found


def _zero_action(leaf: Space) -> Any:
    """Return zero, or the action nearest to it in a space that is not nested."""
    if isinstance(leaf, spaces.Box):
        return np.zeros(leaf.shape, leaf.dtype).clip(leaf.low, leaf.high)
    return getattr(leaf, "start", np.zeros(leaf.shape or (), leaf.dtype))


def start_policy(policy: str | Policy, env: Env) -> Policy:
    """Return the function that acts in a new episode of `env`. `policy` is from `load_policy`."""
    return StackExpert(env) if policy == "expert" else _start_in_space(policy, env.action_space)


def _start_in_space(policy: str | Policy, action_space: Space) -> Policy:
    """Do `start_policy`'s work for any policy but the expert. Those need only the action space."""
    if callable(policy):
        if hasattr(policy, "reset"):
            _call_policy(policy.reset)
        return functools.partial(_call_policy, policy)
    if policy == "random":
        return lambda observation, info: action_space.sample()
    return lambda observation, info: map_leaves(_zero_action, action_space)


class VectorPolicy:
    """A policy from `load_policy`, acting in the episodes of a vector env.

    It is called for one env at a time. If it has `reset`, it has a memory, so each env gets its own copy.
    """

    def __init__(self, policy: str | Policy, envs: VectorEnv) -> None:
        self._policy, self._envs, self._space = policy, envs, envs.single_action_space
        self._copies: dict[int, str | Policy] = {}
        self._started: dict[int, Policy] = {}

    def start(self, seeds: Mapping[int, int]) -> None:
        """Get ready for new episodes, whose seeds are given by env id."""
        if self._policy == "expert":
            runner_of(self._envs).add_helpers(StackExpert, seeds)
            return
        for env_id, seed in seeds.items():
            if env_id not in self._copies:
                needs_copy = self._copies and hasattr(self._policy, "reset")
                self._copies[env_id] = copy.deepcopy(self._policy) if needs_copy else self._policy
            space = copy.deepcopy(self._space)  # so that random actions do not depend on the other envs
            space.seed(policy_seed(seed))
            self._started[env_id] = _start_in_space(self._copies[env_id], space)

    def actions(self, env_ids: list[int], observations: Any, infos: Mapping[int, Info]) -> Any:
        """Return a row of actions for each of `env_ids`. `observations` has a row for every env."""
        if self._policy == "expert":
            actions = runner_of(self._envs).call_helpers(StackExpert, env_ids)
        else:
            space = self._envs.single_observation_space
            actions = [self._started[i](take(space, observations, i), infos[i]) for i in env_ids]
        return stack_rows(self._space, [check_action(self._space, action) for action in actions])


class BatchedVectorPolicy(VectorPolicy):
    """A user's policy that takes all envs at once. An env with no episode keeps its row, which is ignored."""

    _policy: Policy

    def start(self, seeds: Mapping[int, int]) -> None:
        if hasattr(self._policy, "reset"):
            _call_policy(self._policy.reset, np.isin(np.arange(self._envs.num_envs), list(seeds)))

    def actions(self, env_ids: list[int], observations: Any, infos: Mapping[int, Info]) -> Any:
        count, copied = self._envs.num_envs, take(self._envs.single_observation_space, observations, ALL)
        actions = _call_policy(self._policy, copied, join_infos(infos, count))
        return take(self._space, check_action(self._space, actions, (count,)), env_ids)
