"""A finger and a spinner: spin it, or turn it to a target."""

import math
from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    X,
    Z,
    observation_of,
    put,
    reading,
    reward_of,
    within,
)
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_SPIN_SPEED = 15.0
_SENSORS = (
    "proximal",
    "distal",
    "proximal_velocity",
    "distal_velocity",
    "hinge_velocity",
    "touchtop",
    "touchbottom",
    "tip",
    "target",
    "spinner",
)

_TASK = Struct("Finger", turning=INDEX, target_site=INDEX, **dict.fromkeys(_SENSORS, INDEX))


def parameters(model: Any, task: Any) -> Any:
    sensors = {name: reading(model, name) for name in _SENSORS}
    return _TASK.new(turning=hasattr(task, "_target_radius"), target_site=model.site("target").id, **sensors)


@inline
def _from_hinge(d: Ptr, task: Ptr, sensor: int, axis: int) -> Any:
    return d.sensordata[sensor + axis] - d.sensordata[task.spinner + axis]


@inline
def _gap_to_target(m: Ptr, d: Ptr, task: Ptr) -> Any:
    x = _from_hinge(d, task, task.target, X) - _from_hinge(d, task, task.tip, X)
    z = _from_hinge(d, task, task.target, Z) - _from_hinge(d, task, task.tip, Z)
    return math.sqrt(x * x + z * z) - m.site_size[3 * task.target_site]


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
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


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    if task.turning:
        return within(_gap_to_target(m, d, task), -math.inf, 0.0)
    return within(d.sensordata[task.hinge_velocity], -math.inf, -_SPIN_SPEED)
