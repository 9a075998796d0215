"""A finger and a spinner: spin it, or turn it to a target."""

import math

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, X, Z, put
from envwrap.backends.dmc.tasks.tolerance import in_bounds
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

_SPIN_SPEED = 15.0
_JOINT_SENSORS = ("proximal", "distal", "proximal_velocity", "distal_velocity", "hinge_velocity")
_SENSORS = (*_JOINT_SENSORS, "touchtop", "touchbottom", "tip", "target", "spinner")


def parameters(find: Lookup) -> Parameters:
    turning = find.is_task("finger", "Turn")
    return find.sensors(*_SENSORS) | {"turning": turning, "target_site": find.model.site("target").id}


@inline
def _from_hinge(d: Ptr, task: Ptr, sensor: int, axis: int) -> float:
    """Return one coordinate of a position sensor, relative to the spinner's hinge."""
    return float(d.sensordata[sensor + axis] - d.sensordata[task.spinner + axis])


@inline
def _gap_to_target(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Return the distance from the spinner's tip to the target's edge. It is negative inside."""
    x = _from_hinge(d, task, task.target, X) - _from_hinge(d, task, task.tip, X)
    z = _from_hinge(d, task, task.target, Z) - _from_hinge(d, task, task.tip, Z)
    return math.sqrt(x * x + z * z) - float(m.site_size[3 * task.target_site])


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the positions, velocities and touch, and for the turning tasks the target and its distance."""
    for sensor in (task.proximal, task.distal):
        out = put(out, d.sensordata[sensor])
    for axis in (X, Z):
        out = put(out, _from_hinge(d, task, task.tip, axis))
    for sensor in (task.proximal_velocity, task.distal_velocity, task.hinge_velocity):
        out = put(out, d.sensordata[sensor])
    for sensor in (task.touchtop, task.touchbottom):
        out = put(out, math.log1p(d.sensordata[sensor]))
    if task.turning:
        for axis in (X, Z):
            out = put(out, _from_hinge(d, task, task.target, axis))
        put(out, _gap_to_target(m, d, task))


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    if task.turning:
        return in_bounds(_gap_to_target(m, d, task), -math.inf, 0.0)
    return in_bounds(d.sensordata[task.hinge_velocity], -math.inf, -_SPIN_SPEED)
