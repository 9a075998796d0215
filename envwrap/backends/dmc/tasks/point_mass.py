"""A point on a plane: move it to the centre."""

from envwrap.backends.dm_control_internals import Task
from envwrap.backends.dmc.tasks.common import Parameters, distance, put_range
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, small_control
from envwrap.backends.mujoco.imports import MjModel
from envwrap.jit.kernels import Ptr


def parameters(model: MjModel, task: Task) -> Parameters:
    return {"mass": model.geom("pointmass").id, "target": model.geom("target").id}


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward being near the target with small controls."""
    radius = m.geom_size[3 * task.target]
    return gaussian_tolerance(
        distance(d.geom_xpos, task.target, d.geom_xpos, task.mass, 3) - radius, radius
    ) * small_control(m, d)
