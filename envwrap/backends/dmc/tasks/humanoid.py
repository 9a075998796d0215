"""The humanoid: stand, walk or run."""

import math
from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    NUMBER,
    ZX,
    ZZ,
    X,
    Y,
    Z,
    bell,
    observation_of,
    put,
    put_range,
    ramp,
    reading,
    reward_of,
    thrift,
)
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Array, Struct

_HEAD_HEIGHT = 1.4
_FREE_JOINT = 7  # positions
_LIMBS = ("left_hand", "left_foot", "right_hand", "right_foot")

_TASK = Struct(
    "Humanoid", torso=INDEX, head=INDEX, limbs=Array(INDEX, 4), velocity=INDEX, speed=NUMBER, pure_state=INDEX
)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(
        torso=model.body("torso").id,
        head=model.body("head").id,
        limbs=[model.body(name).id for name in _LIMBS],
        velocity=reading(model, "torso_subtreelinvel"),
        speed=task._move_speed,
        pure_state=task._pure_state,
    )


@inline
def _put_from_torso(out: Ptr, d: Ptr, torso: int, body: int) -> Ptr:
    for axis in range(3):
        along = 0.0
        for k in range(3):
            along += (d.xpos[3 * body + k] - d.xpos[3 * torso + k]) * d.xmat[9 * torso + 3 * k + axis]
        out = put(out, along)
    return out


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0 if task.pure_state else _FREE_JOINT, m.nq)
    if not task.pure_state:
        out = put(out, d.xpos[3 * task.head + Z])
        for limb in range(4):
            out = _put_from_torso(out, d, task.torso, task.limbs[limb])
        out = put_range(out, d.xmat, 9 * task.torso + ZX, 9 * task.torso + ZX + 3)
        out = put_range(out, d.sensordata, task.velocity, task.velocity + 3)
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    tall = bell(_HEAD_HEIGHT - d.xpos[3 * task.head + Z], _HEAD_HEIGHT / 4)
    upright = ramp(0.9 - d.xmat[9 * task.torso + ZZ], 1.9, 0.0)
    along_x, along_y = d.sensordata[task.velocity + X], d.sensordata[task.velocity + Y]
    if task.speed == 0:
        pace = (bell(abs(along_x), 2.0) + bell(abs(along_y), 2.0)) / 2
    else:
        pace = (5 * ramp(task.speed - math.hypot(along_x, along_y), task.speed, 0.0) + 1) / 6
    return thrift(m, d) * tall * upright * pace
