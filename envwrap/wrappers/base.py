"""The base class of envwrap's wrappers, and of users' wrappers that can serve a batch of envs."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from envwrap.core.batch import EnvBatch, Info, Step
from envwrap.core.simulator import Env, batch_of
from envwrap.core.simulator import layers as layers


class Wrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A Gymnasium wrapper that can serve all the envs of a vector env at once, and be part of a snapshot.

    Subclass it as you would `gymnasium.Wrapper`. If the subclass sets `supports_batch = True`, `make_vec`
    stays on threads and makes one instance for all envs. That has the spaces of one env, but its actions,
    observations, rewards and flags have a first axis, with a row for each env in `env_batch.env_ids`.
    `docs/guides/extending.md` has examples.

    Args:
        env: The env to wrap.

    Attributes:
        supports_batch: Whether this class can serve a batch. It is not inherited, since a subclass may add
            code that cannot.
        env_batch: Which envs the current call applies to.
    """

    # The hooks that only envwrap calls have an underscore, or `get_wrapper_attr` would find them before
    # an attribute of the same name on the user's env.

    supports_batch: ClassVar[bool] = False
    _is_built_in = False  # whether it is one of envwrap's wrappers or derives from one, and so has the hooks

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.supports_batch = vars(cls).get("supports_batch", False)
        cls._is_built_in |= cls.__module__.startswith("envwrap.")

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.env_batch: EnvBatch = batch_of(env)

    @property
    def physics(self) -> Any:
        """The dm_control `Physics` of a MuJoCo task. No other attribute is forwarded."""
        if self.env_batch.shape:
            raise TypeError(
                "A batch has no live physics. A wrapper that needs it must not set supports_batch."
            )
        return self.env.get_wrapper_attr("physics")

    @property
    def np_random(self) -> np.random.Generator:
        """The env's random generator. Each env of a batch has its own."""
        if self.env_batch._call_shape():
            raise TypeError(
                "Each env of a batch has its own np_random. Use it inside env_batch.select(env_id)."
            )
        return self.env.np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self.env.np_random = generator

    def state_dict(self) -> dict[str, Any]:
        """Return this wrapper's own state, for a snapshot.

        It is called for one env at a time, so `array[self.env_batch.env_ids]` is that env's part of an array.
        If a subclass does not define it, a snapshot holds the wrapper's attributes instead. That is not so
        for a subclass of a built-in wrapper, which must add its own state to `super().state_dict()`, even
        before the first reset.

        Returns:
            Numbers, text, arrays, lists and dicts. envwrap copies them.
        """
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set this wrapper's own state for one env.

        Args:
            state: A copy of what `state_dict` returned.
        """

    def _check_state(self, state: dict[str, Any]) -> None:
        """Raise if this wrapper cannot take a state. It is called before any layer has loaded its own."""

    def _after_restore(self, ended: bool) -> None:
        """React to a restore. It is called from the inside out, once every layer has loaded its state."""

    def _current_observation(self) -> Any:
        """Return the observation of the present state, with no side effect."""
        return self.env._current_observation()  # type: ignore[attr-defined]

    def _invert_action(self, inner: Any) -> Any:
        """Return the action that makes this wrapper hand `inner` to the env. Experts act through it."""
        return inner


class ObservationWrapper(Wrapper):
    """A wrapper that changes observations and nothing else."""

    def observation(self, observation: Any) -> Any:
        """Return this wrapper's observation, given the env's."""
        raise NotImplementedError

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observation(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self.observation(observation), reward, terminated, truncated, info

    def _current_observation(self) -> Any:
        return self.observation(super()._current_observation())


def is_built_in(layer: object) -> bool:
    """Return whether a layer is one of envwrap's wrappers, or a subclass of one."""
    return isinstance(layer, Wrapper) and layer._is_built_in
