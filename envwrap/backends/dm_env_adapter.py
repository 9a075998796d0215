"""Adapts any dm_env environment to Gymnasium's interface."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from dm_env import Environment, specs
from gymnasium import spaces

from envwrap.backends.dm_control_internals import step_limit
from envwrap.core.batch import Info, Step
from envwrap.core.spaces import Space, ordered_dict, unbounded

_UNLIMITED = 1e10  # how dm_control marks an actuator without limits
_LONGEST_TEXT = 2**20


def space_from_spec(spec: Any) -> Space:
    """Return the Gymnasium space for a dm_env spec, or for nested specs."""
    if isinstance(spec, Mapping):
        return ordered_dict({name: space_from_spec(part) for name, part in spec.items()})
    if isinstance(spec, list | tuple):
        return spaces.Tuple([space_from_spec(part) for part in spec])
    if isinstance(spec, specs.DiscreteArray):
        return spaces.Discrete(spec.num_values)
    if isinstance(spec, specs.StringArray):
        return spaces.Text(_LONGEST_TEXT, min_length=0)
    if isinstance(spec, specs.BoundedArray):
        low, high = (np.broadcast_to(end, spec.shape) for end in (spec.minimum, spec.maximum))
        if spec.dtype.kind == "f":
            low, high = np.where(low > -_UNLIMITED, low, -np.inf), np.where(high < _UNLIMITED, high, np.inf)
        return spaces.Box(low, high, spec.shape, spec.dtype)
    if spec.dtype.kind == "f":
        return unbounded(spec.shape, spec.dtype)
    if spec.dtype.kind == "b":
        return spaces.Box(0, 1, spec.shape, spec.dtype)
    return spaces.Box(np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max, spec.shape, spec.dtype)


def end_flags(last: bool, discount: float) -> tuple[bool, bool, Info]:
    """Return `terminated`, `truncated` and `info` for a dm_env step.

    `info` holds the discount if the flags cannot express it.
    """
    terminated = bool(last and discount == 0)
    info = {} if terminated or discount == 1 else {"discount": float(discount)}
    return terminated, last and not terminated, info


class FromDmEnv(gymnasium.Env[Any, Any]):
    """A Gymnasium env that steps the dm_env environment `source`."""

    def __init__(self, source: Environment) -> None:
        self.source = source
        self.observation_space = space_from_spec(source.observation_spec())
        self.action_space = space_from_spec(source.action_spec())
        self.step_limit = step_limit(source)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        if seed is not None:
            self._reseed(seed)
        return self.source.reset().observation, {}

    def _reseed(self, seed: int) -> None:
        """Seed the generators that dm_control's envs have. dm_env itself has no call for seeding."""
        task_random = getattr(getattr(self.source, "task", None), "random", None)
        for random in (task_random, getattr(self.source, "random_state", None)):
            if isinstance(random, np.random.RandomState):
                random.seed(seed)

    def step(self, action: Any) -> Step:
        """Step the dm_env environment, and turn its step type and discount into Gymnasium's flags."""
        step = self.source.step(action)
        if step.first():
            raise RuntimeError(
                "The dm_env environment restarted in mid-episode: something else is stepping it."
            )
        discount = 1.0 if step.discount is None else step.discount
        return step.observation, step.reward, *end_flags(step.last(), discount)

    def close(self) -> None:
        self.source.close()

    def __str__(self) -> str:
        return f"<{type(self.source).__name__}>"
