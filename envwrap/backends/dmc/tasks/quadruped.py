"""The quadruped: walk or run."""

import math

from envwrap.backends.dmc.tasks.common import ZZ, Lookup, Parameters, put, put_range
from envwrap.backends.dmc.tasks.tolerance import linear_tolerance
from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_GYRO, _ACCELEROMETER = int(mujoco.mjtSensor.mjSENS_GYRO), int(mujoco.mjtSensor.mjSENS_ACCELEROMETER)
_FORCE, _TORQUE = int(mujoco.mjtSensor.mjSENS_FORCE), int(mujoco.mjtSensor.mjSENS_TORQUE)


def parameters(find: Lookup) -> Parameters:
    return find.bodies("torso") | find.sensors("velocimeter") | find.settings("desired_speed")


@inline
def _put_hinges(out: Ptr, m: Ptr, values: Ptr, addresses: Ptr) -> Ptr:
    """Write each hinge joint's entry of `values`."""
    for joint in range(m.njnt):
        if m.jnt_type[joint] == _HINGE:
            out = put(out, values[addresses[joint]])
    return out


@inline
def _put_sensors(out: Ptr, m: Ptr, d: Ptr, kind: int, other_kind: int, squash: bool) -> Ptr:
    """Write the 3-axis sensors of two kinds in the model's order, through `asinh` if `squash` is set."""
    for sensor in range(m.nsensor):
        if m.sensor_type[sensor] == kind or m.sensor_type[sensor] == other_kind:
            for axis in range(3):
                value = d.sensordata[m.sensor_adr[sensor] + axis]
                out = put(out, math.asinh(value) if squash else value)
    return out


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joints and actuators, the torso's speed and uprightness, the IMU, then the toes' forces."""
    out = _put_hinges(out, m, d.qpos, m.jnt_qposadr)
    out = _put_hinges(out, m, d.qvel, m.jnt_dofadr)
    out = put_range(out, d.act, 0, m.na)
    out = put_range(out, d.sensordata, task.velocimeter, task.velocimeter + 3)
    out = put(out, d.xmat[9 * task.torso + ZZ])
    out = _put_sensors(out, m, d, _GYRO, _ACCELEROMETER, False)
    _put_sensors(out, m, d, _FORCE, _TORQUE, True)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    upright = linear_tolerance(1.0 - d.xmat[9 * task.torso + ZZ], 2.0, 0.0)
    shortfall = task.desired_speed - d.sensordata[task.velocimeter]
    return upright * linear_tolerance(shortfall, task.desired_speed, 0.5)
