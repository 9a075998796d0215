"""MuJoCo's C structs and library, for compiled code. Layouts come from the installed version's own tables."""

import ctypes
import functools
import importlib
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from envwrap.jit.kernels import kernel
from envwrap.jit.structs import Array, Pointer, Struct
from envwrap.render.mujoco.imports import mujoco

_DECLARATIONS = importlib.import_module("mujoco.introspect.structs").STRUCTS
_SCALARS = {
    "char": np.int8,
    "float": np.float32,
    "int": np.int32,
    "mjtBool": np.uint8,
    "mjtByte": np.uint8,
    "mjtNum": np.float64,
    "mjtSize": np.int64,
    "size_t": np.uintp,
    "uint64_t": np.uint64,
    "uintptr_t": np.uintp,
    "void": np.uint8,
}


def _member(declared: Any, name: str) -> Any:
    if hasattr(declared, "fields"):
        fields = {field.name: _member(field.type, f"{name}.{field.name}") for field in declared.fields}
        return Struct(name, **fields)
    if hasattr(declared, "extents"):
        return Array(_member(declared.inner_type, name), int(np.prod(declared.extents)))
    if hasattr(declared, "inner_type"):
        return Pointer(_member(declared.inner_type, name))
    return _SCALARS.get(declared.name) or _struct(declared.name)


@functools.cache
def _struct(name: str) -> Struct:
    struct: Struct = _member(_DECLARATIONS[name], name)
    return struct


MODEL, DATA = _struct("mjModel"), _struct("mjData")
MJV_SCENE, MJV_CAMERA, MJV_OPTION = _struct("mjvScene"), _struct("mjvCamera"), _struct("mjvOption")
SIM = Struct("Sim", model=Pointer(MODEL), data=Pointer(DATA))

_LIBRARY_PATH = str(next(Path(mujoco.__file__).parent.glob("libmujoco.*")))
LIBRARY = ctypes.CDLL(_LIBRARY_PATH)
binding.load_library_permanently(_LIBRARY_PATH)

mujoco_kernel = functools.partial(kernel, version=mujoco.__version__)


def memory_at(address: int, size: int) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(address)), np.uint8)


def model_struct(model: Any) -> NDArray[np.void]:
    """The C struct behind an `MjModel`, as an array of one."""
    return memory_at(model._address, MODEL.record.itemsize).view(MODEL.record)


def address_of(struct: Struct, wrapper: Any, member: str) -> int:
    """Where a Python wrapper's C struct lies, going by an array that it holds in place."""
    return int(getattr(wrapper, member).ctypes.data) - struct.offset(member)
