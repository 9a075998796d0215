"""What the domains' kernels share: their parameters, and helpers for MuJoCo's flat arrays."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from envwrap.backends.dm_control_internals import Task, task_setting
from envwrap.backends.mujoco.imports import dm_control_module, mujoco
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Kernel, Ptr
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance
from envwrap.render.mujoco.c_api import DATA, MODEL, mujoco_kernel
from envwrap.render.mujoco.imports import MjModel

Parameters: TypeAlias = dict[str, int | float | list[int] | list[float]]
"""What a domain's kernels need to know, such as ids. They get it as a struct with these members."""

Vector: TypeAlias = tuple[float, float, float]

X, Y, Z = range(3)
XX, XY, XZ, YX, YY, YZ, ZX, ZY, ZZ = range(9)  # the entries of a rotation matrix

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)


class Lookup(NamedTuple):
    """Looks up a domain's parameters. Each method returns a dict by name; join those with `|`."""

    model: MjModel
    task: Task

    def bodies(self, *names: str) -> Parameters:
        return {name: self.model.body(name).id for name in names}

    def geoms(self, *names: str) -> Parameters:
        return {name: self.model.geom(name).id for name in names}

    def sites(self, *names: str) -> Parameters:
        return {name: self.model.site(name).id for name in names}

    def sensors(self, *names: str) -> Parameters:
        """Return where each sensor's values start in `sensordata`."""
        return {name: sensor_address(self.model, name) for name in names}

    def is_task(self, domain: str, class_name: str) -> int:
        """Return 1 if the task is of this class of a domain of the suite, and otherwise 0."""
        return int(isinstance(self.task, getattr(dm_control_module(f"suite.{domain}"), class_name)))

    def settings(self, *names: str) -> Parameters:
        """Return arguments that the dm_control task was built with."""
        return {name: task_setting(self.task, name) for name in names}


def observation_kernel(parameters: Struct) -> Callable[[Callable[..., None]], Kernel]:
    """Return a decorator that makes a kernel of `observe(m, d, parameters, out)`."""
    return mujoco_kernel(MODEL, DATA, parameters, Pointer(np.float64))


def reward_kernel(parameters: Struct) -> Callable[[Callable[..., float]], Kernel]:
    """Return a decorator that makes a kernel of `reward(m, d, parameters)`."""
    return mujoco_kernel(MODEL, DATA, parameters, result=np.float64)


def struct_for(name: str, parameters: Parameters) -> Struct:
    """Return a struct with a member for each parameter, of the type of its value."""
    arrays = {key: np.asarray(value) for key, value in parameters.items()}
    members = {
        key: InlineArray(array.dtype.type, len(array)) if array.ndim else array.dtype.type
        for key, array in arrays.items()
    }
    return Struct(name, **members)


def sensor_address(model: MjModel, sensor: str) -> int:
    """Return where a sensor's values start in `sensordata`."""
    return int(model.sensor(sensor).adr[0])


@inline
def put(out: Ptr, value: float) -> Ptr:
    """Write a value, and return the pointer to the next."""
    out[0] = value
    return advance(out, 1)


@inline
def put_range(out: Ptr, values: Ptr, start: int, stop: int) -> Ptr:
    """Write `values[start:stop]`, and return the pointer to the next."""
    for index in range(start, stop):
        out = put(out, values[index])
    return out


@inline
def put_hinges(out: Ptr, m: Ptr, values: Ptr, addresses: Ptr) -> Ptr:
    """Write each hinge joint's entry of `values`, and return the pointer to the next."""
    for joint in range(m.njnt):
        if m.jnt_type[joint] == _HINGE:
            out = put(out, values[addresses[joint]])
    return out


@inline
def vector_at(values: Ptr, start: int) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@inline
def minus(first: Vector, second: Vector) -> Vector:
    return first[X] - second[X], first[Y] - second[Y], first[Z] - second[Z]


@inline
def offset(positions: Ptr, row: int, origins: Ptr, origin_row: int) -> Vector:
    """Return the vector to a row of one array of positions, from a row of another."""
    return minus(vector_at(positions, 3 * row), vector_at(origins, 3 * origin_row))


@inline
def along_axis(vector: Vector, frames: Ptr, frame: int, axis: int) -> float:
    """Return a world vector's part along one axis of a row of rotation matrices, such as `xmat`."""
    along = 0.0
    for k in range(3):
        along += vector[k] * frames[9 * frame + 3 * k + axis]
    return along


@inline
def put_in_frame(out: Ptr, vector: Vector, frames: Ptr, frame: int) -> Ptr:
    """Write a world vector in the frame of a row of rotation matrices, and return the pointer to the next."""
    for axis in range(3):
        out = put(out, along_axis(vector, frames, frame, axis))
    return out


@inline
def distance(positions: Ptr, row: int, others: Ptr, other_row: int, axes: int) -> float:
    """Return the distance between a row of each of two arrays of positions, along the first `axes` axes."""
    total = 0.0
    for axis in range(axes):
        total += (positions[3 * row + axis] - others[3 * other_row + axis]) ** 2
    return math.sqrt(total)
