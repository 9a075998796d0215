"""What envwrap's wrappers have in common."""

from collections.abc import Iterator
from typing import Any

import gymnasium

from envwrap.core.batch import SINGLE_ENV, EnvBatch, Info, Step
from envwrap.core.simulator import Env, Simulator


class Wrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A Gymnasium wrapper that can be part of a snapshot. `core/batch.py` tells how it serves a batch.

    What only envwrap calls has an underscore, since `get_wrapper_attr` would find it before the user's own.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        backend = env.unwrapped
        self.env_batch: EnvBatch = backend.batch if isinstance(backend, Simulator) else SINGLE_ENV

    @property
    def physics(self) -> Any:
        return self.env.get_wrapper_attr("physics")

    def _current_observation(self) -> Any:
        """The observation of the present state, with no side effect."""
        return self.env._current_observation()  # type: ignore[attr-defined]

    def _action_for(self, inner: Any) -> Any:
        """The action that makes this layer hand on `inner`."""
        return inner

    def state_dict(self) -> dict[str, Any]:
        """A copy of what this layer alone remembers."""
        return {}

    def _check_state(self, state: dict[str, Any]) -> None:
        """Refuse a state that this layer cannot take, before any layer has loaded its own."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take a copy of what `state_dict` gave."""

    def _resume(self, ended: bool) -> None:
        """Called from the inside out, once every layer has loaded its state."""


class ObservationWrapper(Wrapper):
    def observation(self, observation: Any) -> Any:
        raise NotImplementedError

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self.observation(observation), reward, terminated, truncated, info

    def _current_observation(self) -> Any:
        return self.observation(super()._current_observation())


def layers(env: Env) -> Iterator[Any]:
    """From the outermost wrapper to the backend."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env
