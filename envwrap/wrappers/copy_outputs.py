"""The layer that follows every env and wrapper that envwrap did not write."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from envwrap.core.batch import Info, InfosByEnv, Step
from envwrap.core.simulator import Env
from envwrap.core.spaces import ARRAY_SPACES, Space
from envwrap.core.tree import get_in, leaves, map_leaves
from envwrap.wrappers.base import Wrapper


def _checked_copy(space: Space, value: Any, leading: tuple[int, ...] = ()) -> Any:
    """Return a copy of an observation in its space's types, or raise if it does not fit the space."""
    # Arrays come first: they are the usual case, and `isinstance` is slow on Dict and Tuple.
    if isinstance(space, ARRAY_SPACES if leading else spaces.Box):
        array, shape = np.array(value, space.dtype, order="C"), leading + (space.shape or ())
        if array.shape != shape:
            raise _misfit_error(f"shape {array.shape}", shape)
        cast_to_integers = array.dtype.kind != "f" and getattr(value, "dtype", None) != array.dtype
        if cast_to_integers and (array != value).any():
            raise _misfit_error(f"values of {np.asarray(value).dtype}", space.dtype)
        return array
    if isinstance(space, spaces.Dict):
        if set(value) != set(space):
            raise _misfit_error(f"the keys {list(value)}", list(space))
        return {key: _checked_copy(part, value[key], leading) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_checked_copy(*pair, leading) for pair in zip(space, value, strict=True))
    return copy.deepcopy(value)


def _misfit_error(given: str, declared: object) -> ValueError:
    """Return the error for an observation that does not fit its space."""
    return ValueError(
        f"An observation has {given}, but its space says {declared}. "
        "An env or wrapper must set observation_space to what it returns."
    )


class CopyOutputs(Wrapper):
    """Copies what an env returns into the declared types, since the env may reuse its arrays and dicts.

    It also keeps the latest observation, which a restore returns.
    """

    _observation: Any = None

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._keep(observation), self._own_info(info)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._keep(observation), float(reward), bool(terminated), bool(truncated), self._own_info(info)

    def render(self) -> Any:
        image: Any = self.env.render()
        return np.array(image, order="C") if isinstance(image, np.ndarray) else image

    def _own_info(self, info: Info) -> Info:
        """Return a copy of an info, which the caller may keep."""
        return copy.deepcopy(info)

    def _keep(self, observation: Any) -> Any:
        """Keep one copy of an observation, and return another."""
        self._observation = _checked_copy(self.observation_space, observation)
        return self._current_observation()

    def _current_observation(self) -> Any:
        return _checked_copy(self.observation_space, self._observation)

    def state_dict(self) -> dict[str, Any]:
        return {"observation": self._current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._keep(state["observation"])


class CopyBatchOutputs(CopyOutputs):
    """`CopyOutputs` for a wrapper that serves a batch. It refuses results that lack a row for each env."""

    supports_batch = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not all(isinstance(leaf, ARRAY_SPACES) for _, leaf in leaves(env.observation_space)):
            raise ValueError(
                f"supports_batch needs observations that are arrays; got {env.observation_space}."
            )
        self._observation = create_empty_array(env.observation_space, self.env_batch.shape[0])

    def step(self, action: Any) -> Step:
        """Step the batch, and check that the rewards and flags have a row for each env."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        typed = np.array(reward, float), np.array(terminated, bool), np.array(truncated, bool)
        if {each.shape for each in typed} != {self.env_batch._call_shape()}:
            raise ValueError(
                f"{type(self.env).__name__} has supports_batch, so its rewards and flags must have shape "
                f"{self.env_batch._call_shape()}; got {', '.join(str(each.shape) for each in typed)}."
            )
        return self._keep(observation), *typed, self._own_info(info)

    def _own_info(self, info: Info) -> Info:
        return {InfosByEnv.check_key(env_id): copy.deepcopy(own) for env_id, own in info.items()}

    def _keep(self, observation: Any) -> Any:
        """Keep one copy of the current envs' observations, each in its env's row, and return another."""
        copied = _checked_copy(self.observation_space, observation, self.env_batch._call_shape())
        for path, _ in leaves(self.observation_space):
            get_in(self._observation, path)[self.env_batch.env_ids] = get_in(copied, path)
        return copied

    def _current_observation(self) -> Any:
        env_ids = self.env_batch.env_ids
        return map_leaves(lambda _, kept: kept[env_ids].copy(), self.observation_space, self._observation)
