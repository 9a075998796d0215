"""Measures a body's features in compiled code, and passes them to a formula of `rewards.py`."""

import functools
import math
import types

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.dmc.extras.rewards import HELPERS, REWARDS, Formula
from envwrap.backends.dmc.tasks.common import ZZ, X, Y, Z, reward_kernel, sensor_address
from envwrap.backends.mujoco.imports import MjModel
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Kernel, Ptr, c_function, kernel
from envwrap.jit.structs import InlineArray, Struct, on_stack

# What the formulas read. A body part's name stands for the height of its origin, and a plural for the mean of
# left and right. Each domain fills in only the features that its formulas use.
_FEATURES = Struct(
    "BodyFeatures",
    stature=np.float64,  # the torso's height when standing
    height=np.float64,  # of the torso
    above_foot=np.float64,  # the hopper's height: from its foot's centre of mass to its torso's
    center_height=np.float64,  # of the centre of mass
    up=np.float64,  # 1 with the torso upright, -1 upside down
    speed=np.float64,  # forwards; the quadruped's is in any direction
    spin=np.float64,  # angular momentum, forwards
    thighs=np.float64,
    legs=np.float64,
    feet=np.float64,
    hands=np.float64,
    hand_speed=np.float64,  # of the faster hand, along x
    left_foot=np.float64,  # the cheetah's back foot
    right_foot=np.float64,  # the cheetah's front foot
    low_foot=np.float64,  # the quadruped's is the mean of its two lowest
    high_foot=np.float64,
    kicks=np.int64,  # whether the higher foot is in front
    feet_offset=np.float64,  # how far the feet are from under the hips, beyond 0.1
    low_leg=np.float64,
    high_leg=np.float64,
    low_leg_up=np.float64,  # like `up`, for the lower leg
    high_thigh_up=np.float64,  # like `up`, for the thigh of the higher leg
)

_LEFT, _RIGHT = 0, 1
# The ids of a domain's bodies, and the addresses of its sensors.
_PARAMETERS = Struct(
    "BodyParameters",
    formula=np.int64,  # the address of the formula's kernel
    stature=np.float64,
    torso=np.int64,
    velocity=np.int64,
    center=np.int64,
    thighs=InlineArray(np.int64, 2),
    legs=InlineArray(np.int64, 2),
    hands=InlineArray(np.int64, 2),
    feet=InlineArray(np.int64, 4),
)

_call_formula = c_function(np.float64)
for _helper in HELPERS:
    inline(_helper)


@inline
def _z(d: Ptr, body: int) -> float:
    return float(d.xpos[3 * body + Z])


@inline
def _mean_z(d: Ptr, pair: Ptr) -> float:
    return (_z(d, pair[_LEFT]) + _z(d, pair[_RIGHT])) / 2


@inline
def _measure_planar(d: Ptr, ids: Ptr, p: Ptr) -> None:
    """Fill in the features that all planar bodies have."""
    p.height, p.up = _z(d, ids.torso), d.xmat[9 * ids.torso + ZZ]
    p.above_foot = d.xipos[3 * ids.torso + Z] - d.xipos[3 * ids.feet[_LEFT] + Z]
    p.speed, p.spin = d.sensordata[ids.velocity], d.subtree_angmom[3 * ids.torso + Y]
    left, right = _z(d, ids.feet[_LEFT]), _z(d, ids.feet[_RIGHT])
    p.left_foot, p.right_foot = left, right
    p.feet, p.low_foot, p.high_foot = (left + right) / 2, min(left, right), max(left, right)


@reward_kernel(_PARAMETERS)
def _biped(m: Ptr, d: Ptr, ids: Ptr) -> float:
    """Return the reward of the walker or the stickman."""
    p = on_stack(_FEATURES)
    _measure_planar(d, ids, p)
    p.stature = ids.stature
    p.thighs, p.legs, p.hands = _mean_z(d, ids.thighs), _mean_z(d, ids.legs), _mean_z(d, ids.hands)
    raised = _RIGHT if _z(d, ids.feet[_RIGHT]) > _z(d, ids.feet[_LEFT]) else _LEFT
    p.kicks = d.xpos[3 * ids.feet[raised] + X] > d.xpos[3 * ids.feet[1 - raised] + X]
    p.feet_offset = p.hand_speed = 0.0
    for side in range(2):
        offset = abs(d.xpos[3 * ids.feet[side] + X] - d.xpos[3 * ids.thighs[side] + X])
        p.feet_offset += max(offset - 0.1, 0.0) / 2
        p.hand_speed = max(p.hand_speed, abs(d.subtree_linvel[3 * ids.hands[side] + X]))
    left, right = _z(d, ids.legs[_LEFT]), _z(d, ids.legs[_RIGHT])
    p.low_leg, p.high_leg = min(left, right), max(left, right)
    p.low_leg_up = d.xmat[9 * ids.legs[_RIGHT if right < left else _LEFT] + ZZ]
    p.high_thigh_up = d.xmat[9 * ids.thighs[_RIGHT if right > left else _LEFT] + ZZ]
    return float(_call_formula(ids.formula, p))


@reward_kernel(_PARAMETERS)
def _planar(m: Ptr, d: Ptr, ids: Ptr) -> float:
    """Return the reward of the cheetah or the hopper."""
    p = on_stack(_FEATURES)
    _measure_planar(d, ids, p)
    return float(_call_formula(ids.formula, p))


@reward_kernel(_PARAMETERS)
def _quadruped(m: Ptr, d: Ptr, ids: Ptr) -> float:
    """Return the quadruped's reward."""
    p = on_stack(_FEATURES)
    p.height, p.up = _z(d, ids.torso), d.xmat[9 * ids.torso + ZZ]
    p.center_height = d.sensordata[ids.center + Z]
    sensors, at = d.sensordata, ids.velocity
    p.speed = math.sqrt(sensors[at + X] ** 2 + sensors[at + Y] ** 2 + sensors[at + Z] ** 2)
    p.low_foot, p.high_foot = math.inf, -math.inf
    for first in range(4):
        for second in range(first):
            pair = (_z(d, ids.feet[first]) + _z(d, ids.feet[second])) / 2
            p.low_foot, p.high_foot = min(p.low_foot, pair), max(p.high_foot, pair)
    return float(_call_formula(ids.formula, p))


_SIDES = ("left", "right")
_BIPED = {"thighs": "thigh", "legs": "leg", "feet": "foot"}
_LIMBS = {
    "walker": {group: [f"{side}_{limb}" for side in _SIDES] for group, limb in _BIPED.items()},
    "cheetah": {"feet": ["bfoot", "ffoot"]},
    "hopper": {"feet": ["foot", "foot"]},
    "quadruped": {"feet": [f"toe_{end}_{side}" for end in ("front", "back") for side in _SIDES]},
}
_LIMBS["stickman"] = _LIMBS["walker"] | {"hands": ["left_hand", "right_hand"]}
_KERNELS = {"cheetah": _planar, "hopper": _planar, "quadruped": _quadruped}  # the others are bipeds
_STATURES = {"walker": 1.2, "stickman": 1.15}


@functools.cache
def _compiled_formula(formula: Formula, name: str) -> Kernel:
    """Return the kernel of a task's formula."""
    # Numba tells cached functions apart by name, so each needs its own.
    named = types.FunctionType(formula.__code__, formula.__globals__)
    named.__qualname__ = name
    return kernel(_FEATURES, result=np.float64, version=str(_FEATURES.record))(named)


def compile_reward(domain: str, task: str, model: MjModel) -> tuple[Kernel, NDArray[np.void]]:
    """Return an extra task's reward kernel, and its parameters for this model."""
    return compile_formula(domain, REWARDS[domain][task], f"{domain}_{task}", model)


def compile_formula(
    domain: str, formula: Formula, name: str, model: MjModel
) -> tuple[Kernel, NDArray[np.void]]:
    """Return the reward kernel of a formula with a unique name, and its parameters for this model."""
    ids = _PARAMETERS.new(
        formula=_compiled_formula(formula, name).address,
        stature=_STATURES.get(domain, 0.0),
        torso=model.body("torso").id,
        velocity=sensor_address(model, "velocimeter" if domain == "quadruped" else "torso_subtreelinvel"),
        center=sensor_address(model, "center_of_mass") if domain == "quadruped" else 0,
    )
    for group, names in _LIMBS[domain].items():
        ids[group][0, : len(names)] = [model.body(body).id for body in names]
    return _KERNELS.get(domain, _biped), ids
