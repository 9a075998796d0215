"""A vector env behind dm_env's interface."""

from typing import Any

import numpy as np
from dm_env import StepType

from envwrap.core.batch import Info
from envwrap.core.errors import ResetNeeded
from envwrap.vector.batches import put, take
from envwrap.vector.vector_env import VectorEnv
from envwrap.wrappers.dm_env_api import DmEnvApi, TimeStep
from envwrap.wrappers.validate import check_action


class DmVectorEnv(DmEnvApi):
    """Every field of a time step has a row for each env; the specs are those of one env.

    An array cannot hold None, so an env's first step has reward 0 and discount 1.
    """

    def __init__(self, envs: VectorEnv) -> None:
        super().__init__(envs, envs.single_observation_space, envs.single_action_space)
        self.num_envs = envs.num_envs

    def reset(self, *, seed: Any = None) -> TimeStep:
        observations, info = self.env.reset(seed=seed)
        kinds = np.full(self.num_envs, StepType.FIRST)
        step = TimeStep(kinds, np.zeros(self.num_envs), np.ones(self.num_envs), observations)
        return step._carrying(self._no_action(), info)

    def step(self, actions: Any) -> TimeStep:
        first = self.env._ended.copy()
        try:
            observations, rewards, terminated, truncated, info = self.env.step(actions)
        except ResetNeeded:
            return self.reset()
        kinds = np.select([first, terminated | truncated], [StepType.FIRST, StepType.LAST], StepType.MID)
        space = self.env.single_action_space
        taken = check_action(space, actions, (self.num_envs,))
        put(space, taken, first, take(space, self._no_action(), first))
        return TimeStep(kinds, rewards, _discounts(terminated, info), observations)._carrying(taken, info)


def _discounts(terminated: Any, info: Info) -> Any:
    return np.where(info.get("_discount", False), info.get("discount", 1.0), 1.0 - terminated)
