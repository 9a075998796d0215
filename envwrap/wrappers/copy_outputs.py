"""The layer that follows every env and wrapper that envwrap did not write."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from envwrap.core.batch import Info, InfosByEnv, Step
from envwrap.core.simulator import Env
from envwrap.core.spaces import ARRAY_SPACES, Space
from envwrap.core.tree import leaves, map_leaves
from envwrap.wrappers.base import Wrapper


def _checked_copy(space: Space, value: Any, leading: tuple[int, ...] = ()) -> Any:
    """Return a copy of an observation in its space's types, or raise if it does not fit the space."""
    if isinstance(space, spaces.Dict):
        if set(value) != set(space):
            raise _misfit_error(f"the keys {list(value)}", list(space))
        return {key: _checked_copy(part, value[key], leading) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_checked_copy(*pair, leading) for pair in zip(space, value, strict=True))
    if not isinstance(space, spaces.Box) and not leading:
        return copy.deepcopy(value)
    array = np.array(value, space.dtype, order="C")
    if array.shape != leading + (space.shape or ()):
        raise _misfit_error(f"shape {array.shape}", leading + (space.shape or ()))
    if array.dtype.kind != "f" and getattr(value, "dtype", None) != array.dtype and (array != value).any():
        raise _misfit_error(f"values of {np.asarray(value).dtype}", space.dtype)
    return array


def _misfit_error(given: str, declared: object) -> ValueError:
    return ValueError(
        f"An observation has {given}, but its space says {declared}. "
        "An env or wrapper must set observation_space to what it returns."
    )


class CopyOutputs(Wrapper):
    """Copies what an env returns into the declared types, since the env may reuse its arrays and dicts.

    It also keeps the latest observation, which a restore returns.
    """

    state_name = "Isolate"  # its name in stored snapshots

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._observation: Any = None

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._keep(observation), self._copy_info(info)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._keep(observation), *self._typed(reward, terminated, truncated), self._copy_info(info)

    def render(self) -> Any:
        image: Any = self.env.render()
        return np.array(image, order="C") if isinstance(image, np.ndarray) else image

    def _typed(self, reward: Any, terminated: Any, truncated: Any) -> tuple[Any, Any, Any]:
        return float(reward), bool(terminated), bool(truncated)

    def _copy_info(self, info: Info) -> Info:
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

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not all(isinstance(leaf, ARRAY_SPACES) for _, leaf in leaves(env.observation_space)):
            raise ValueError(
                f"supports_batch needs observations that are arrays; got {env.observation_space}."
            )
        self._observation = create_empty_array(env.observation_space, self.env_batch.shape[0])

    def _typed(self, reward: Any, terminated: Any, truncated: Any) -> tuple[Any, Any, Any]:
        typed = np.array(reward, float), np.array(terminated, bool), np.array(truncated, bool)
        if {each.shape for each in typed} != {self.env_batch._call_shape()}:
            raise ValueError(
                f"{type(self.env).__name__} has supports_batch, so its rewards and flags must have shape "
                f"{self.env_batch._call_shape()}; got {', '.join(str(each.shape) for each in typed)}."
            )
        return typed

    def _copy_info(self, info: Info) -> Info:
        return {InfosByEnv.check_key(env_id): copy.deepcopy(own) for env_id, own in info.items()}

    def _keep(self, observation: Any) -> Any:
        batch, space = self.env_batch, self.observation_space
        copied = _checked_copy(space, observation, batch._call_shape())
        map_leaves(
            lambda _, kept, new: kept.__setitem__(batch.env_ids, new), space, self._observation, copied
        )
        return copied

    def _current_observation(self) -> Any:
        env_ids = self.env_batch.env_ids
        return map_leaves(lambda _, kept: kept[env_ids].copy(), self.observation_space, self._observation)
