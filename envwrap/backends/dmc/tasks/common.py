"""What the domains' kernels share: reading MuJoCo's arrays, and the shapes of rewards."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Kernel, Ptr
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.mujoco.c_api import DATA, MODEL, mujoco_kernel

INDEX = np.int64
NUMBER = np.float64
X, Y, Z = range(3)
XX, XY, XZ, YX, YY, YZ, ZX, ZY, ZZ = range(9)


def observation_of(task: Struct) -> Callable[[Callable[..., Any]], Kernel]:
    return mujoco_kernel(MODEL, DATA, task, Pointer(NUMBER))


def reward_of(task: Struct) -> Callable[[Callable[..., Any]], Kernel]:
    return mujoco_kernel(MODEL, DATA, task, result=NUMBER)


def reading(model: Any, sensor: str) -> int:
    """Where a sensor's values start in `sensordata`."""
    return int(model.sensor(sensor).adr[0])


@inline
def put(out: Ptr, value: float) -> Ptr:
    """Write a value, and return the place of the next."""
    out[0] = value
    return advance(out, 1)


@inline
def put_range(out: Ptr, values: Ptr, start: int, stop: int) -> Ptr:
    for index in range(start, stop):
        out = put(out, values[index])
    return out


@inline
def distance(positions: Ptr, first: int, second: int, axes: int) -> float:
    """Between two rows of an array of positions, along their first `axes` axes."""
    total = 0.0
    for axis in range(axes):
        total += (positions[3 * first + axis] - positions[3 * second + axis]) ** 2
    return math.sqrt(total)


@inline
def within(value: float, low: float, high: float) -> float:
    return 1.0 if low <= value <= high else 0.0


@inline
def bell(excess: float, margin: float) -> float:
    """1 until `excess` is positive, then a Gaussian that has fallen to 0.1 at the margin."""
    return math.exp(math.log(0.1) * (max(excess, 0.0) / margin) ** 2)


@inline
def ramp(excess: float, margin: float, at_margin: float) -> float:
    """1 until `excess` is positive, then a line through `at_margin` down to 0."""
    return max(1.0 - max(excess, 0.0) / margin * (1.0 - at_margin), 0.0)


@inline
def thrift(m: Ptr, d: Ptr) -> float:
    """From 1 with no control down to 0.8 with every actuator at full."""
    total = 0.0
    for actuator in range(m.nu):
        total += max(1.0 - d.ctrl[actuator] ** 2, 0.0)
    return (4.0 + total / m.nu) / 5.0  # type: ignore[no-any-return]
