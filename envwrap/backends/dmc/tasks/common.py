"""What the domains' kernels share: their parameters, and helpers for MuJoCo's flat arrays."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from envwrap.backends.dm_control_internals import Task, task_setting
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Kernel, Ptr
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance
from envwrap.render.mujoco.c_api import DATA, MODEL, mujoco_kernel
from envwrap.render.mujoco.imports import MjModel

Parameters: TypeAlias = dict[str, int | float | list[int]]
"""What a domain's kernels need to know, such as ids. They get it as a struct with these members."""

X, Y, Z = range(3)
XX, XY, XZ, YX, YY, YZ, ZX, ZY, ZZ = range(9)  # the entries of a rotation matrix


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
    members = {
        key: InlineArray(np.int64, len(value)) if isinstance(value, list) else np.dtype(type(value)).type
        for key, value in parameters.items()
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
def distance(positions: Ptr, row: int, others: Ptr, other_row: int, axes: int) -> float:
    """Return the distance between a row of each of two arrays of positions, along the first `axes` axes."""
    total = 0.0
    for axis in range(axes):
        total += (positions[3 * row + axis] - others[3 * other_row + axis]) ** 2
    return math.sqrt(total)
