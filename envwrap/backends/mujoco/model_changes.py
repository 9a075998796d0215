"""Finds what tasks and users have changed in a model since it was loaded."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.structs import Pointer
from envwrap.render.mujoco.c_api import MODEL, memory_at, view_struct
from envwrap.render.mujoco.imports import MjModel

# These arrays are too large to compare at every reset, so their changes are not tracked.
_ASSETS = ("tex_data", "mesh_", "skin_", "bvh_", "oct_")
_OFFSCREEN_SIZE = ("vis.global.offwidth", "vis.global.offheight")  # the native renderer enlarges it as needed
_SETTINGS = ("opt", "vis", "stat")
_ALIGNMENT = 64  # of the arrays in a model's buffer


def setting_views(structs: NDArray[np.void]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the dotted name ("opt.gravity") and a view of each setting in an array of `mjModel` structs."""

    def walk(name: str, view: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
        """Yield the members at the leaves of a nested struct."""
        if view.dtype.names is None:
            yield name, view
        for member in view.dtype.names or ():
            yield from walk(f"{name}.{member}", view[member])

    for name in _SETTINGS:
        yield from walk(name, structs[name])


class ModelChanges:
    """Compares a model with its state when this object was made.

    Attributes:
        model: The model, which owns the memory that the views show.
        fields: A live view of each tracked setting and array, by name.
        original: A copy of each as it was at first.
    """

    def __init__(self, model: MjModel) -> None:
        self.model = model
        settings = setting_views(view_struct(MODEL, model))
        self.fields = {name: view for name, view in settings if name not in _OFFSCREEN_SIZE}
        for name, member in MODEL.members.items():
            array = getattr(model, name, None) if isinstance(member, Pointer) else None
            if isinstance(array, np.ndarray) and array.size and not name.startswith(_ASSETS):
                self.fields[name] = array
        if not model.nmesh and model.nbvh:  # without meshes they are few, and `mj_setConst` may change them
            self.fields["bvh_aabb"] = model.bvh_aabb
        self.original = {name: view.copy() for name, view in self.fields.items()}

        # Fields lie side by side, so a few comparisons of raw memory cover them all.
        self._names = sorted(self.fields, key=lambda name: self.fields[name].ctypes.data)
        self._starts = np.array([self.fields[name].ctypes.data for name in self._names])
        self._ends = self._starts + [self.fields[name].nbytes for name in self._names]
        gaps = np.flatnonzero(self._starts[1:] - self._ends[:-1] >= _ALIGNMENT)
        blocks = zip(self._starts[[0, *gaps + 1]].tolist(), self._ends[[*gaps, -1]].tolist(), strict=True)
        self._blocks = []
        for start, end in blocks:
            memory = memory_at(start, end - start)
            self._blocks.append((start, memory, memory.tobytes()))

    def changed(self) -> list[str]:
        """Return the names of the fields that differ from the original."""
        names: list[str] = []
        for start, memory, original in self._blocks:
            if memory.tobytes() != original:
                addresses = start + np.flatnonzero(memory != np.frombuffer(original, np.uint8))
                fields = np.searchsorted(self._starts, addresses, "right") - 1
                counts = np.bincount(fields[addresses < self._ends[fields]])
                names += (self._names[field] for field in counts.nonzero()[0].tolist())
        return names

    def read(self) -> dict[str, NDArray[Any]]:
        """Return a copy of each field that differs from the original."""
        return {name: self.fields[name].copy() for name in self.changed()}

    def write(self, changes: Mapping[str, NDArray[Any]]) -> None:
        """Make the model equal to the original with only these changes."""
        for name in {*self.changed(), *changes}:
            self.fields[name][...] = changes.get(name, self.original[name])
