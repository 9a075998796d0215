"""Saving and restoring the MuJoCo objects of an env that envwrap did not write.

Such an env may read what a step left behind in its data, such as positions that are one substep old, or may
write there, as Meta-World does with its goals. So all arrays are saved, and not only MuJoCo's state. The
model is saved in full as well, since each env's constructor may have changed it in its own way.
"""

import copy
import warnings
import weakref
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from envwrap.backends.gymnasium.values import (
    pack_bytes,
    pack_fields,
    place_in,
    unpack_bytes,
    unpack_fields,
    view_of,
)
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco

_Fields = dict[str, NDArray[Any]]
_CAMERA_FIELDS = "type fixedcamid trackbodyid distance azimuth elevation orthographic"
_CONSTRAINT_FORCES = ("efc_force", "efc_state")

_ASSETS = ("tex_data", "mesh_vert", "mesh_normal")  # too large to save unless they have changed

_first_assets: "weakref.WeakKeyDictionary[MjModel, tuple[int, _Fields]]" = weakref.WeakKeyDictionary()
_data_names: "weakref.WeakKeyDictionary[MjModel, list[str]]" = weakref.WeakKeyDictionary()


def _model_fields(model: MjModel) -> _Fields:
    """Return a view of each of a model's settings and arrays, except for its textures and meshes."""
    return ModelChanges(model).fields


def _data_fields(data: MjData) -> _Fields:
    """Return a view of each array of the data whose size does not depend on the contacts."""
    if (names := _data_names.get(data.model)) is None:
        empty = mujoco.MjData(data.model)
        arrays = {name: getattr(empty, name) for name in dir(empty) if not name.startswith("_")}
        names = _data_names[data.model] = [
            name
            for name, array in arrays.items()
            # plugin_data holds addresses.
            if isinstance(array, np.ndarray)
            and array.size
            and array.flags.writeable
            and name != "plugin_data"
        ]
    return {name: getattr(data, name) for name in names}


def _checksum(assets: _Fields) -> int:
    return sum(isal_zlib.crc32(array.ravel()) for array in assets.values())


def _assets_of(model: MjModel) -> _Fields:
    return {name: getattr(model, name) for name in _ASSETS}


def note_assets(model: MjModel) -> tuple[int, _Fields]:
    """Return a checksum and a copy of a model's textures and meshes, as they were at the first call."""
    if model not in _first_assets:
        assets = copy.deepcopy(_assets_of(model))
        _first_assets[model] = _checksum(assets), assets
    return _first_assets[model]


def _write_assets(model: MjModel, checksum: int, changed: dict[str, Any] | None) -> None:
    """Set textures and meshes to the `changed` ones, or else to the first ones, which have this checksum."""
    assets = _assets_of(model)
    if _checksum(assets) == checksum:
        return
    first_checksum, first = note_assets(model)
    if not changed and first_checksum != checksum:
        warnings.warn(
            "The snapshot's env was made with other textures or meshes, so its images were different.",
            stacklevel=1,
        )
        return
    for name, array in (unpack_fields(changed, assets) if changed else first).items():
        assets[name][...] = array


def read_model(model: MjModel, whole: bool) -> dict[str, Any]:
    """Return a model's state. With `whole`, it is enough to build the model anew."""
    if not whole:
        checksum = _checksum(assets := _assets_of(model))
        changed = None if checksum == note_assets(model)[0] else pack_fields(assets)
        return {"fields": pack_fields(_model_fields(model)), "checksum": checksum, "assets": changed}
    binary = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, binary)
    return {"binary": pack_bytes(binary.tobytes())}


def write_model(model: MjModel | None, state: dict[str, Any]) -> MjModel:
    """Set a model from what `read_model` returned, or build it, and return it."""
    if "binary" in state:
        return mujoco.MjModel.from_binary_path("model.mjb", {"model.mjb": unpack_bytes(state["binary"])})
    if not isinstance(model, mujoco.MjModel):
        raise ValueError("The snapshot has a MuJoCo model that this env has not built yet. Reset it first.")
    fields = _model_fields(model)
    for name, array in unpack_fields(state["fields"], fields).items():
        fields[name][...] = array
    _write_assets(model, state["checksum"], state["assets"])
    return model


def read_data(data: MjData) -> dict[str, Any]:
    forces = {name: getattr(data, name).copy() for name in _CONSTRAINT_FORCES}
    return {"time": data.time, "fields": pack_fields(_data_fields(data)), "forces": forces}


def write_data(data: MjData | None, model: MjModel, state: dict[str, Any]) -> MjData:
    """Set the data from what `read_data` returned, or make new data for the model, and return it."""
    data = data if isinstance(data, mujoco.MjData) else mujoco.MjData(model)
    fields = _data_fields(data)
    saved = unpack_fields(state["fields"], fields)

    def write_arrays() -> None:
        data.time = state["time"]
        for name, array in saved.items():
            fields[name][...] = array

    mujoco.mj_resetData(model, data)
    write_arrays()
    if saved["xquat"].any():  # or nothing had been computed yet
        # Contacts and constraints cannot be set, so they are found again.
        mujoco.mj_forward(model, data)
        if not np.array_equal(data.xpos, saved["xpos"]) or not np.array_equal(data.xquat, saved["xquat"]):
            write_arrays()  # they date from the positions before the last substep
            mujoco.mj_collision(model, data)
            mujoco.mj_makeConstraint(model, data)
        write_arrays()
        for name, forces in state["forces"].items():
            if getattr(data, name).shape == forces.shape:
                getattr(data, name)[:] = forces
    return data


def _arrays_of(owner: MjModel | MjData) -> _Fields:
    """Return all arrays of a model or its data that stay at one address."""
    if isinstance(owner, mujoco.MjData):
        return _data_fields(owner)
    arrays = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return _model_fields(owner) | {
        name: each for name, each in arrays.items() if isinstance(each, np.ndarray)
    }


class Memory:
    """The arrays of some models and their data. Envs keep views of them, which must stay views."""

    def __init__(self, owners: list[Any]) -> None:
        self._owners = owners
        self._arrays: dict[int, _Fields] = {}

    def _of(self, index: int) -> _Fields:
        if index not in self._arrays:
            self._arrays[index] = _arrays_of(self._owners[index])
        return self._arrays[index]

    def locate(self, view: NDArray[Any]) -> list[Any] | None:
        """Return the arguments with which `view` makes this view again, or None if it shows other memory."""
        address = view.ctypes.data
        for index in reversed(range(len(self._owners))):  # the data comes last, and is viewed most
            for name, array in self._of(index).items():
                if 0 <= address - array.ctypes.data < array.nbytes and view.dtype == array.dtype:
                    return [index, name, *place_in(array, view)]
        return None

    def view(self, index: int, name: str, *place: Any) -> NDArray[Any]:
        return view_of(self._of(index)[name], *place)


def read_camera(camera: Any) -> dict[str, Any] | None:
    """Return the settings of an `MjvCamera`, or None if it has yet to be set up."""
    if camera == mujoco.MjvCamera():
        return None
    return {name: getattr(camera, name) for name in _CAMERA_FIELDS.split()} | {"lookat": camera.lookat.copy()}


def write_camera(camera: Any, state: dict[str, Any] | None) -> Any:
    """Set an `MjvCamera`, or a new one, from what `read_camera` returned, and return it."""
    camera = camera if isinstance(camera, mujoco.MjvCamera) else mujoco.MjvCamera()
    for name in (*_CAMERA_FIELDS.split(), "lookat") if state else ():
        setattr(camera, name, (state or {})[name])
    return camera
