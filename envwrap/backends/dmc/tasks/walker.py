"""The planar walker: stand, walk or run."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    NUMBER,
    XX,
    XZ,
    ZZ,
    Z,
    bell,
    observation_of,
    put,
    put_range,
    ramp,
    reading,
    reward_of,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_STAND_HEIGHT = 1.2

_TASK = Struct("Walker", torso=INDEX, velocity=INDEX, speed=NUMBER)


def parameters(model: Any, task: Any) -> Any:
    velocity = reading(model, "torso_subtreelinvel")
    return _TASK.new(torso=model.body("torso").id, velocity=velocity, speed=task._move_speed)


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    for body in range(1, m.nbody):
        out = put(out, d.xmat[9 * body + XX])
        out = put(out, d.xmat[9 * body + XZ])
    out = put(out, d.xpos[3 * task.torso + Z])
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    tall = bell(_STAND_HEIGHT - d.xpos[3 * task.torso + Z], _STAND_HEIGHT / 2)
    upright = (1 + d.xmat[9 * task.torso + ZZ]) / 2
    standing = (3 * tall + upright) / 4
    if task.speed == 0:
        return standing
    moving = ramp(task.speed - d.sensordata[task.velocity], task.speed / 2, 0.5)
    return standing * (5 * moving + 1) / 6
