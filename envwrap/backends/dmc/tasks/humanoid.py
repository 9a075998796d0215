"""The humanoid: stand, walk or run."""

import math

from envwrap.backends.dmc.tasks.common import ZX, ZZ, Lookup, Parameters, X, Y, Z, put, put_range
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, linear_tolerance, small_control
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr

_HEAD_HEIGHT = 1.4
_FREE_JOINT = 7  # its entries in qpos
_LIMBS = ("left_hand", "left_foot", "right_hand", "right_foot")


def parameters(find: Lookup) -> Parameters:
    ids = find.bodies("torso", "head") | {"limbs": [find.model.body(name).id for name in _LIMBS]}
    return ids | find.sensors("torso_subtreelinvel") | find.settings("move_speed", "pure_state")


@inline
def _put_from_torso(out: Ptr, d: Ptr, torso: int, body: int) -> Ptr:
    """Write a body's position in the torso's frame."""
    for axis in range(3):
        along = 0.0
        for k in range(3):
            along += (d.xpos[3 * body + k] - d.xpos[3 * torso + k]) * d.xmat[9 * torso + 3 * k + axis]
        out = put(out, along)
    return out


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joint angles, head height, limbs, torso's vertical and velocities, or just qpos and qvel."""
    out = put_range(out, d.qpos, 0 if task.pure_state else _FREE_JOINT, m.nq)
    if not task.pure_state:
        out = put(out, d.xpos[3 * task.head + Z])
        for limb in range(4):
            out = _put_from_torso(out, d, task.torso, task.limbs[limb])
        out = put_range(out, d.xmat, 9 * task.torso + ZX, 9 * task.torso + ZX + 3)
        out = put_range(out, d.sensordata, task.torso_subtreelinvel, task.torso_subtreelinvel + 3)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward standing upright with small controls, either still or at the task's speed."""
    standing = gaussian_tolerance(_HEAD_HEIGHT - d.xpos[3 * task.head + Z], _HEAD_HEIGHT / 4)
    upright = linear_tolerance(0.9 - d.xmat[9 * task.torso + ZZ], 1.9, 0.0)
    along_x, along_y = d.sensordata[task.torso_subtreelinvel + X], d.sensordata[task.torso_subtreelinvel + Y]
    if task.move_speed == 0:
        move = (gaussian_tolerance(abs(along_x), 2.0) + gaussian_tolerance(abs(along_y), 2.0)) / 2
    else:
        shortfall = task.move_speed - math.hypot(along_x, along_y)
        move = (5 * linear_tolerance(shortfall, task.move_speed, 0.0) + 1) / 6
    return small_control(m, d) * standing * upright * move
