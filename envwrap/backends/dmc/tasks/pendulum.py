"""A pendulum: swing it up."""

import math

from envwrap.backends.dmc.tasks.common import XZ, ZZ, Lookup, Parameters, put
from envwrap.backends.dmc.tasks.tolerance import in_bounds
from envwrap.jit.kernels import Ptr

_UPRIGHT = math.cos(math.radians(8))


def parameters(find: Lookup) -> Parameters:
    return find.bodies("pole")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put(out, d.xmat[9 * task.pole + ZZ])
    out = put(out, d.xmat[9 * task.pole + XZ])
    put(out, d.qvel[0])


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    return in_bounds(d.xmat[9 * task.pole + ZZ], _UPRIGHT, 1.0)
