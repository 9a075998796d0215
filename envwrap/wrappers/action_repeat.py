"""Holding each action for several steps."""

import copy
from typing import Any

import numpy as np

from envwrap.core.batch import Step, discount_of
from envwrap.core.errors import whole_number
from envwrap.core.simulator import Env
from envwrap.wrappers.base import Wrapper


class ActionRepeat(Wrapper):
    """Rewards add up with the env's own discounts. An episode's end cuts the repeat short."""

    def __init__(self, env: Env, repeat: int) -> None:
        super().__init__(env)
        self.repeat = whole_number("action_repeat", repeat)
        self._step_many = env.step_many if getattr(env, "repeats_actions", False) else None  # type: ignore[attr-defined]
        if fps := env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": fps / self.repeat}

    def step(self, action: Any) -> Step:
        if self._step_many:
            return self._step_many(action, self.repeat)  # type: ignore[no-any-return]
        total, discount = 0.0, 1.0
        for _ in range(self.repeat):
            # The env may change its action in place.
            own = action.copy() if isinstance(action, np.ndarray) else copy.deepcopy(action)
            observation, reward, terminated, truncated, info = self.env.step(own)
            total += discount * float(reward)
            discount *= discount_of(terminated, info)
            if terminated or truncated:
                break
        if discount != discount_of(terminated, info):
            info = {**info, "discount": discount}
        return observation, total, terminated, truncated, info
