"""Joining an observation's entries into one vector, and cutting a vector into entries."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, ordered_dict
from envwrap.core.tree import get_in, leaves
from envwrap.wrappers.base import ObservationWrapper


class FlattenObservation(ObservationWrapper):
    """Joins all entries of an observation into one floating vector, in the space's own order.

    Discrete entries become one-hot.

    Args:
        env: The env to wrap.

    Raises:
        ValueError: The space has an entry of no fixed size.
    """

    supports_batch = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not env.observation_space.is_np_flattenable:
            raise ValueError(f"{env.observation_space} does not flatten to a vector.")
        self._leaves = list(leaves(env.observation_space))
        boxes: list[Any] = [spaces.flatten_space(leaf) for _, leaf in self._leaves]
        # Whole numbers beside float32 would make everything float64.
        floating = [box.dtype for box in boxes if box.dtype.kind == "f"]
        self._dtype = np.result_type(*floating or [np.float32])
        low = np.concatenate([box.low for box in boxes], dtype=self._dtype)
        high = np.concatenate([box.high for box in boxes], dtype=self._dtype)
        self.observation_space = spaces.Box(low, high, dtype=self._dtype.type)

    def observation(self, observation: Any) -> Any:
        parts = [self._flat(leaf, get_in(observation, path)) for path, leaf in self._leaves]
        return np.concatenate(parts, axis=-1, dtype=self._dtype)

    def _flat(self, space: Space, value: Any) -> Any:
        """Return one entry as a vector, keeping a batch's first axis."""
        if isinstance(space, spaces.Box):
            return np.reshape(value, (*np.shape(value)[: np.ndim(value) - len(space.shape)], -1))
        if self.env_batch._call_shape():
            return np.array([spaces.flatten(space, row) for row in value])
        return spaces.flatten(space, value)


class UnflattenObservation(ObservationWrapper):
    """Cuts a backend's state vector into named entries, and adds those that are derived from it."""

    supports_batch = True

    def __init__(
        self, env: Env, shapes: dict[str, tuple[int, ...]], derived: Mapping[str, tuple[Space, Any]]
    ) -> None:
        super().__init__(env)
        edges = [0, *itertools.accumulate(map(math.prod, shapes.values()))]
        self._parts = list(zip(shapes, map(slice, edges, edges[1:]), shapes.values(), strict=True))
        self._derived = {name: function for name, (_, function) in derived.items()}
        box: Any = env.observation_space
        lows, highs = self._cut(box.low), self._cut(box.high)
        boxes = {name: spaces.Box(lows[name], highs[name], shapes[name], box.dtype) for name in shapes}
        self.observation_space = ordered_dict(boxes | {name: space for name, (space, _) in derived.items()})

    def _cut(self, vector: Any) -> dict[str, Any]:
        """Return copies of a vector's parts, each in its own shape."""
        return {
            name: vector[..., part].reshape(vector.shape[:-1] + shape).copy()
            for name, part, shape in self._parts
        }

    def observation(self, observation: Any) -> Any:
        return self._cut(observation) | {name: derive(observation) for name, derive in self._derived.items()}


class DictObservation(ObservationWrapper):
    """Puts the observation into a dict, as its one entry."""

    supports_batch = True

    def __init__(self, env: Env, name: str) -> None:
        super().__init__(env)
        self._name = name
        self.observation_space = ordered_dict({name: env.observation_space})

    def observation(self, observation: Any) -> Any:
        return {self._name: observation}
