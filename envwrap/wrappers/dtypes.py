"""Changing the precision of floating observations and actions. Other entries keep their types."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from envwrap.core.batch import Step
from envwrap.core.checks import check_float_dtype
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, channel_axis, is_floating, with_channel_axis
from envwrap.core.tree import KeyPath, get_in, leaves, set_in
from envwrap.wrappers.base import ObservationWrapper, Wrapper


def leaves_to_convert(space: Space, dtype: DTypeLike) -> list[tuple[KeyPath, spaces.Box]]:
    """Return the floating leaves of a space that have another dtype, with their paths."""
    return [(path, leaf) for path, leaf in leaves(space) if is_floating(leaf) and leaf.dtype != dtype]


def _converted(space: Space, dtype: np.dtype[Any]) -> Any:
    """Return a space with all its floating leaves in `dtype`."""
    for path, leaf in leaves_to_convert(space, dtype):
        with np.errstate(over="ignore"):  # a bound beyond the type's range becomes infinite
            box = spaces.Box(leaf.low.astype(dtype), leaf.high.astype(dtype), leaf.shape, dtype.type)
        axis = channel_axis(leaf)
        space = set_in(space, path, box if axis is None else with_channel_axis(box, axis))
    return space


class ObservationDtype(ObservationWrapper):
    """Casts the floating entries of observations to one dtype.

    Args:
        env: The env to wrap.
        dtype: float16, float32 or float64.

    Raises:
        ValueError: `dtype` is none of those.
    """

    supports_batch = True

    def __init__(self, env: Env, dtype: DTypeLike = "float32") -> None:
        super().__init__(env)
        self._dtype = check_float_dtype("dtype", dtype)
        self._paths = [path for path, _ in leaves_to_convert(env.observation_space, self._dtype)]
        self.observation_space = _converted(env.observation_space, self._dtype)

    def observation(self, observation: Any) -> Any:
        for path in self._paths:
            observation = set_in(observation, path, np.asarray(get_in(observation, path), self._dtype))
        return observation


class ActionDtype(Wrapper):
    """Takes floating actions in one dtype, and hands them on in the env's own.

    Args:
        env: The env to wrap.
        dtype: float16, float32 or float64.

    Raises:
        ValueError: `dtype` is none of those.
    """

    supports_batch = True

    def __init__(self, env: Env, dtype: DTypeLike = "float32") -> None:
        super().__init__(env)
        self._dtype = check_float_dtype("dtype", dtype)
        self._boxes = leaves_to_convert(env.action_space, self._dtype)
        self.action_space = _converted(env.action_space, self._dtype)

    def step(self, action: Any) -> Step:
        for path, box in self._boxes:
            action = set_in(action, path, np.asarray(get_in(action, path), box.dtype))
        return self.env.step(action)

    def _invert_action(self, inner: Any) -> Any:
        for path, _ in self._boxes:
            inner = set_in(inner, path, np.asarray(get_in(inner, path), self._dtype))
        return inner
