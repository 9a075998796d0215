"""A fish in water: turn upright, or swim to a target."""

from envwrap.backends.dmc.tasks.common import (
    ZZ,
    Lookup,
    Parameters,
    distance,
    offset,
    put,
    put_hinges,
    put_in_frame,
    put_range,
)
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance
from envwrap.jit.kernels import Ptr


def parameters(find: Lookup) -> Parameters:
    return find.bodies("torso") | find.geoms("mouth", "target") | {"swims": find.is_task("fish", "Swim")}


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joint angles, the uprightness, any target as the mouth sees it, then the velocities."""
    out = put_hinges(out, m, d.qpos, m.jnt_qposadr)
    out = put(out, d.xmat[9 * task.torso + ZZ])
    if task.swims:
        to_target = offset(d.geom_xpos, task.target, d.geom_xpos, task.mouth)
        out = put_in_frame(out, to_target, d.geom_xmat, task.mouth)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward being upright. When swimming, seven eighths are for having the mouth at the target."""
    upright: float = d.xmat[9 * task.torso + ZZ]
    if not task.swims:
        return gaussian_tolerance(1.0 - upright, 1.0)
    radii = m.geom_size[3 * task.mouth] + m.geom_size[3 * task.target]
    gap = distance(d.geom_xpos, task.target, d.geom_xpos, task.mouth, 3) - radii
    return (7 * gaussian_tolerance(gap, 2 * radii) + (upright + 1) / 2) / 8
