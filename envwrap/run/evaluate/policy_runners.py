"""Asking a policy for the actions of a vector env's running episodes."""

import copy
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from envwrap.core.batch import Info
from envwrap.core.seeds import policy_seed
from envwrap.run.policies import BUILT_IN, Policy, consult, find_policy, users_policy
from envwrap.vector.batches import empty_rows, join_infos, put, take
from envwrap.vector.vector_env import VectorEnv, ask_expert, hire_expert
from envwrap.wrappers.validate import check_action


class Driver:
    """Calls the policy for one env at a time. One that has `reset` has a memory, so each env gets a copy."""

    def __init__(self, envs: VectorEnv, policy: Any) -> None:
        self._envs, self._policy = envs, policy
        self._copies: dict[int, Any] = {}

    def begin(self, seeds: Mapping[int, int]) -> None:
        for row in seeds if hasattr(self._policy, "reset") else ():
            if row not in self._copies:
                self._copies[row] = copy.deepcopy(self._policy) if self._copies else self._policy
            consult(self._copies[row].reset)

    def _actions(self, rows: list[int], observations: Any, infos: Mapping[int, Info]) -> Any:
        space = self._envs.single_observation_space
        return [
            consult(self._copies.get(row, self._policy), take(space, observations, row), infos[row])
            for row in rows
        ]

    def actions(self, rows: list[int], observations: Any, infos: Mapping[int, Info]) -> Any:
        """`observations` has every env's, and the result has a row for each of `rows`."""
        space = self._envs.single_action_space
        joined = empty_rows(space, len(rows))
        for place, action in enumerate(self._actions(rows, observations, infos)):
            put(space, joined, place, check_action(space, action))
        return joined


class _Batched(Driver):
    """An env that has no episode left keeps its row, and its action is ignored."""

    def begin(self, seeds: Mapping[int, int]) -> None:
        if hasattr(self._policy, "reset"):
            consult(self._policy.reset, np.isin(np.arange(self._envs.num_envs), list(seeds)))

    def actions(self, rows: list[int], observations: Any, infos: Mapping[int, Info]) -> Any:
        envs, count = self._envs, self._envs.num_envs
        own = take(envs.single_observation_space, observations, slice(None))
        actions = consult(self._policy, own, join_infos(infos, count))
        return take(envs.single_action_space, check_action(envs.single_action_space, actions, (count,)), rows)


class _Blind(Driver):
    """Random or zero actions. Each episode has its own generator, so its neighbours are no matter."""

    def begin(self, seeds: Mapping[int, int]) -> None:
        for row, seed in seeds.items():
            holder: Any = SimpleNamespace(action_space=copy.deepcopy(self._envs.single_action_space))
            holder.action_space.seed(policy_seed(seed))
            self._copies[row] = find_policy(self._policy)(holder)


class _Expert(Driver):
    def begin(self, seeds: Mapping[int, int]) -> None:
        self._envs._apply(hire_expert, dict.fromkeys(seeds).items())

    def _actions(self, rows: list[int], observations: Any, infos: Mapping[int, Info]) -> Any:
        return self._envs._apply(ask_expert, dict.fromkeys(rows).items())


def driver_for(envs: VectorEnv, policy: str | Policy, batched: bool) -> Driver:
    if policy in BUILT_IN:
        return (_Expert if policy == "expert" else _Blind)(envs, policy)
    return (_Batched if batched else Driver)(envs, users_policy(policy))
