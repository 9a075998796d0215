"""Ending episodes after a number of steps."""

from typing import Any

import numpy as np

from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_int
from envwrap.core.errors import ResetNeeded
from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.base import Wrapper


class TimeLimit(Wrapper):
    """Truncates an episode after a number of steps, even if it also terminates on that step.

    Args:
        env: The env to wrap.
        limit: The most steps in an episode.

    Raises:
        ValueError: `limit` is not a positive integer.
    """

    supports_batch = True

    def __init__(self, env: Env, limit: int) -> None:
        super().__init__(env)
        self.limit = check_int("time_limit", limit)
        self._repeats_actions = getattr(env, "_repeats_actions", False)
        self._backend: Any = env.unwrapped
        if isinstance(env, Simulator):
            env.lift_step_limit()
        self._elapsed = np.full(self.env_batch.shape, self.limit)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._elapsed[self.env_batch.env_ids] = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        return self._step_many(action, 1)

    def _step_many(self, action: Any, count: Any) -> Step:
        """Take `count` steps with one action, or as many as the limit leaves.

        It lets `ActionRepeat` reach a backend that repeats actions in compiled code.
        """
        batch = self.env_batch
        elapsed = self._elapsed[batch.env_ids] + count
        late = elapsed >= self.limit
        if batch._any(late):
            count = count - np.maximum(elapsed - self.limit, 0)
            if batch._any(count <= 0):
                raise ResetNeeded("There is no episode in progress: call reset() before step().")
        env: Any = self.env
        result = env._step_many(action, count) if self._repeats_actions else env.step(action)
        if self._repeats_actions and (left_out := self._backend._steps_left_out) is not None:
            elapsed = self._elapsed[batch.env_ids] + count - left_out
            late = elapsed >= self.limit
        self._elapsed[batch.env_ids] = elapsed
        observation, reward, terminated, truncated, info = result
        return observation, reward, terminated, truncated | batch._as_flags(late), info

    def state_dict(self) -> dict[str, Any]:
        return {"elapsed": int(self._elapsed[self.env_batch.env_ids])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._elapsed[self.env_batch.env_ids] = state["elapsed"]
