"""The humanoid, and the one of the CMU motion captures: stand, walk or run."""

import math

from envwrap.backends.dmc.tasks.common import (
    ZX,
    ZY,
    ZZ,
    Lookup,
    Parameters,
    X,
    Y,
    Z,
    offset,
    put,
    put_in_frame,
    put_range,
    sensor_address,
)
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance, linear_tolerance, small_control
from envwrap.jit.kernels import Ptr

_HEAD_HEIGHT = 1.4
_FREE_JOINT = 7  # its entries in qpos
_LIMBS = ("hand", "foot")


def parameters(find: Lookup) -> Parameters:
    """Look up the bodies. The CMU humanoid has other names, and its torso's y axis points up."""
    cmu = find.is_task("humanoid_CMU", "HumanoidCMU")
    torso, sides = ("thorax", ("l", "r")) if cmu else ("torso", ("left_", "right_"))
    own: Parameters = {
        "torso": find.model.body(torso).id,
        "limbs": [find.model.body(side + limb).id for side in sides for limb in _LIMBS],
        "velocity": sensor_address(find.model, f"{torso}_subtreelinvel"),
        "up": ZY if cmu else ZZ,
    }
    pure_state: Parameters = {"pure_state": 0.0} if cmu else find.settings("pure_state")
    return own | find.bodies("head") | find.settings("move_speed") | pure_state


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    """Write the joint angles, head height, limbs, torso's vertical and velocities, or just qpos and qvel."""
    out = put_range(out, d.qpos, 0 if task.pure_state else _FREE_JOINT, m.nq)
    if not task.pure_state:
        out = put(out, d.xpos[3 * task.head + Z])
        for limb in range(4):
            out = put_in_frame(out, offset(d.xpos, task.limbs[limb], d.xpos, task.torso), d.xmat, task.torso)
        out = put_range(out, d.xmat, 9 * task.torso + ZX, 9 * task.torso + ZX + 3)
        out = put_range(out, d.sensordata, task.velocity, task.velocity + 3)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward standing upright with small controls, either still or at the task's speed."""
    standing = gaussian_tolerance(_HEAD_HEIGHT - d.xpos[3 * task.head + Z], _HEAD_HEIGHT / 4)
    upright = linear_tolerance(0.9 - d.xmat[9 * task.torso + task.up], 1.9, 0.0)
    along_x, along_y = d.sensordata[task.velocity + X], d.sensordata[task.velocity + Y]
    if task.move_speed == 0:
        move = (gaussian_tolerance(abs(along_x), 2.0) + gaussian_tolerance(abs(along_y), 2.0)) / 2
    else:
        shortfall = task.move_speed - math.hypot(along_x, along_y)
        move = (5 * linear_tolerance(shortfall, task.move_speed, 0.0) + 1) / 6
    return small_control(m, d) * standing * upright * move
