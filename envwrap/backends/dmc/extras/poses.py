"""Measuring a body's pose in compiled code, and handing it to a formula."""

import functools
import math
import types
from typing import Any

from numpy.typing import NDArray

from envwrap.backends.dmc.extras.formulas import HELPERS, REWARDS
from envwrap.backends.dmc.tasks.common import INDEX, NUMBER, ZZ, X, Y, Z, reading, reward_of
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Kernel, Ptr, c_function, kernel
from envwrap.jit.structs import Array, Struct, on_stack

# Heights are of bodies' origins, and a plural is the mean of left and right. A body fills those that it has.
_POSE = Struct(
    "Pose",
    stature=NUMBER,  # the torso's height when standing
    height=NUMBER,  # of the torso; the hopper's is above its foot
    center_height=NUMBER,  # of the centre of mass
    up=NUMBER,  # 1 with the torso upright, -1 upside down
    speed=NUMBER,  # forwards; the quadruped's is in any direction
    spin=NUMBER,  # angular momentum, forwards
    thighs=NUMBER,
    legs=NUMBER,
    feet=NUMBER,
    hands=NUMBER,
    hand_speed=NUMBER,  # of the faster hand, along x
    low_foot=NUMBER,  # the quadruped's is the mean of its two lowest
    high_foot=NUMBER,
    kicks=INDEX,  # whether the higher foot is in front
    feet_astray=NUMBER,  # how far they are from under the hips, beyond 0.1
    low_leg=NUMBER,
    high_leg=NUMBER,
    low_leg_up=NUMBER,
    high_thigh_up=NUMBER,  # on the side of the higher leg
)

_LEFT, _RIGHT = 0, 1
_BODY = Struct(
    "Body",
    formula=INDEX,  # a kernel's address
    stature=NUMBER,
    torso=INDEX,
    velocity=INDEX,
    center=INDEX,
    thighs=Array(INDEX, 2),
    legs=Array(INDEX, 2),
    hands=Array(INDEX, 2),
    feet=Array(INDEX, 4),
)

_call_formula = c_function(NUMBER)
for _helper in HELPERS:
    inline(_helper)


@inline
def _z(d: Ptr, body: int) -> Any:
    return d.xpos[3 * body + Z]


@inline
def _mean_z(d: Ptr, pair: Ptr) -> Any:
    return (_z(d, pair[_LEFT]) + _z(d, pair[_RIGHT])) / 2


@inline
def _measure_planar(d: Ptr, body: Ptr, p: Ptr) -> None:
    p.height, p.up = _z(d, body.torso), d.xmat[9 * body.torso + ZZ]
    p.speed, p.spin = d.sensordata[body.velocity], d.subtree_angmom[3 * body.torso + Y]
    left, right = _z(d, body.feet[_LEFT]), _z(d, body.feet[_RIGHT])
    p.feet, p.low_foot, p.high_foot = (left + right) / 2, min(left, right), max(left, right)


@reward_of(_BODY)
def _biped(m: Ptr, d: Ptr, body: Ptr) -> Any:
    p = on_stack(_POSE)
    _measure_planar(d, body, p)
    p.stature = body.stature
    p.thighs, p.legs, p.hands = _mean_z(d, body.thighs), _mean_z(d, body.legs), _mean_z(d, body.hands)
    raised = _RIGHT if _z(d, body.feet[_RIGHT]) > _z(d, body.feet[_LEFT]) else _LEFT
    p.kicks = d.xpos[3 * body.feet[raised] + X] > d.xpos[3 * body.feet[1 - raised] + X]
    p.feet_astray = p.hand_speed = 0.0
    for side in range(2):
        offset = abs(d.xpos[3 * body.feet[side] + X] - d.xpos[3 * body.thighs[side] + X])
        p.feet_astray += max(offset - 0.1, 0.0) / 2
        p.hand_speed = max(p.hand_speed, abs(d.subtree_linvel[3 * body.hands[side] + X]))
    left, right = _z(d, body.legs[_LEFT]), _z(d, body.legs[_RIGHT])
    p.low_leg, p.high_leg = min(left, right), max(left, right)
    p.low_leg_up = d.xmat[9 * body.legs[_RIGHT if right < left else _LEFT] + ZZ]
    p.high_thigh_up = d.xmat[9 * body.thighs[_RIGHT if right > left else _LEFT] + ZZ]
    return _call_formula(body.formula, p)


@reward_of(_BODY)
def _cheetah(m: Ptr, d: Ptr, body: Ptr) -> Any:
    p = on_stack(_POSE)
    _measure_planar(d, body, p)
    return _call_formula(body.formula, p)


@reward_of(_BODY)
def _hopper(m: Ptr, d: Ptr, body: Ptr) -> Any:
    p = on_stack(_POSE)
    _measure_planar(d, body, p)
    p.height = d.xipos[3 * body.torso + Z] - d.xipos[3 * body.feet[0] + Z]
    return _call_formula(body.formula, p)


@reward_of(_BODY)
def _quadruped(m: Ptr, d: Ptr, body: Ptr) -> Any:
    p = on_stack(_POSE)
    p.height, p.up = _z(d, body.torso), d.xmat[9 * body.torso + ZZ]
    p.center_height = d.sensordata[body.center + Z]
    sensors, at = d.sensordata, body.velocity
    p.speed = math.sqrt(sensors[at + X] ** 2 + sensors[at + Y] ** 2 + sensors[at + Z] ** 2)
    p.low_foot, p.high_foot = math.inf, -math.inf
    for first in range(4):
        for second in range(first):
            pair = (_z(d, body.feet[first]) + _z(d, body.feet[second])) / 2
            p.low_foot, p.high_foot = min(p.low_foot, pair), max(p.high_foot, pair)
    return _call_formula(body.formula, p)


_SIDES = ("left", "right")
_BIPED = {"thighs": "thigh", "legs": "leg", "feet": "foot"}
_LIMBS = {
    "walker": {group: [f"{side}_{limb}" for side in _SIDES] for group, limb in _BIPED.items()},
    "cheetah": {"feet": ["bfoot", "ffoot"]},
    "hopper": {"feet": ["foot", "foot"]},
    "quadruped": {"feet": [f"toe_{end}_{side}" for end in ("front", "back") for side in _SIDES]},
}
_LIMBS["stickman"] = _LIMBS["walker"] | {"hands": ["left_hand", "right_hand"]}
_KERNELS = {
    "walker": _biped,
    "stickman": _biped,
    "cheetah": _cheetah,
    "hopper": _hopper,
    "quadruped": _quadruped,
}
_STATURES = {"walker": 1.2, "stickman": 1.15}


@functools.cache
def _compiled_formula(domain: str, task: str) -> Kernel:
    # Numba tells cached functions apart by name, so each needs its own.
    formula = REWARDS[domain][task]
    named = types.FunctionType(formula.__code__, formula.__globals__)
    named.__qualname__ = f"{domain}_{task}"
    return kernel(_POSE, result=NUMBER, version=str(_POSE.record))(named)


def compile_reward(domain: str, task: str, model: Any) -> tuple[Kernel, NDArray[Any]]:
    """The kernel and its parameters."""
    body = _BODY.new(
        formula=_compiled_formula(domain, task).address,
        stature=_STATURES.get(domain, 0.0),
        torso=model.body("torso").id,
        velocity=reading(model, "velocimeter" if domain == "quadruped" else "torso_subtreelinvel"),
        center=reading(model, "center_of_mass") if domain == "quadruped" else 0,
    )
    for group, names in _LIMBS[domain].items():
        body[group][0, : len(names)] = [model.body(name).id for name in names]
    return _KERNELS[domain], body
