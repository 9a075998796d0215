"""Ending episodes after a number of steps."""

from typing import Any

import numpy as np

from envwrap.core.batch import Info, Step
from envwrap.core.errors import ResetNeeded, whole_number
from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.base import Wrapper


class TimeLimit(Wrapper):
    """Truncates an episode at its `limit`th step, even one that terminates there too."""

    def __init__(self, env: Env, limit: int) -> None:
        super().__init__(env)
        self.limit = whole_number("time_limit", limit)
        self._repeats_actions = getattr(env, "_repeats_actions", False)
        if isinstance(env, Simulator):
            env.lift_step_limit()
        self._elapsed = np.full(self._batch.shape, self.limit)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._elapsed[self._batch.rows] = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        return self._step_many(action, 1)

    def _step_many(self, action: Any, count: Any) -> Step:
        batch = self._batch
        elapsed = self._elapsed[batch.rows] + count
        late = elapsed >= self.limit
        if batch.any(late):
            count = count - np.maximum(elapsed - self.limit, 0)
            if batch.any(count <= 0):
                raise ResetNeeded("There is no episode in progress: call reset() before step().")
        env: Any = self.env
        result = env._step_many(action, count) if self._repeats_actions else env.step(action)
        self._elapsed[batch.rows] = elapsed
        observation, reward, terminated, truncated, info = result
        return observation, reward, terminated, truncated | batch.flags(late), info

    def state_dict(self) -> dict[str, Any]:
        return {"elapsed": int(self._elapsed[self._batch.rows])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._elapsed[self._batch.rows] = state["elapsed"]
