"""A ball on a string: catch it in the cup."""

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, X, Z, put_range
from envwrap.jit.kernels import Ptr


def parameters(find: Lookup) -> Parameters:
    return find.sites("target") | find.bodies("ball") | {"ball_geom": find.model.geom("ball").id}


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Return 1 if the whole ball is inside the target, and otherwise 0."""
    for axis in (X, Z):
        slack = m.site_size[3 * task.target + axis] - m.geom_size[3 * task.ball_geom]
        if abs(d.site_xpos[3 * task.target + axis] - d.xpos[3 * task.ball + axis]) >= slack:
            return 0.0
    return 1.0
