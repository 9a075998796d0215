"""What the backends for the suite's tasks and for Composer's have in common."""

import abc
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.dm_control_internals import Environment, physics_of
from envwrap.backends.dm_env_adapter import space_from_spec
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.core.arrays import Floats
from envwrap.core.spaces import unbounded

_FLOOR_ALPHAS = {"walker": 1.0, "cheetah": 1.0, "reacher": 0.0}  # as in the Distracting Control Suite


def _default_camera(domain: str, task: str) -> int:
    """Return the index of the camera that a task shows by default."""
    if (domain, task) == ("dog", "fetch"):
        return 2  # the view of the other dog tasks. Camera 0 follows the ball, and may never show the dog
    return {"quadruped": 2, "rodent": 1}.get(domain, 0)


def random_state(seed: int | None) -> np.random.RandomState:
    """Return the generator that dm_control would make for a seed. Seeds too large for it work too."""
    if seed is None or seed < 2**32:
        return np.random.RandomState(seed)
    return np.random.RandomState(np.random.MT19937(seed))


class DmcEnv(MujocoSimulator, abc.ABC):
    """A dm_control task that is built by name. Its state vector joins the entries of dm_control's dict."""

    _arguments: tuple[str, str, dict[str, Any]]  # domain, task and options

    def __init__(self, source: Environment, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__(physics_of(source), source.control_timestep(), _default_camera(*self._arguments[:2]))
        self.floor_alpha = _FLOOR_ALPHAS.get(self._arguments[0], self.floor_alpha)
        self.entries, self._names = shapes, list(shapes)
        self._observation: Floats = np.zeros(sum(map(math.prod, shapes.values())))
        self.observation_space = unbounded(self._observation.shape)
        self.action_space = space_from_spec(source.action_spec())

    def _set_observation(self, entries: Mapping[str, ArrayLike]) -> Floats:
        """Store dm_control's observation as the state vector, and return a copy of that."""
        np.concatenate([entries[name] for name in self._names], None, out=self._observation)
        return self._current_observation()

    def _current_observation(self) -> Floats:
        return self._observation.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_by_rebuilding(self._arguments)

    def __str__(self) -> str:
        return "<DMC {} {}>".format(*self._arguments)
