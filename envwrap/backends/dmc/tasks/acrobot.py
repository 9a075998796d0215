"""A double pendulum with a motor at the elbow: swing it up."""

from envwrap.backends.dmc.tasks.common import XZ, ZZ, Lookup, Parameters, distance, put, put_range
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, in_bounds
from envwrap.jit.kernels import Ptr


def parameters(find: Lookup) -> Parameters:
    return find.bodies("upper_arm", "lower_arm") | find.sites("tip", "target") | find.settings("sparse")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the arms' orientations, then the velocities."""
    for element in (XZ, ZZ):
        out = put(out, d.xmat[9 * task.upper_arm + element])
        out = put(out, d.xmat[9 * task.lower_arm + element])
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    gap, radius = distance(d.site_xpos, task.target, d.site_xpos, task.tip, 3), m.site_size[3 * task.target]
    return in_bounds(gap, 0.0, radius) if task.sparse else gaussian_tolerance(gap - radius, 1.0)
