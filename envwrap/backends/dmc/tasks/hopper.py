"""The planar hopper: stand or hop."""

import math

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, Z, put, put_range
from envwrap.backends.dmc.tasks.tolerance import in_bounds, linear_tolerance, small_control
from envwrap.jit.kernels import Ptr

_SPEED = 2.0


def parameters(find: Lookup) -> Parameters:
    sensors = find.sensors("torso_subtreelinvel", "touch_toe", "touch_heel")
    return find.bodies("torso", "foot") | sensors | find.settings("hopping")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the positions without the horizontal one, the velocities, then the touch of toe and heel."""
    out = put_range(out, d.qpos, 1, m.nq)
    out = put_range(out, d.qvel, 0, m.nv)
    out = put(out, math.log1p(d.sensordata[task.touch_toe]))
    put(out, math.log1p(d.sensordata[task.touch_heel]))


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward standing: at speed when hopping, and otherwise with small controls."""
    standing = in_bounds(d.xipos[3 * task.torso + Z] - d.xipos[3 * task.foot + Z], 0.6, 2.0)
    if task.hopping:
        return standing * linear_tolerance(_SPEED - d.sensordata[task.torso_subtreelinvel], _SPEED / 2, 0.5)
    return standing * small_control(m, d)
