"""The Jaco arm: reach a brick."""

import math

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, distance, put, put_range, sensor_address
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance
from envwrap.jit.kernels import Ptr

_ARM, _FINGERS = 6, 3  # joints, which come first in the model
_RADIUS = 0.05
_BRICK_SENSORS = ("angular_velocity", "linear_velocity", "orientation", "position")


def parameters(find: Lookup) -> Parameters:
    """Look up the arm's torque sensors, the pinch site, the brick, and the brick's sensors."""
    model = find.model
    return {
        "torques": [sensor_address(model, f"{model.joint(joint).name}_torque") for joint in range(_ARM)],
        "pinch": model.site("jaco_arm/jaco_hand/pinchsite").id,
        "brick": model.body("duplo2x4/").id,
        "sensors": [model.sensor(f"duplo2x4/{name}").id for name in _BRICK_SENSORS],
    }


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the arm's angles, torques and speeds, the fingers, the pinch site's pose, then the brick."""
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


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    gap = distance(d.site_xpos, task.pinch, d.xpos, task.brick, 3)
    return gaussian_tolerance(gap - _RADIUS, _RADIUS)
