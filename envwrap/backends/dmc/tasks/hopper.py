"""The planar hopper: stand or hop."""

import math
from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    Z,
    observation_of,
    put,
    put_range,
    ramp,
    reading,
    reward_of,
    thrift,
    within,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_SPEED = 2.0

_TASK = Struct("Hopper", torso=INDEX, foot=INDEX, velocity=INDEX, toe=INDEX, heel=INDEX, hopping=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(
        torso=model.body("torso").id,
        foot=model.body("foot").id,
        velocity=reading(model, "torso_subtreelinvel"),
        toe=reading(model, "touch_toe"),
        heel=reading(model, "touch_heel"),
        hopping=task._hopping,
    )


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 1, m.nq)
    out = put_range(out, d.qvel, 0, m.nv)
    out = put(out, math.log1p(d.sensordata[task.toe]))
    put(out, math.log1p(d.sensordata[task.heel]))


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    standing = within(d.xipos[3 * task.torso + Z] - d.xipos[3 * task.foot + Z], 0.6, 2.0)
    if task.hopping:
        return standing * ramp(_SPEED - d.sensordata[task.velocity], _SPEED / 2, 0.5)
    return standing * thrift(m, d)
