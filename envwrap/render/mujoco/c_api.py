"""MuJoCo's C structs and functions, for compiled code. Only this module goes behind the Python bindings.

Compiled code checks nothing, so a wrong layout or prototype would crash the process. On import, they are
therefore checked against the installed MuJoCo. The batch interface is in `backends/mujoco/batch_api.py`.
"""

import ctypes
import functools
import importlib
import types
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from envwrap.jit import checked
from envwrap.jit.kernels import c_function, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, watch_members
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco
from envwrap.render.mujoco.versions import as_version_error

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

# The members that kernels use.
_MEMBERS = {
    "mjModel": """body_rootid body_weldid cam_bodyid cam_mat0 cam_pos0 cam_poscom0 geom_bodyid geom_matid
        geom_size hfield_adr hfield_data hfield_ncol hfield_nrow hfield_size jnt_axis jnt_dofadr jnt_qposadr
        jnt_type mat_texid mat_texrepeat mat_texuniform na nbody nhfield nhfielddata njnt nmat nmesh nq
        nsensor nsensordata nskin ntex nu nv opt sensor_adr sensor_dim sensor_type site_bodyid site_size stat
        vis""",
    "mjData": """act ctrl cvel geom_xmat geom_xpos qpos qvel sensordata site_xmat site_xpos subtree_angmom
        subtree_com subtree_linvel time warning xipos xmat xpos xquat""",
    "mjvScene": """camera enabletransform flags flexedge flexedgeadr flexedgenum flexedgeopt flexface
        flexfaceadr flexfaceused flexnormal flexskinopt flextexcoord flexvert flexvertadr flexvertnum
        flexvertopt framewidth geoms lights maxgeom nflex ngeom nlight nskin rotate scale skinnormal skinvert
        skinvertadr skinvertnum stereo translate""",
    "mjvGLCamera": """forward frustum_bottom frustum_center frustum_far frustum_near frustum_top
        frustum_width orthographic pos up""",
    # `differences.py` looks for the members that only some versions have.
    "mjvLight": "ambient attenuation castshadow cutoff diffuse dir exponent headlight pos specular",
    "mjvGeom": """category dataid emission label mat matid modelrbound objid objtype pos reflectance rgba
        segid shininess size specular texcoord transparent type""",
}

# The functions that kernels call. Each is `void f(mjModel*, mjData*, ...)`, with these further parameters.
_FUNCTIONS = {
    **dict.fromkeys(("mj_step", "mj_step1", "mj_step2", "mj_fwdPosition", "mj_fwdVelocity", "mj_Euler"), ()),
    **dict.fromkeys(("mj_checkPos", "mj_checkVel", "mj_checkAcc"), ()),
    "mj_forwardSkip": ("int", "int"),
    "mj_RungeKutta": ("int",),
    "mjv_updateCamera": ("mjvCamera *", "mjvScene *"),
    "mjv_updateScene": ("mjvOption *", "mjvPerturb *", "mjvCamera *", "int", "mjvScene *"),
}
_WITHOUT_DATA = {"mjv_defaultFreeCamera": ("mjvCamera *",)}  # likewise, for `void f(mjModel*, ...)`


def address(wrapper: MjModel | MjData) -> int:
    """Return the address of the C struct behind an `MjModel` or an `MjData`."""
    if checked.ENABLED:
        watch_members(_struct("mjModel" if isinstance(wrapper, mujoco.MjModel) else "mjData"), wrapper)
    return int(wrapper._address)


def address_by_member(struct: Struct, wrapper: object, member: str) -> int:
    """Return the address of the C struct behind another wrapper, from an array that lies inside it."""
    watch_members(struct, wrapper)
    return int(getattr(wrapper, member).ctypes.data) - struct.offset(member)


def memory_at(start: int, size: int) -> NDArray[np.uint8]:
    """Return a view of `size` bytes at an address."""
    return np.frombuffer(memoryview((ctypes.c_uint8 * size).from_address(start)), np.uint8)


def view_struct(struct: Struct, wrapper: MjModel | MjData) -> NDArray[np.void]:
    """Return a view of the C struct behind an `MjModel` or an `MjData`, as an array of one."""
    return memory_at(address(wrapper), struct.record.itemsize).view(struct.record)


def _layout(declared: Any, name: str) -> Any:
    """Return the scalar type, `Pointer`, `InlineArray` or `Struct` for a type of `mujoco.introspect`."""
    if hasattr(declared, "fields"):
        fields = {field.name: _layout(field.type, f"{name}.{field.name}") for field in declared.fields}
        return Struct(name, **fields)
    if hasattr(declared, "extents"):
        return InlineArray(_layout(declared.inner_type, name), int(np.prod(declared.extents)))
    if hasattr(declared, "inner_type"):
        return Pointer(_layout(declared.inner_type, name))
    return _SCALARS.get(declared.name) or _struct(declared.name)


@functools.cache
def _struct(name: str) -> Struct:
    """Return the layout of one of MuJoCo's structs, and raise if it lacks a member that kernels use."""
    declarations = importlib.import_module("mujoco.introspect.structs").STRUCTS
    if name not in declarations:
        raise TypeError(f"the type {name} is unknown")
    struct: Struct = _layout(declarations[name], name)
    if missing := set(_MEMBERS.get(name, "").split()) - set(struct.members):
        raise TypeError(f"{name} lacks {', '.join(sorted(missing))}")
    return struct


def _check_layout(struct: Struct, wrapper: MjModel | MjData) -> None:
    """Raise unless the layout finds the same arrays, with the same item sizes, as the Python bindings."""
    (record,) = view_struct(struct, wrapper)
    for name, member in struct.members.items():
        array = getattr(wrapper, name, None) if isinstance(member, Pointer) else None
        if isinstance(array, np.ndarray) and array.size:
            expected = record[name], np.dtype(member.target).itemsize
            if (array.ctypes.data, array.itemsize) != expected:
                raise TypeError(f"{struct.name}.{name} has another place or type than it declares")


def _function(name: str) -> Any:
    """Return one of `_FUNCTIONS` for compiled code to call, and raise if its prototype has changed."""
    declared = importlib.import_module("mujoco.introspect.functions").FUNCTIONS[name]
    found = [declared.return_type, *(parameter.type for parameter in declared.parameters)]
    expected = ["void", "mjModel *", *(_WITHOUT_DATA.get(name) or ("mjData *", *_FUNCTIONS[name]))]
    if [str(kind).removeprefix("const ") for kind in found] != expected or not hasattr(LIBRARY, name):
        raise TypeError(f"the library has no {name}({', '.join(expected[1:])})")
    return c_function(None, name)


mj = types.ModuleType("mj")
"""MuJoCo's functions for compiled code, as in `mj.mj_step(m, d)`. Numba can look names up in a module."""

with as_version_error("MuJoCo's C interface differs"):
    PACKAGE = Path(mujoco.__file__).parent
    _library_path = str(next(PACKAGE.glob("libmujoco.*")))
    LIBRARY = ctypes.CDLL(_library_path)
    binding.load_library_permanently(_library_path)
    vars(mj).update({name: _function(name) for name in (*_FUNCTIONS, *_WITHOUT_DATA)})
    MODEL, DATA = _struct("mjModel"), _struct("mjData")
    MJV_SCENE, MJV_CAMERA, MJV_OPTION = _struct("mjvScene"), _struct("mjvCamera"), _struct("mjvOption")
    MJV_GEOM, MJV_LIGHT = _struct("mjvGeom"), _struct("mjvLight")
    EMPTY_MODEL = mujoco.MjModel.from_xml_string('<mujoco><size memory="16K"/></mujoco>')
    _check_layout(MODEL, EMPTY_MODEL)
    _check_layout(DATA, mujoco.MjData(EMPTY_MODEL))

SIM = Struct("Sim", model=Pointer(MODEL), data=Pointer(DATA))
"""One env's simulation."""

mujoco_kernel = functools.partial(kernel, version=mujoco.__version__)
"""Like `kernel`, but compiled again for each version of MuJoCo, whose layouts it contains."""
