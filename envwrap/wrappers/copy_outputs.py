"""The seam around code that envwrap did not write."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import Info, Step
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space
from envwrap.wrappers.base import Wrapper


def _own(space: Space, value: Any) -> Any:
    if isinstance(space, spaces.Dict):
        if set(value) != set(space):
            raise _undeclared(f"the keys {list(value)}", list(space))
        return {key: _own(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_own(*pair) for pair in zip(space, value, strict=True))
    if not isinstance(space, spaces.Box):
        return copy.deepcopy(value)
    array = np.array(value, space.dtype, order="C")
    if array.shape != space.shape:
        raise _undeclared(f"shape {array.shape}", space.shape)
    if array.dtype.kind != "f" and getattr(value, "dtype", None) != array.dtype and (array != value).any():
        raise _undeclared(f"values of {np.asarray(value).dtype}", space.dtype)
    return array


def _undeclared(given: str, declared: Any) -> ValueError:
    return ValueError(
        f"An observation has {given}, but its space says {declared}. "
        "An env or wrapper must set observation_space to what it returns."
    )


class CopyOutputs(Wrapper):
    """Copies what an env returns, which it may reuse, into the declared types. Remembers it for snapshots."""

    state_name = "Isolate"  # its name in stored snapshots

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

    def render(self) -> Any:
        frame: Any = self.env.render()
        return np.array(frame, order="C") if isinstance(frame, np.ndarray) else frame

    def _remember(self, observation: Any) -> Any:
        self._observation = _own(self.observation_space, observation)
        return self._current_observation()

    def _current_observation(self) -> Any:
        return _own(self.observation_space, self._observation)

    def state_dict(self) -> dict[str, Any]:
        return {"observation": self._current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._remember(state["observation"])
