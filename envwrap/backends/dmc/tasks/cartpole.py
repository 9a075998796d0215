"""A cart with one or more poles: balance or swing up."""

from envwrap.backends.dmc.tasks.common import XZ, ZZ, Lookup, Parameters, put, put_range
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, in_bounds, small_control
from envwrap.jit.kernels import Ptr

_FIRST_POLE = 2  # after the world and the cart


def parameters(find: Lookup) -> Parameters:
    return find.settings("sparse")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the cart's position, the cosine and sine of each pole's angle, then the velocities."""
    out = put(out, d.qpos[0])
    for pole in range(_FIRST_POLE, m.nbody):
        out = put(out, d.xmat[9 * pole + ZZ])
        out = put(out, d.xmat[9 * pole + XZ])
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward upright poles on a centred cart. The dense reward also asks for small controls and speeds."""
    balanced, upright, fastest = in_bounds(d.qpos[0], -0.25, 0.25), 0.0, 0.0
    for pole in range(_FIRST_POLE, m.nbody):
        balanced *= in_bounds(d.xmat[9 * pole + ZZ], 0.995, 1.0)
        upright += (d.xmat[9 * pole + ZZ] + 1) / 2 / (m.nbody - _FIRST_POLE)
        fastest = max(fastest, abs(d.qvel[pole - 1]))
    if task.sparse:
        return balanced
    small_velocity = (1 + gaussian_tolerance(fastest, 5.0)) / 2
    centered = (1 + gaussian_tolerance(abs(d.qpos[0]), 2.0)) / 2
    return upright * small_control(m, d) * small_velocity * centered
