"""A stack of wrappers behind dm_env's interface."""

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
    """A `dm_env.TimeStep` that also has the `action` that led to it, and the step's `info`.

    It unpacks as dm_env's four fields, and takes names as indices, as in `step["reward"]`.
    """

    action: Any = None
    info: Any = None

    def _carrying(self, action: Any, info: Info) -> Self:
        """Set the action and the info, and return this time step."""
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
    """The spec of an array that lacks a lower bound somewhere."""

    __slots__ = ()

    def generate_value(self) -> Any:
        """Return a finite value. dm_env's own returns the minimum, which is minus infinity."""
        value = np.where(np.isinf(self.minimum), np.minimum(self.maximum, 0), self.minimum)
        return np.asarray(value, self.dtype)


def _spec(space: Space, name: str) -> Any:
    """Return the dm_env spec of a Gymnasium space."""
    if isinstance(space, spaces.Dict):
        return {key: _spec(part, key) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_spec(part, name) for part in space)
    if isinstance(space, spaces.Text):
        return specs.StringArray((), str, name)
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return specs.DiscreteArray(int(space.n), space.dtype, name)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        low, high = space.start, space.start + count - 1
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
    """Return a Discrete value as the NumPy integer that its spec demands."""
    return np.asarray(value, space.dtype)[()] if isinstance(space, spaces.Discrete) else value


class DmEnvApi(dm_env.Environment):
    """The part of dm_env's interface that a single env and a vector env share.

    Attributes:
        env: The same env in Gymnasium's interface.
    """

    def __init__(self, env: Any, observation_space: Space, action_space: Space) -> None:
        self.env = env
        self._observation_spec = _spec(observation_space, "observation")
        self._action_spec = _spec(action_space, "action")

    def observation_spec(self) -> Any:
        return self._observation_spec

    def action_spec(self) -> Any:
        return self._action_spec

    def _no_action(self) -> Any:
        """Return the zeros that stand for the action of an episode's first time step."""
        return map_leaves(lambda leaf: np.zeros(leaf.shape or (), leaf.dtype), self.env.action_space)

    def render(self) -> Any:
        """Return an image of the present state, as the Gymnasium env's `render` does."""
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"


class DmEnv(DmEnvApi):
    """One env in dm_env's interface. `make(..., api="dm_env")` returns it."""

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.observation_space, env.action_space)
        observed = leaves(env.observation_space)
        self._has_discrete = any(isinstance(leaf, spaces.Discrete) for _, leaf in observed)

    @property
    def physics(self) -> Any:
        """The dm_control `Physics` of a MuJoCo task."""
        return self.env.physics

    @property
    def task(self) -> Any:
        """The dm_control `Task` of a DeepMind Control env. Edits to it take effect."""
        return self.env.unwrapped.task

    def get_wrapper_attr(self, name: str) -> Any:
        """Return an attribute of the outermost layer that has it.

        Args:
            name: The attribute, such as "obs_stats".

        Raises:
            AttributeError: No layer has it.
        """
        return self.env.get_wrapper_attr(name)

    def reset(self, *, seed: int | None = None) -> TimeStep:
        """Start an episode.

        Args:
            seed: A new seed for the env, or None to go on with its generator.

        Returns:
            The first time step, which has no reward or discount.
        """
        observation, info = self.env.reset(seed=seed)
        first = TimeStep(dm_env.StepType.FIRST, None, None, self._typed(observation))
        return first._carrying(self._no_action(), info)

    def step(self, action: Any) -> TimeStep:
        """Take an action. Outside an episode it starts one instead, as dm_env demands.

        Args:
            action: A value that fits `action_spec()`.

        Returns:
            The next time step.

        Raises:
            ValueError: The action does not fit. Nothing has changed.
        """
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except ResetNeeded:  # dm_env's rule: a step outside an episode starts one
            return self.reset()
        kind = dm_env.StepType.LAST if terminated or truncated else dm_env.StepType.MID
        discount = discount_of(terminated, info)
        step = TimeStep(kind, np.float64(reward), np.float64(discount), self._typed(observation))
        return step._carrying(check_action(self.env.action_space, action), info)

    def _typed(self, observation: Any) -> Any:
        """Return an observation with each Discrete entry in the type of its spec."""
        if not self._has_discrete:
            return observation
        return map_leaves(_as_spec_type, self.env.observation_space, observation)
