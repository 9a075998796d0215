"""Discrete actions as one-hot vectors."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from envwrap.core.batch import Step
from envwrap.core.errors import ActionError
from envwrap.core.simulator import Env
from envwrap.wrappers.base import Wrapper


class OneHot(spaces.Box):
    """A Box whose samples are one-hot along the last axis."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(0.0, 1.0, shape, np.float32)

    def sample(self, mask: None = None, probability: None = None) -> Any:
        choices = self.np_random.integers(self.shape[-1], size=self.shape[:-1])
        return np.eye(self.shape[-1], dtype=np.float32)[choices]

    def check(self, vectors: Any) -> None:
        """Raise ActionError unless each vector is one-hot."""
        size = self.shape[-1]
        # A straight-through estimator's output is one-hot only to rounding.
        if np.shape(vectors)[-1:] != (size,) or not np.allclose(
            vectors, np.eye(size)[np.argmax(vectors, -1)], atol=1e-3
        ):
            raise ActionError(f"The action must be one-hot, of length {size}; got {vectors!r}.")


@batch_space.register(OneHot)
def _batch_one_hot(space: OneHot, n: int = 1) -> OneHot:
    return OneHot((n, *space.shape))


class OneHotAction(Wrapper):
    """Takes one-hot vectors for an env with a Discrete action space. Other vectors are refused.

    Args:
        env: The env to wrap.

    Raises:
        ValueError: The action space is not Discrete.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Discrete):
            raise ValueError(f"One-hot actions need a Discrete action space; got {env.action_space}.")
        self._first = env.action_space.start
        self.action_space = self._space = OneHot((int(env.action_space.n),))

    def step(self, action: Any) -> Step:
        self._space.check(action)
        return self.env.step(self._first + np.argmax(action))

    def _invert_action(self, inner: Any) -> Any:
        return np.eye(*self._space.shape, dtype=np.float32)[inner - self._first]
