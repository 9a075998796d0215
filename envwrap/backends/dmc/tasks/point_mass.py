"""A point on a plane: move it to the centre."""

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, distance, put_range
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, small_control
from envwrap.jit.kernels import Ptr


def parameters(find: Lookup) -> Parameters:
    return find.geoms("pointmass", "target")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward being near the target with small controls."""
    radius = m.geom_size[3 * task.target]
    gap = distance(d.geom_xpos, task.target, d.geom_xpos, task.pointmass, 3)
    return gaussian_tolerance(gap - radius, radius) * small_control(m, d)
