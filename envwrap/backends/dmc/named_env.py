"""What the suite's tasks and Composer's have in common."""

import abc
import math
from typing import Any

import numpy as np

from envwrap.backends.arrays import Floats, unbounded
from envwrap.backends.dm_env_adapter import space_of
from envwrap.backends.dmc.catalog import default_camera
from envwrap.backends.mujoco.simulator import MujocoSimulator


class NamedEnv(MujocoSimulator, abc.ABC):
    """Built from its domain, task and options. Its state vector joins the entries of dm_control's dict."""

    _arguments: tuple[str, str, dict[str, Any]]

    def __init__(self, source: Any, physics: Any, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__(physics, source.control_timestep(), default_camera(*self._arguments[:2]))
        self.entries, self._names = shapes, list(shapes)
        self._observation: Floats = np.zeros(sum(map(math.prod, shapes.values())))
        self.observation_space = unbounded(self._observation.shape)
        self.action_space = space_of(source.action_spec())

    def _join(self, entries: Any) -> Floats:
        np.concatenate([entries[name] for name in self._names], None, out=self._observation)
        return self._current_observation()

    def _current_observation(self) -> Floats:
        return self._observation.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding(self._arguments)

    def __str__(self) -> str:
        return "<DMC {} {}>".format(*self._arguments)
