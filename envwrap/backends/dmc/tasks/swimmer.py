"""A chain of links in a fluid: swim to a target."""

import math

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, X, Y, Z, along_axis, offset, put, put_range
from envwrap.backends.dmc.tasks.tolerance import long_tail_tolerance
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

_ROOT_JOINTS = 3  # their entries in qpos


def parameters(find: Lookup) -> Parameters:
    return find.bodies("head") | find.geoms("nose", "target") | find.sensors("head_vel")


@inline
def _to_target(d: Ptr, task: Ptr, axis: int) -> float:
    """Return the way from the nose to the target, along one of the head's axes."""
    return along_axis(offset(d.geom_xpos, task.target, d.geom_xpos, task.nose), d.xmat, task.head, axis)


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joint angles, the way to the target, then each link's velocities in the plane."""
    out = put_range(out, d.qpos, _ROOT_JOINTS, m.nq)
    for axis in (X, Y):
        out = put(out, _to_target(d, task, axis))
    for velocimeter in range(task.head_vel, m.nsensordata, 6):  # each is followed by a gyro
        out = put_range(out, d.sensordata, velocimeter, velocimeter + 2)
        out = put(out, d.sensordata[velocimeter + 3 + Z])


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    radius = m.geom_size[3 * task.target]
    gap = math.hypot(_to_target(d, task, X), _to_target(d, task, Y)) - radius
    return long_tail_tolerance(gap, 5 * radius)
