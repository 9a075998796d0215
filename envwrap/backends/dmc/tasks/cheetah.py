"""The planar cheetah: run."""

from envwrap.backends.dm_control_internals import Task
from envwrap.backends.dmc.tasks.common import Parameters, put_range, sensor_address
from envwrap.backends.dmc.tasks.tolerance import linear_tolerance
from envwrap.backends.mujoco.imports import MjModel
from envwrap.jit.kernels import Ptr

_SPEED = 10.0


def parameters(model: MjModel, task: Task) -> Parameters:
    return {"velocity": sensor_address(model, "torso_subtreelinvel")}


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 1, m.nq)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    return linear_tolerance(_SPEED - d.sensordata[task.velocity], _SPEED, 0.0)
