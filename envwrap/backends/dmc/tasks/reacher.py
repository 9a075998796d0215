"""A two-link arm: touch the target."""

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, X, Y, distance, put, put_range
from envwrap.backends.dmc.tasks.tolerance import in_bounds
from envwrap.jit.kernels import Ptr


def parameters(find: Lookup) -> Parameters:
    return find.geoms("finger", "target")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joint angles, the vector from the finger to the target, then the velocities."""
    out = put_range(out, d.qpos, 0, m.nq)
    for axis in (X, Y):
        out = put(out, d.geom_xpos[3 * task.target + axis] - d.geom_xpos[3 * task.finger + axis])
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    radii = m.geom_size[3 * task.target] + m.geom_size[3 * task.finger]
    return in_bounds(distance(d.geom_xpos, task.target, d.geom_xpos, task.finger, 2), 0.0, radii)
