"""The seam around code that envwrap did not write."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import Info, Step
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, map_leaves
from envwrap.wrappers.base import Wrapper


def _own(space: Space, value: Any) -> Any:
    if isinstance(space, spaces.Box):
        array = np.array(value, space.dtype, order="C")
        if array.shape != space.shape:
            raise ValueError(
                f"The env gave an observation of shape {array.shape}; its space has {space.shape}."
            )
        return array
    return copy.deepcopy(value)


class Isolate(Wrapper):
    """Copies what an env returns, which it may reuse, into the declared types. Remembers it for snapshots."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._observation: Any = None

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._remember(observation), copy.deepcopy(info)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return (
            self._remember(observation),
            float(reward),
            bool(terminated),
            bool(truncated),
            copy.deepcopy(info),
        )

    def _remember(self, observation: Any) -> Any:
        self._observation = map_leaves(_own, self.observation_space, observation)
        return self.current_observation()

    def current_observation(self) -> Any:
        return map_leaves(_own, self.observation_space, self._observation)

    def state_dict(self) -> dict[str, Any]:
        return {"observation": self.current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._remember(state["observation"])
