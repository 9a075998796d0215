"""Changing the precision of floating observations and actions. Other entries keep their types."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from envwrap.core.batch import Step
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, channel_axis, is_floating, with_channel_axis
from envwrap.core.tree import KeyPath, get_in, leaves, set_in
from envwrap.wrappers.base import ObservationWrapper, Wrapper


def floating_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    for known in (np.float16, np.float32, np.float64):
        if dtype is known or str(dtype) == known.__name__ or (dtype is float and known is np.float64):
            return np.dtype(known)
    raise ValueError(f"dtype must be float16, float32 or float64; got {dtype!r}.")


def to_convert(space: Space, dtype: DTypeLike) -> list[tuple[KeyPath, spaces.Box]]:
    wanted = floating_dtype(dtype)
    return [(path, leaf) for path, leaf in leaves(space) if is_floating(leaf) and leaf.dtype != wanted]


def _converted(space: Space, dtype: DTypeLike) -> Any:
    for path, leaf in to_convert(space, dtype):
        with np.errstate(over="ignore"):  # a bound beyond the type's range becomes infinite
            box = spaces.Box(
                leaf.low.astype(dtype), leaf.high.astype(dtype), leaf.shape, floating_dtype(dtype).type
            )
        axis = channel_axis(leaf)
        space = set_in(space, path, box if axis is None else with_channel_axis(box, axis))
    return space


class ObservationDtype(ObservationWrapper):
    def __init__(self, env: Env, dtype: DTypeLike = "float32") -> None:
        super().__init__(env)
        self._dtype = floating_dtype(dtype)
        self._paths = [path for path, _ in to_convert(env.observation_space, dtype)]
        self.observation_space = _converted(env.observation_space, dtype)

    def observation(self, observation: Any) -> Any:
        for path in self._paths:
            observation = set_in(observation, path, np.asarray(get_in(observation, path), self._dtype))
        return observation


class ActionDtype(Wrapper):
    """Offers actions of `dtype`, and hands them on in the env's own."""

    def __init__(self, env: Env, dtype: DTypeLike = "float32") -> None:
        super().__init__(env)
        self._own_types = [(path, leaf.dtype) for path, leaf in to_convert(env.action_space, dtype)]
        self.action_space = _converted(env.action_space, dtype)

    def step(self, action: Any) -> Step:
        for path, dtype in self._own_types:
            action = set_in(action, path, np.asarray(get_in(action, path), dtype))
        return self.env.step(action)

    def _action_for(self, inner: Any) -> Any:
        for path, _ in self._own_types:
            inner = set_in(
                inner, path, np.asarray(get_in(inner, path), get_in(self.action_space, path).dtype)
            )
        return inner
