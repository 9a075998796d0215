"""The backend's side of `randomize`: it scales each env's model after a reset, and back before the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.cameras import MujocoCameras, MujocoModels
from envwrap.backends.mujoco.scaling import ModelScaler
from envwrap.core.batch import EnvId, Info

_Fields = dict[str, NDArray[Any]]


class Randomizer:
    """Scales the models of a backend's envs, and remembers how to undo that.

    Args:
        simulator: One env or a batch.
        ranges: The option `randomize`.

    Raises:
        ValueError: A field or an element does not exist, or cannot safely change.
    """

    def __init__(self, simulator: MujocoModels, ranges: Mapping[str, tuple[float, float]]) -> None:
        if simulator.has_own_frustums and any(key.startswith("cam_fovy") for key in ranges):
            raise ValueError("randomize cannot change cam_fovy, since this task's cameras do not use it.")
        self._simulator, self._ranges = simulator, ranges
        self._scaler: ModelScaler | None = ModelScaler(simulator.model_changes, ranges)
        self._written: dict[EnvId, tuple[_Fields, _Fields]] = {}  # the fields before and after the scaling

    def undo(self, env_id: EnvId) -> None:
        """Put an env's original values back. A value that has been edited since is its new original."""
        before, after = self._written.pop(env_id, ({}, {}))
        fields = self._simulator.model_fields(env_id, before)
        for name, original in before.items():
            np.copyto(fields[name], original, where=fields[name] == after[name])

    def draw(self, env_id: EnvId, generator: np.random.Generator, observation: Any) -> tuple[Any, Info]:
        """Scale the model of an env that has just been reset. Return its new observation, and the factors."""
        factors: Info = {}

        def scale(single: MujocoCameras) -> None:
            """Scale the model, and note each field that this has changed."""
            changes = single.model_changes
            if self._scaler is None or self._scaler.changes is not changes:  # a reset may replace the model
                self._scaler = ModelScaler(changes, self._ranges)
            edited = changes.read()
            factors.update(self._scaler.scale(generator))
            after = {
                name: new
                for name, new in changes.read().items()
                if name not in edited or (new != edited[name]).any()
            }
            self._written[env_id] = {name: edited.get(name, changes.original[name]) for name in after}, after

        return self._simulator.change_first_model(env_id, scale, observation), factors

    def state_of(self, env_id: EnvId) -> dict[str, Any]:
        before, after = self._written.get(env_id, ({}, {}))
        return {"before": before, "after": after}

    def load_state_of(self, env_id: EnvId, state: dict[str, Any]) -> None:
        self._written[env_id] = state["before"], state["after"]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_scaler": None}  # it looks into the original env's model
