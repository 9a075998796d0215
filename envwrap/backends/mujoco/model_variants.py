"""A model for each env of a batch, sharing all the memory that no env has changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.model_changes import ModelChanges, settings_of
from envwrap.backends.mujoco.sim_pool import SimPool
from envwrap.render.mujoco.c_api import model_struct


class ModelVariants:
    """Python works on the one full model; `store` and `load` move an env's variant out of it and back in."""

    def __init__(self, sims: SimPool, changes: ModelChanges) -> None:
        self._sims = sims
        self._changes = changes
        self._structs = np.repeat(model_struct(sims.model), len(sims.table))
        self._settings = dict(settings_of(self._structs))
        self._varied: dict[str, NDArray[Any]] = {}

    def load(self, env: int) -> None:
        for name, values in self._varied.items():
            self._changes.fields[name][...] = values[env]

    def store(self, env: int) -> None:
        for name in self._changes.changed():
            if name not in self._varied:
                self._vary(name)
        for name, values in self._varied.items():
            values[env : env + 1] = self._changes.fields[name]

    def _vary(self, name: str) -> None:
        if name in self._settings:
            self._varied[name] = self._settings[name]
        else:
            self._varied[name] = np.stack([self._changes.original[name]] * len(self._structs))
            self._structs[name] = _row_addresses(self._varied[name])
        self._sims.table["model"] = _row_addresses(self._structs)


def _row_addresses(array: NDArray[Any]) -> NDArray[np.int64]:
    return np.arange(len(array)) * array.strides[0] + int(array.ctypes.data)
