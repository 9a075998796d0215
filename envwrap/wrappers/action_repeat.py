"""Holding each action for several steps."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from envwrap.core.batch import Step, discount_of
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.wrappers.base import Wrapper


def merge_steps(steps: Iterable[Step]) -> Step:
    """Return the result of several steps as that of one. No step is taken after an episode's end.

    Rewards add up with the env's own discounts. The observation, flags and info are the last step's.
    """
    total, discount = 0.0, 1.0
    for step in steps:
        observation, reward, terminated, truncated, info = step
        total += discount * float(reward)
        discount *= discount_of(terminated, info)
        if terminated or truncated:
            break
    if discount != discount_of(terminated, info):
        info = {**info, "discount": discount}
    return observation, total, terminated, truncated, info


class ActionRepeat(Wrapper):
    """Holds each action for several steps, and adds their rewards up with the env's own discounts.

    An episode's end cuts the repeat short. The info is the last step's.

    Args:
        env: The env to wrap.
        repeat: How many steps each action is held for.

    Raises:
        ValueError: `repeat` is not a positive integer.
    """

    def __init__(self, env: Env, repeat: int) -> None:
        super().__init__(env)
        self.repeat = check_int("action_repeat", repeat)
        self._repeat_in_backend = env._step_many if getattr(env, "_repeats_actions", False) else None  # type: ignore[attr-defined]
        if fps := env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": fps / self.repeat}

    def step(self, action: Any) -> Step:
        """Take the action `repeat` times: inside the backend if that can repeat it, and else in a loop."""
        if self._repeat_in_backend:
            return self._repeat_in_backend(action, self.repeat)  # type: ignore[no-any-return]
        # The env may change its action in place.
        copied: Any = np.ndarray.copy if isinstance(action, np.ndarray) else copy.deepcopy
        return merge_steps(self.env.step(copied(action)) for _ in range(self.repeat))
