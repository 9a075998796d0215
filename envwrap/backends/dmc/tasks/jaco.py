"""The Jaco arm: reach a brick."""

import math
from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    bell,
    observation_of,
    put,
    put_range,
    reading,
    reward_of,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Array, Struct

_ARM, _FINGERS = 6, 3  # joints, which come first in the model
_RADIUS = 0.05
_BRICK_SENSORS = ("angular_velocity", "linear_velocity", "orientation", "position")

_TASK = Struct("Jaco", torques=Array(INDEX, _ARM), pinch=INDEX, brick=INDEX, sensors=Array(INDEX, 4))


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(
        torques=[
            reading(model, f"jaco_arm/{model.joint(i).name.split('/')[-1]}_torque") for i in range(_ARM)
        ],
        pinch=model.site("jaco_arm/jaco_hand/pinchsite").id,
        brick=model.body("duplo2x4/").id,
        sensors=[model.sensor(f"duplo2x4/{name}").id for name in _BRICK_SENSORS],
    )


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    for joint in range(_ARM):
        out = put(put(out, math.sin(d.qpos[joint])), math.cos(d.qpos[joint]))
    for joint in range(_ARM):
        torque = 0.0
        for axis in range(3):
            torque += d.sensordata[task.torques[joint] + axis] * m.jnt_axis[3 * joint + axis]
        out = put(out, math.copysign(math.log1p(abs(torque)), torque))
    out = put_range(out, d.qvel, 0, _ARM)
    out = put_range(out, d.qpos, _ARM, _ARM + _FINGERS)
    out = put_range(out, d.qvel, _ARM, _ARM + _FINGERS)
    out = put_range(out, d.site_xpos, 3 * task.pinch, 3 * task.pinch + 3)
    out = put_range(out, d.site_xmat, 9 * task.pinch, 9 * task.pinch + 9)
    for index in range(4):
        start = m.sensor_adr[task.sensors[index]]
        out = put_range(out, d.sensordata, start, start + m.sensor_dim[task.sensors[index]])


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    square = 0.0
    for axis in range(3):
        square += (d.site_xpos[3 * task.pinch + axis] - d.xpos[3 * task.brick + axis]) ** 2
    return bell(math.sqrt(square) - _RADIUS, _RADIUS)
