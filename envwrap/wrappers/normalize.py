"""Normalising observations and rewards by statistics."""

import math
import os
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import Info, Step
from envwrap.core.simulator import Env, Simulator
from envwrap.core.spaces import channel_axis, is_embedding, is_floating
from envwrap.core.tree import KeyPath, get_in, leaves, set_in
from envwrap.data.normalization import Parts, center_and_radius, without_noise
from envwrap.data.range_matching import read_ranges
from envwrap.wrappers.base import ObservationWrapper, Wrapper, layers
from envwrap.wrappers.flatten import FlattenObservation
from envwrap.wrappers.running_stats import RunningStats

_EPSILON = 1e-8


def _state_parts(env: Env) -> Parts:
    """Return what the env's flat state is made of, if a wrapper or the backend knows."""
    for layer in layers(env):
        if isinstance(layer, FlattenObservation):
            inner = leaves(layer.env.observation_space)
            return [("/".join(map(str, where)), spaces.flatdim(leaf)) for where, leaf in inner]
        if isinstance(layer, Simulator):
            return [(name, math.prod(shape)) for name, shape in (layer.entries or {}).items()]
    return []


class NormalizeObservation(ObservationWrapper):
    """Normalises the floating entries of observations, by running statistics or by a dataset's range.

    Images and video embeddings are left alone, and nothing is clipped.

    Args:
        env: The env to wrap.
        path: A `normalization.npz`, or its folder, whose range is mapped onto [-1, 1]. Each entry takes the
            range of its name. With None the entries are standardised by `obs_stats`, which are learnt
            on the way.

    Raises:
        ValueError: There is no floating entry, or the file's range does not fit.
        FileNotFoundError: There is no such file.
    """

    supports_batch = True

    def __init__(self, env: Env, path: str | os.PathLike[str] | None = None) -> None:
        super().__init__(env)
        boxes = {
            where: leaf
            for where, leaf in leaves(env.observation_space)
            if is_floating(leaf) and channel_axis(leaf) is None and not is_embedding(where)
        }
        if not boxes:
            raise ValueError(f"normalize_obs acts on floating entries, and {env.observation_space} has none.")
        self._parts: list[tuple[KeyPath, spaces.Box, slice]] = []  # each entry's place in the joined vector
        size = 0
        for where, box in boxes.items():
            self._parts.append((where, box, slice(size, size + box.low.size)))
            size += box.low.size
            unbounded = spaces.Box(-np.inf, np.inf, box.shape, box.dtype)
            self.observation_space = set_in(self.observation_space, where, unbounded)
        self._latest = np.zeros((*self.env_batch.shape, size))
        self._range = None
        if path is None:
            self.obs_stats = RunningStats((size,))
        else:
            shapes = {where: (box.low.size,) for where, box in boxes.items()}
            low, high = np.concatenate(read_ranges(path, "obs", shapes, _state_parts(env)), axis=1)
            center, radius = center_and_radius(*without_noise(low, high))
            self._range = center, np.where(radius > 0, radius, 1.0)  # a constant feature maps to 0

    def observation(self, observation: Any) -> Any:
        """Return the normalised observation, and add it to the statistics unless they are frozen."""
        leading = self.env_batch._call_shape()
        entries = [np.reshape(get_in(observation, where), (*leading, -1)) for where, _, _ in self._parts]
        values = np.concatenate(entries, axis=-1, dtype=np.float64)
        if self._range is None:
            center, var = self.obs_stats._learn(values)
            values = (values - center) / np.sqrt(var + _EPSILON)
        else:
            values = (values - self._range[0]) / self._range[1]
        self._latest[self.env_batch.env_ids] = values
        return self._with_values(observation, values)

    def _with_values(self, observation: Any, values: Any) -> Any:
        """Return an observation with its floating entries taken from the vector `values`."""
        for where, box, part in self._parts:
            entry = values[..., part].astype(box.dtype).reshape(values.shape[:-1] + box.shape)
            observation = set_in(observation, where, entry)
        return observation

    def _current_observation(self) -> Any:
        return self._with_values(Wrapper._current_observation(self), self._latest[self.env_batch.env_ids])

    def state_dict(self) -> dict[str, Any]:
        """Return the statistics and the latest observation, since they may have moved on after it."""
        stats = self.obs_stats.state_dict() if self._range is None else {}
        return {**stats, "latest": self._latest[self.env_batch.env_ids].copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self._range is None:
            self.obs_stats.load_state_dict(state)
        self._latest[self.env_batch.env_ids] = state["latest"]


class NormalizeReward(Wrapper):
    """Divides rewards by the running standard deviation of the discounted return, kept in `reward_stats`.

    Args:
        env: The env to wrap.
        gamma: The discount of that return.

    Raises:
        ValueError: `gamma` is not from 0 to 1.
    """

    supports_batch = True

    def __init__(self, env: Env, gamma: float = 0.99) -> None:
        super().__init__(env)
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma must be from 0 to 1; got {gamma!r}.")
        self.gamma = gamma
        self.reward_stats = RunningStats()
        self._returns = np.zeros(self.env_batch.shape)
        self._raw_returns: list[Any] = []
        """The sums of `EpisodeStatistics` further out, which add each reward before it is scaled."""

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._returns[self.env_batch.env_ids] = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        env_ids = self.env_batch.env_ids
        for totals in self._raw_returns:
            totals[env_ids] += reward
        self._returns[env_ids] = returns = self._returns[env_ids] * self.gamma + reward  # type: ignore[operator]
        _, var = self.reward_stats._learn(returns)
        scaled = self.env_batch._as_floats(reward / np.sqrt(var + _EPSILON))
        return observation, scaled, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        return {**self.reward_stats.state_dict(), "return": float(self._returns[self.env_batch.env_ids])}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.reward_stats.load_state_dict(state)
        self._returns[self.env_batch.env_ids] = state["return"]
