"""Gives each env of a batch its own model. They share every array that no env has changed."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.model_changes import ModelChanges, setting_views
from envwrap.render.mujoco.c_api import MODEL, view_struct


class ModelVariants:
    """Each env's version of the fields that differ between envs.

    Kernels see a separate `mjModel` for each env. Python sees only the one full model, so an env's version is
    loaded into it and stored back.
    """

    def __init__(self, sims: SimPool, changes: ModelChanges) -> None:
        self._sims = sims
        self._changes = changes
        self._structs = np.repeat(view_struct(MODEL, sims.model), len(sims.table))
        self._settings = dict(setting_views(self._structs))
        self._varied: dict[str, NDArray[Any]] = {}

    def load(self, env_id: int) -> None:
        """Write an env's version into the full model."""
        for name, values in self._varied.items():
            self._changes.fields[name][...] = values[env_id]

    def store(self, env_id: int) -> None:
        """Save the full model as an env's version, and make it the original again."""
        self._take(env_id, self._varied)
        if changed := self._changes.changed():  # which is quick when nothing differs
            for name in changed:
                self._vary(name)
            self._take(env_id, changed)

    def fields_of(self, env_id: int, names: Collection[str]) -> dict[str, NDArray[Any]]:
        """Return live views of an env's own versions of some fields."""
        for name in set(names) - self._varied.keys():
            self._vary(name)
        return {name: self._varied[name][env_id : env_id + 1] for name in names}

    def _take(self, env_id: int, names: Iterable[str]) -> None:
        for name in names:
            field = self._changes.fields[name]
            self._varied[name][env_id : env_id + 1] = field
            field[...] = self._changes.original[name]

    def _vary(self, name: str) -> None:
        """Give each env its own copy of a field, and point the kernels at the envs' own structs."""
        if name in self._settings:
            self._varied[name] = self._settings[name]
        else:
            self._varied[name] = np.stack([self._changes.original[name]] * len(self._structs))
            self._structs[name] = _row_addresses(self._varied[name])
        self._sims.table["model"] = _row_addresses(self._structs)


def _row_addresses(array: NDArray[Any]) -> NDArray[np.int64]:
    return np.arange(len(array)) * array.strides[0] + int(array.ctypes.data)
