"""What tasks and users have changed in a model since it was loaded."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.structs import Pointer
from envwrap.render.mujoco.c_api import MODEL, memory_at, model_struct

# Too large to compare at every reset.
_ASSETS = ("tex_data", "mesh_", "skin_", "bvh_", "oct_")
_BUFFER_SIZE = ("vis.global.offwidth", "vis.global.offheight")  # grown to suit each native picture
_SETTINGS = ("opt", "vis", "stat")
_ALIGNMENT = 64  # of the arrays in a model's buffer


def settings_of(structs: NDArray[np.void]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Views, by dotted name, of the numbers that lie in `mjModel` structs themselves."""

    def walk(name: str, view: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
        if view.dtype.names is None:
            yield name, view
        for member in view.dtype.names or ():
            yield from walk(f"{name}.{member}", view[member])

    for name in _SETTINGS:
        yield from walk(name, structs[name])


class ModelChanges:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.fields = {
            name: view for name, view in settings_of(model_struct(model)) if name not in _BUFFER_SIZE
        }
        for name, member in MODEL.members.items():
            array = getattr(model, name, None) if isinstance(member, Pointer) else None
            if isinstance(array, np.ndarray) and array.size and not name.startswith(_ASSETS):
                self.fields[name] = array
        self.original = {name: view.copy() for name, view in self.fields.items()}

        # Fields lie side by side, so a few comparisons of raw memory cover them all.
        self._names = sorted(self.fields, key=lambda name: self.fields[name].ctypes.data)
        self._starts = np.array([self.fields[name].ctypes.data for name in self._names])
        self._ends = self._starts + [self.fields[name].nbytes for name in self._names]
        gaps = np.flatnonzero(self._starts[1:] - self._ends[:-1] >= _ALIGNMENT)
        runs = zip(self._starts[[0, *gaps + 1]].tolist(), self._ends[[*gaps, -1]].tolist(), strict=True)
        self._runs = [
            (start, memory := memory_at(start, end - start), memory.tobytes()) for start, end in runs
        ]

    def changed(self) -> list[str]:
        names: list[str] = []
        for start, memory, original in self._runs:
            if memory.tobytes() != original:
                addresses = start + np.flatnonzero(memory != np.frombuffer(original, np.uint8))
                fields = np.searchsorted(self._starts, addresses, "right") - 1
                names += (self._names[field] for field in np.unique(fields[addresses < self._ends[fields]]))
        return names

    def read(self) -> dict[str, NDArray[Any]]:
        return {name: self.fields[name].copy() for name in self.changed()}

    def write(self, changes: Mapping[str, NDArray[Any]]) -> None:
        """Make the model the original with just these changes."""
        for name in {*self.changed(), *changes}:
            self.fields[name][...] = changes.get(name, self.original[name])
