"""A stack behind dm_env's interface."""

from typing import Any, Self

import dm_env
import numpy as np
from dm_env import specs
from gymnasium import spaces

from envwrap.core.batch import Info, discount_of
from envwrap.core.errors import ResetNeeded
from envwrap.core.spaces import Space
from envwrap.core.tree import leaves, map_leaves
from envwrap.wrappers.validate import check_action


class TimeStep(dm_env.TimeStep):
    """Unpacks as dm_env's four fields. It also carries the `action` that led to it, and the `info`."""

    action: Any = None
    info: Any = None

    def _carrying(self, action: Any, info: Info) -> Self:
        self.action, self.info = action, info
        return self

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return tuple.__getitem__(self, key)
        if key not in (*self._fields, "action", "info"):
            raise KeyError(key)
        return getattr(self, key)

    def _replace(self, /, **changes: Any) -> Any:
        action, info = changes.pop("action", self.action), changes.pop("info", self.info)
        return super()._replace(**changes)._carrying(action, info)


class _HalfBoundedArray(specs.BoundedArray):
    __slots__ = ()

    def generate_value(self) -> Any:
        """dm_env's is the minimum, and minus infinity is no action."""
        return np.asarray(
            np.where(np.isinf(self.minimum), np.minimum(self.maximum, 0), self.minimum), self.dtype
        )


def _spec(space: Space, name: str) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _spec(part, key) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_spec(part, name) for part in space)
    if isinstance(space, spaces.Text):
        return specs.StringArray((), str, name)
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return specs.DiscreteArray(int(space.n), space.dtype, name)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low, high = (
            space.start,
            space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1,
        )
    elif isinstance(space, spaces.Box):
        if name != "action" and not np.isfinite([space.low, space.high]).any():
            return specs.Array(space.shape, space.dtype, name)
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.int8(0), np.int8(1)
    else:
        raise ValueError(f"dm_env has no spec for {space}.")
    kind = _HalfBoundedArray if np.isinf(low).any() else specs.BoundedArray
    return kind(space.shape, space.dtype, low, high, name)


def _as_spec_type(space: Space, value: Any) -> Any:
    return np.asarray(value, space.dtype)[()] if isinstance(space, spaces.Discrete) else value


class DmEnvApi(dm_env.Environment):
    """What a single env and a batch share. `env` is the same thing in Gymnasium's API."""

    def __init__(self, env: Any, observation_space: Space, action_space: Space) -> None:
        self.env = env
        self._observation_spec = _spec(observation_space, "observation")
        self._action_spec = _spec(action_space, "action")

    def observation_spec(self) -> Any:
        return self._observation_spec

    def action_spec(self) -> Any:
        return self._action_spec

    def _no_action(self) -> Any:
        return map_leaves(lambda leaf: np.zeros(leaf.shape or (), leaf.dtype), self.env.action_space)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"


class DmEnv(DmEnvApi):
    def __init__(self, env: Any) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        self._has_integers = any(
            isinstance(leaf, spaces.Discrete) for _, leaf in leaves(env.observation_space)
        )

    @property
    def physics(self) -> Any:
        return self.env.physics

    def get_wrapper_attr(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def reset(self, *, seed: int | None = None) -> TimeStep:
        observation, info = self.env.reset(seed=seed)
        first = TimeStep(dm_env.StepType.FIRST, None, None, self._typed(observation))
        return first._carrying(self._no_action(), info)

    def step(self, action: Any) -> TimeStep:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ResetNeeded:  # dm_env's rule: a step outside an episode starts one
            return self.reset()
        kind = dm_env.StepType.LAST if terminated or truncated else dm_env.StepType.MID
        step = TimeStep(
            kind, np.float64(reward), np.float64(discount_of(terminated, info)), self._typed(observation)
        )
        return step._carrying(check_action(self.env.action_space, action), info)

    def _typed(self, observation: Any) -> Any:
        return (
            map_leaves(_as_spec_type, self.env.observation_space, observation)
            if self._has_integers
            else observation
        )
