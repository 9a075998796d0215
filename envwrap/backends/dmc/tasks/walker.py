"""The planar walker: stand, walk or run."""

from envwrap.backends.dmc.tasks.common import XX, XZ, ZZ, Lookup, Parameters, Z, put, put_range
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, linear_tolerance
from envwrap.jit.kernels import Ptr

_STAND_HEIGHT = 1.2


def parameters(find: Lookup) -> Parameters:
    return find.bodies("torso") | find.sensors("torso_subtreelinvel") | find.settings("move_speed")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write each body's orientation, the torso's height, then the velocities."""
    for body in range(1, m.nbody):
        out = put(out, d.xmat[9 * body + XX])
        out = put(out, d.xmat[9 * body + XZ])
    out = put(out, d.xpos[3 * task.torso + Z])
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward standing upright, and moving at the task's speed if it has one."""
    tall = gaussian_tolerance(_STAND_HEIGHT - d.xpos[3 * task.torso + Z], _STAND_HEIGHT / 2)
    upright: float = (1 + d.xmat[9 * task.torso + ZZ]) / 2
    standing = (3 * tall + upright) / 4
    if task.move_speed == 0:
        return standing
    shortfall = task.move_speed - d.sensordata[task.torso_subtreelinvel]
    moving = linear_tolerance(shortfall, task.move_speed / 2, 0.5)
    return standing * (5 * moving + 1) / 6
