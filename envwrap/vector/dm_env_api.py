"""A vector env behind dm_env's interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dm_env import StepType

from envwrap.core.errors import ResetNeeded
from envwrap.vector.batches import put, take
from envwrap.vector.vector_env import VectorEnv, awaiting_reset
from envwrap.wrappers.dm_env_api import DmEnvApi, TimeStep
from envwrap.wrappers.validate import check_action


class DmVectorEnv(DmEnvApi):
    """A vector env in dm_env's API, as `make_vec(api="dm_env")` returns it.

    Every field of a time step has a row for each env, and the specs are those of one env. An array cannot
    hold None, so an env's first step has reward 0 and discount 1.

    Attributes:
        env: The same envs in Gymnasium's API.
        num_envs: The number of envs.
    """

    def __init__(self, envs: VectorEnv) -> None:
        super().__init__(envs, envs.single_observation_space, envs.single_action_space)
        self.num_envs = envs.num_envs

    def reset(self, *, seed: int | Sequence[int | None] | None = None) -> TimeStep:
        """Start a new episode in every env.

        Args:
            seed: Env i gets `seed + i`. A list gives each env its own.

        Returns:
            The first time step of each env.
        """
        observations, info = self.env.reset(seed=seed)
        step_types = np.full(self.num_envs, StepType.FIRST)
        step = TimeStep(step_types, np.zeros(self.num_envs), np.ones(self.num_envs), observations)
        return step._carrying(self._no_action(), info)

    def step(self, actions: Any) -> TimeStep:
        """Step every env. One whose last step ended its episode is reset instead.

        Args:
            actions: A row for each env.

        Returns:
            The next time step. Before any reset, or after a failure, it is the first of new episodes.

        Raises:
            ValueError: If an action does not fit the action spec.
        """
        first = awaiting_reset(self.env)
        try:
            observations, rewards, terminated, truncated, info = self.env.step(actions)
        except ResetNeeded:
            return self.reset()
        step_types = np.select([first, terminated | truncated], [StepType.FIRST, StepType.LAST], StepType.MID)
        space = self.env.single_action_space
        taken = check_action(space, actions, (self.num_envs,))
        put(space, taken, first, take(space, self._no_action(), first))
        discounts = np.where(info.get("_discount", False), info.get("discount", 1.0), 1.0 - terminated)
        return TimeStep(step_types, rewards, discounts, observations)._carrying(taken, info)
