"""Calling MuJoCo's batch with its profiler's clock stopped."""

import ctypes
import functools

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct
from envwrap.render.mujoco.c_api import LIBRARY, mujoco_kernel

_ADDRESS = Pointer(np.uint8)
_apply = c_function(np.int32, "mjb_apply")

CLOCK = ctypes.c_size_t.in_dll(LIBRARY, "mjcb_time")

LAUNCH = Struct(
    "Launch",
    pool=_ADDRESS,
    function=_ADDRESS,
    job=_ADDRESS,
    clock=Pointer(np.uintp),
    default_clock=np.uintp,
    stopped_clock=np.uintp,
    failures=np.int64,
)


@functools.cache
def default_clock() -> int:
    """The timer that MuJoCo's Python package installs with its first `MjData`, or 0 if the user set one."""
    return CLOCK.value if mujoco.get_mjcb_time() is None else 0


@mujoco_kernel(result=np.float64)
def stopped_clock() -> float:
    return 0.0


@mujoco_kernel(LAUNCH, Pointer(np.int32), np.intp)
def launch(order: Ptr, ids: Ptr, count: int) -> None:
    """Reading the clock takes a quarter of a small model's step, to fill in `data.timer`.

    A timer that the user has set keeps running.
    """
    stop = order.clock[0] == order.default_clock
    if stop:
        order.clock[0] = order.stopped_clock
    order.failures = _apply(order.pool, ids, count, order.function, order.job, 0)
    if stop:
        order.clock[0] = order.default_clock
