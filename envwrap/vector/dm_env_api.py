"""A vector env behind dm_env's interface."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from dm_env import StepType
from gymnasium.error import NoAsyncCallError
from numpy.typing import NDArray

from envwrap.core.batch import Step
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
        task_indices: For each env, the index of its task in the list of names.
    """

    def __init__(self, envs: VectorEnv) -> None:
        super().__init__(envs, envs.single_observation_space, envs.single_action_space)
        self.num_envs, self.task_indices = envs.num_envs, envs.task_indices
        self._finish: Callable[[], TimeStep] | None = None  # gives the result of `step_async`

    @property
    def observation_masks(self) -> Any:
        """Bools in the shape of a batch of observations: True for an env's own values, False for padding."""
        return self.env.observation_masks

    @property
    def action_masks(self) -> Any:
        """Bools in the shape of a batch of actions: True for the values that an env uses."""
        return self.env.action_masks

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
            result = self.env.step(actions)
        except ResetNeeded:
            return self.reset()
        return self._time_step(result, first, self._checked(actions))

    def step_async(self, actions: Any) -> None:
        """Start a step, which goes on while the caller works. `step_wait` gives its result.

        Args:
            actions: A row for each env.

        Raises:
            ValueError: If an action does not fit the action spec.
        """
        first = awaiting_reset(self.env)
        try:
            self.env.step_async(actions)
        except ResetNeeded:
            self._finish = self.reset
        else:
            taken = self._checked(actions)
            self._finish = lambda: self._time_step(self.env.step_wait(), first, taken)

    def step_wait(self) -> TimeStep:
        """Wait for the step that `step_async` started.

        Returns:
            What `step` would have returned.

        Raises:
            gymnasium.error.NoAsyncCallError: If no step has been started.
        """
        finish, self._finish = self._finish, None
        if finish is None:
            raise NoAsyncCallError("Call step_async() before step_wait().", "step")
        return finish()

    def render(self, indices: int | Iterable[int] | None = None) -> Any:
        """Render some envs, or all.

        Args:
            indices: The index of each env to render. None means all.

        Returns:
            An image for each index, in that order.
        """
        return self.env.render(indices)

    def _checked(self, actions: Any) -> Any:
        return check_action(self.env.single_action_space, actions, (self.num_envs,))

    def _time_step(self, result: Step, first: NDArray[np.bool_], taken: Any) -> TimeStep:
        """Return a step's result as a time step. `first` marks the envs that were reset instead."""
        observations, rewards, terminated, truncated, info = result
        step_types = np.select([first, terminated | truncated], [StepType.FIRST, StepType.LAST], StepType.MID)
        space = self.env.single_action_space
        put(space, taken, first, take(space, self._no_action(), first))
        discounts = np.where(info.get("_discount", False), info.get("discount", 1.0), 1.0 - terminated)
        return TimeStep(step_types, rewards, discounts, observations)._carrying(taken, info)
