"""The quadruped: walk or run."""

import math
from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    NUMBER,
    ZZ,
    observation_of,
    put,
    put_range,
    ramp,
    reading,
    reward_of,
)
from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_GYRO, _ACCELEROMETER = int(mujoco.mjtSensor.mjSENS_GYRO), int(mujoco.mjtSensor.mjSENS_ACCELEROMETER)
_FORCE, _TORQUE = int(mujoco.mjtSensor.mjSENS_FORCE), int(mujoco.mjtSensor.mjSENS_TORQUE)

_TASK = Struct("Quadruped", torso=INDEX, velocity=INDEX, speed=NUMBER)


def parameters(model: Any, task: Any) -> Any:
    velocity = reading(model, "velocimeter")
    return _TASK.new(torso=model.body("torso").id, velocity=velocity, speed=task._desired_speed)


@inline
def _put_hinges(out: Ptr, m: Ptr, values: Ptr, addresses: Ptr) -> Ptr:
    for joint in range(m.njnt):
        if m.jnt_type[joint] == _HINGE:
            out = put(out, values[addresses[joint]])
    return out


@inline
def _put_sensors(out: Ptr, m: Ptr, d: Ptr, kind: int, other_kind: int, squash: bool) -> Ptr:
    for sensor in range(m.nsensor):
        if m.sensor_type[sensor] == kind or m.sensor_type[sensor] == other_kind:
            for axis in range(3):
                value = d.sensordata[m.sensor_adr[sensor] + axis]
                out = put(out, math.asinh(value) if squash else value)
    return out


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = _put_hinges(out, m, d.qpos, m.jnt_qposadr)
    out = _put_hinges(out, m, d.qvel, m.jnt_dofadr)
    out = put_range(out, d.act, 0, m.na)
    out = put_range(out, d.sensordata, task.velocity, task.velocity + 3)
    out = put(out, d.xmat[9 * task.torso + ZZ])
    out = _put_sensors(out, m, d, _GYRO, _ACCELEROMETER, False)
    _put_sensors(out, m, d, _FORCE, _TORQUE, True)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    upright = ramp(1.0 - d.xmat[9 * task.torso + ZZ], 2.0, 0.0)
    return upright * ramp(task.speed - d.sensordata[task.velocity], task.speed, 0.5)
