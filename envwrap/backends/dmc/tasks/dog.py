"""The dog: stand, move at a speed, or fetch a ball."""

import math

from envwrap.backends.dmc.tasks.common import (
    ZX,
    ZZ,
    Lookup,
    Parameters,
    Vector,
    X,
    Y,
    Z,
    along_axis,
    distance,
    minus,
    offset,
    put,
    put_hinges,
    put_in_frame,
    put_range,
    sensor_address,
    vector_at,
)
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, linear_tolerance, reciprocal_tolerance
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

MEASURED = ("stand_height", "body_weight")

_UPRIGHT = math.cos(math.radians(30))
_BITE_MARGIN = 2.0  # metres
_VECTOR_SENSORS = ("accelerometer", "velocimeter", "gyro", "foot_L", "foot_R", "hand_L", "hand_R")
_TOUCH_SENSORS = ("palm_L", "palm_R", "sole_L", "sole_R")
_VECTOR_COUNT, _TOUCH_COUNT = len(_VECTOR_SENSORS), len(_TOUCH_SENSORS)


def parameters(find: Lookup) -> Parameters:
    """Look up what all the tasks need, then the speed or the ball of those that have one."""
    moves, fetches = find.is_task("dog", "Move"), find.is_task("dog", "Fetch")
    found: Parameters = {
        "vector_sensors": [sensor_address(find.model, name) for name in _VECTOR_SENSORS],
        "touch_sensors": [sensor_address(find.model, name) for name in _TOUCH_SENSORS],
        "stand_height": [0.0, 0.0],  # of the torso and the pelvis
        "body_weight": 0.0,
        "moves": moves,
        "fetches": fetches,
    }
    found |= find.bodies("skull", "torso", "pelvis") | find.sensors("torso_linvel") | find.geoms("floor")
    found |= find.sites("head", "upper_bite", "lower_bite")
    found |= find.settings("move_speed") if moves else {"move_speed": 0.0}
    return found | (find.geoms("ball", "target") if fetches else {"ball": 0, "target": 0})


@inline
def _velocity(m: Ptr, d: Ptr, body: int, positions: Ptr, row: int) -> Vector:
    """Return the velocity of a point of a body. `cvel` holds that of its tree's centre of mass."""
    spin, linear = vector_at(d.cvel, 6 * body), vector_at(d.cvel, 6 * body + 3)
    arm = offset(positions, row, d.subtree_com, m.body_rootid[body])
    return (
        linear[X] + spin[Y] * arm[Z] - spin[Z] * arm[Y],
        linear[Y] + spin[Z] * arm[X] - spin[X] * arm[Z],
        linear[Z] + spin[X] * arm[Y] - spin[Y] * arm[X],
    )


@inline
def _put_ball(out: Ptr, m: Ptr, d: Ptr, task: Ptr) -> None:
    """Write the ball's position and velocity, then the target, all as the head sees them."""
    ball_velocity = _velocity(m, d, m.geom_bodyid[task.ball], d.geom_xpos, task.ball)
    for vector in (
        offset(d.geom_xpos, task.ball, d.site_xpos, task.head),
        minus(ball_velocity, _velocity(m, d, m.site_bodyid[task.head], d.site_xpos, task.head)),
        offset(d.geom_xpos, task.target, d.site_xpos, task.head),
    ):
        out = put_in_frame(out, vector, d.site_xmat, task.head)


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joints, heights, verticals, velocity, sensors and actuators, then any ball."""
    out = put_hinges(out, m, d.qpos, m.jnt_qposadr)
    out = put_hinges(out, m, d.qvel, m.jnt_dofadr)
    for body in (task.torso, task.pelvis):
        out = put(out, d.xpos[3 * body + Z])
    for body in (task.skull, task.torso, task.pelvis):
        out = put_range(out, d.xmat, 9 * body + ZX, 9 * body + ZX + 3)
    out = put_in_frame(out, vector_at(d.sensordata, task.torso_linvel), d.xmat, task.torso)
    for sensor in range(_VECTOR_COUNT):
        out = put_range(out, d.sensordata, task.vector_sensors[sensor], task.vector_sensors[sensor] + 3)
    for sensor in range(_TOUCH_COUNT):
        out = put(out, d.sensordata[task.touch_sensors[sensor]])
    out = put_range(out, d.act, 0, m.na)
    if task.fetches:
        _put_ball(out, m, d, task)


@inline
def _standing(d: Ptr, task: Ptr) -> float:
    """Return 1 if the dog is high enough and upright, with its weight on its feet."""
    total, touch = 1.0, 0.0
    for body, height in ((task.torso, task.stand_height[0]), (task.pelvis, task.stand_height[1])):
        total *= gaussian_tolerance(height - d.xpos[3 * body + Z], height)
    for body in (task.skull, task.torso, task.pelvis):
        total *= linear_tolerance(_UPRIGHT - d.xmat[9 * body + ZZ], _UPRIGHT + 1, 0.0)
    for sensor in range(_TOUCH_COUNT):
        touch += d.sensordata[task.touch_sensors[sensor]]
    if touch >= task.body_weight:  # as always without gravity, where the margin is 0
        return total
    return total * linear_tolerance(task.body_weight - touch, task.body_weight, 0.9)


@inline
def _moving(d: Ptr, task: Ptr) -> float:
    """Return 1 if the dog goes forward at between once and twice the task's speed."""
    speed = along_axis(vector_at(d.sensordata, task.torso_linvel), d.xmat, task.torso, X)
    excess = max(task.move_speed - speed, speed - 2 * task.move_speed)
    return (4 * linear_tolerance(excess, max(1.0, task.move_speed), 0.0) + 1) / 5


@inline
def _fetching(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Return 1 if the ball is at the target. Until it is near there, the mouth must be at the ball."""
    radius, gap = m.geom_size[3 * task.target], distance(d.geom_xpos, task.ball, d.geom_xpos, task.target, 3)
    brought = (reciprocal_tolerance(gap - radius, m.geom_size[3 * task.floor]) + 1) / 2
    if gap < 2 * radius:
        return brought
    to_mouth = 0.0
    for jaw in (task.upper_bite, task.lower_bite):
        to_mouth += distance(d.geom_xpos, task.ball, d.site_xpos, jaw, 3) / 2
    reached = reciprocal_tolerance(to_mouth - m.site_size[3 * task.upper_bite], _BITE_MARGIN)
    return brought * (6 * reached + 1) / 7


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward standing, times moving or fetching if that is the task."""
    if task.moves:
        return _standing(d, task) * _moving(d, task)
    return _standing(d, task) * _fetching(m, d, task) if task.fetches else _standing(d, task)
