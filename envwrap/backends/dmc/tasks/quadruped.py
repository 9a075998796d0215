"""The quadruped: walk, run, escape from a bowl, or fetch a ball."""

import math

from envwrap.backends.dmc.tasks.common import (
    ZZ,
    Lookup,
    Parameters,
    X,
    Y,
    Z,
    distance,
    minus,
    offset,
    put,
    put_hinges,
    put_in_frame,
    put_range,
    vector_at,
)
from envwrap.backends.dmc.tasks.tolerance import linear_tolerance
from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

_GYRO, _ACCELEROMETER = int(mujoco.mjtSensor.mjSENS_GYRO), int(mujoco.mjtSensor.mjSENS_ACCELEROMETER)
_FORCE, _TORQUE = int(mujoco.mjtSensor.mjSENS_FORCE), int(mujoco.mjtSensor.mjSENS_TORQUE)
_RANGEFINDER = int(mujoco.mjtSensor.mjSENS_RANGEFINDER)
_NO_HIT = -1.0  # a rangefinder's reading
_ESCAPE_UPRIGHT = math.cos(math.radians(20))


def parameters(find: Lookup) -> Parameters:
    """Look up what all the tasks need, then the ball and its target or else the speed."""
    model = find.model
    escapes, fetches = find.is_task("quadruped", "Escape"), find.is_task("quadruped", "Fetch")
    found = find.bodies("torso") | find.sensors("velocimeter") | find.sites("workspace")
    found |= {"escapes": escapes, "fetches": fetches, "desired_speed": 0.0}
    found |= dict.fromkeys(("ball", "target", "floor", "ball_geom", "ball_dof"), 0)
    if fetches:
        found |= find.bodies("ball") | find.sites("target") | find.geoms("floor")
        found |= {"ball_geom": model.geom("ball").id, "ball_dof": int(model.joint("ball_root").dofadr[0])}
    elif not escapes:
        found |= find.settings("desired_speed")
    return found


@inline
def _put_sensors(out: Ptr, m: Ptr, d: Ptr, kind: int, other_kind: int, squash: bool) -> Ptr:
    """Write the 3-axis sensors of two kinds in the model's order, through `asinh` if `squash` is set."""
    for sensor in range(m.nsensor):
        if m.sensor_type[sensor] == kind or m.sensor_type[sensor] == other_kind:
            for axis in range(3):
                value = d.sensordata[m.sensor_adr[sensor] + axis]
                out = put(out, math.asinh(value) if squash else value)
    return out


@inline
def _put_terrain(out: Ptr, m: Ptr, d: Ptr, task: Ptr) -> None:
    """Write the world's origin as the torso sees it, then the rangefinders."""
    out = put_in_frame(out, offset(d.xpos, 0, d.xpos, task.torso), d.xmat, task.torso)
    for sensor in range(m.nsensor):
        if m.sensor_type[sensor] == _RANGEFINDER:
            reading = d.sensordata[m.sensor_adr[sensor]]
            out = put(out, 1.0 if reading == _NO_HIT else math.tanh(reading))


@inline
def _put_ball(out: Ptr, d: Ptr, task: Ptr) -> None:
    """Write the ball's position, velocity and spin, then the target, all as the torso sees them."""
    for vector in (
        offset(d.xpos, task.ball, d.xpos, task.torso),
        minus(vector_at(d.qvel, task.ball_dof), vector_at(d.qvel, 0)),
        vector_at(d.qvel, task.ball_dof + 3),
        offset(d.site_xpos, task.target, d.xpos, task.torso),
    ):
        out = put_in_frame(out, vector, d.xmat, task.torso)


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joints and actuators, the torso's speed and uprightness, the IMU, then the toes' forces."""
    out = put_hinges(out, m, d.qpos, m.jnt_qposadr)
    out = put_hinges(out, m, d.qvel, m.jnt_dofadr)
    out = put_range(out, d.act, 0, m.na)
    out = put_range(out, d.sensordata, task.velocimeter, task.velocimeter + 3)
    out = put(out, d.xmat[9 * task.torso + ZZ])
    out = _put_sensors(out, m, d, _GYRO, _ACCELEROMETER, False)
    out = _put_sensors(out, m, d, _FORCE, _TORQUE, True)
    if task.escapes:
        _put_terrain(out, m, d, task)
    elif task.fetches:
        _put_ball(out, d, task)


@inline
def _escaped(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Return the share of the way from the origin to the terrain's edge that has been covered."""
    place = vector_at(d.site_xpos, 3 * task.workspace)
    covered = math.sqrt(place[X] ** 2 + place[Y] ** 2 + place[Z] ** 2)
    return linear_tolerance(m.hfield_size[0] - covered, m.hfield_size[0], 0.0)


@inline
def _fetched(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Return how near the ball is to the quadruped, and up to twice that as it nears the target."""
    arena = m.geom_size[3 * task.floor] * math.sqrt(2.0)
    reach = m.site_size[3 * task.workspace] + m.geom_size[3 * task.ball_geom]
    reached = linear_tolerance(
        distance(d.site_xpos, task.workspace, d.xpos, task.ball, 2) - reach, arena, 0.0
    )
    gap = distance(d.site_xpos, task.target, d.xpos, task.ball, 2) - m.site_size[3 * task.target]
    return reached * (1 + linear_tolerance(gap, arena, 0.0)) / 2


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward being upright, times the task's own progress."""
    enough = _ESCAPE_UPRIGHT if task.escapes else 1.0
    upright = linear_tolerance(enough - d.xmat[9 * task.torso + ZZ], 1.0 + enough, 0.0)
    if task.escapes:
        return upright * _escaped(m, d, task)
    if task.fetches:
        return upright * _fetched(m, d, task)
    shortfall = task.desired_speed - d.sensordata[task.velocimeter]
    return upright * linear_tolerance(shortfall, task.desired_speed, 0.5)
