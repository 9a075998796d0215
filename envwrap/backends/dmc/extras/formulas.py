"""Each task's reward, as a function of the pose that `poses.py` measures. It is compiled when used."""

import math
from collections.abc import Callable
from typing import Any

Formula = Callable[[Any], float]


def high(value: float, bound: float) -> float:
    """1 from the bound upwards, and a Gaussian below that is 0.1 at half the bound."""
    return math.pow(0.1, (max(bound - value, 0.0) / (bound / 2)) ** 2)


def low(value: float, bound: float) -> float:
    """1 up to the bound, and a Gaussian above that is 0.1 at 2.5 times the bound."""
    return math.pow(0.1, (max(value - bound, 0.0) / (1.5 * bound)) ** 2)


def share(value: float, goal: float) -> float:
    return min(max(value / goal, 0.0), 1.0)


def half_given(value: float, goal: float) -> float:
    return share(value + goal, 2 * goal)


def sixth_given(reward: float) -> float:
    return (5 * reward + 1) / 6


def upright(p: Any) -> Any:
    return (1 + p.up) / 2


def standing(p: Any, height: float) -> Any:
    return (3 * high(p.height, height) + upright(p)) / 4


def flat(p: Any) -> Any:
    return 3 * low(p.height, 0.1) + 1 - abs(p.up)


def inverted(p: Any) -> float:
    return (3 * high(p.feet, 1.1) + 2 * high(p.thighs, 1.0)) / 5


def kneeling(p: Any) -> Any:
    rear_shin_flat, front_thigh_flat = 1 - abs(p.low_leg_up), 1 - abs(p.high_thigh_up)
    return (low(p.low_leg, 0.1) + high(p.high_leg, 0.25) + rear_shin_flat + front_thigh_flat) / 4


HELPERS = (high, low, share, half_given, sixth_given, upright, standing, flat, inverted, kneeling)

_BIPED: dict[str, Formula] = {
    "arabesque": lambda p: (
        high(p.height, 1) * (low(p.low_foot, 0.1) + 2 * high(p.high_foot, 1)) / 3 * (0.1 if p.kicks else 1.0)
    ),
    "lying_down": lambda p: (flat(p) + low(p.thighs, 0.1) + low(p.legs, 0.1) + low(p.feet, 0.1)) / 7,
    "legs_up": lambda p: flat(p) / 4 * high(p.feet, 0.35),
    "high_kick": lambda p: high(p.height, 1) * (3 * high(p.high_foot, p.stature) + low(p.low_foot, 0.1)) / 4,
    "one_foot": lambda p: high(p.height, 1) * high(p.high_foot, 0.5) * low(p.low_foot, 0.1),
    "lunge_pose": lambda p: standing(p, 0.75) * kneeling(p),
    "sit_knees": lambda p: (
        standing(p, 0.55) * (3 * low(p.legs, 0.15) + low(p.feet, 0.1)) / 4 * math.exp(-p.feet_astray)
    ),
    "headstand": lambda p: inverted(p),
    "flip": lambda p: inverted(p) * sixth_given(share(p.spin, 16)),
    "backflip": lambda p: inverted(p) * sixth_given(share(-p.spin, 16)),
    "flipping": lambda p: inverted(p) * sixth_given(share(abs(p.spin), 16)),
    "urlb_flip": lambda p: standing(p, p.stature) * sixth_given(share(p.spin, 5)),
}

# "Quirk" marks a slip of GenRL's that is kept, since published results rest on it.
REWARDS: dict[str, dict[str, Formula]] = {
    "walker": {
        **_BIPED,
        "walk_backwards": lambda p: standing(p, 1.0) * sixth_given(share(-p.speed, 1)),
        "run_backwards": lambda p: standing(p, 1.0) * sixth_given(share(-p.speed, 8)),
    },
    "stickman": {
        **_BIPED,
        "stand": lambda p: standing(p, p.stature) * sixth_given(1.0 if p.speed >= 0 else 0.0),  # quirk
        "walk": lambda p: standing(p, p.stature) * sixth_given(share(p.speed, 1)),
        "run": lambda p: standing(p, p.stature) * sixth_given(share(p.speed, 8)),
        "hands_up": lambda p: standing(p, p.stature) * high(p.hands, 1.75),
        "boxing": lambda p: standing(p, p.stature) * share(p.hand_speed, 5),
    },
    "cheetah": {
        "run_backward": lambda p: share(-p.speed, 10),
        "flip": lambda p: share(p.spin, 5),
        "flip_backward": lambda p: share(-p.spin, 5),
        "flipping": lambda p: share(p.spin, 5),  # quirk: forwards only
        "standing": lambda p: high(p.high_foot, 1) * low(p.low_foot, 0.15),
        "lying_down": lambda p: (low(p.height, 0.15) + high(2 * p.feet, 0.45)) / 2,  # quirk: not their mean
    },
    "hopper": {
        "hop_backward": lambda p: (0.6 <= p.height <= 2) * share(-p.speed, 2),
        "flip": lambda p: (0.6 <= p.height <= 2) * share(p.spin, 5),
        "flip_backward": lambda p: (0.6 <= p.height <= 2) * share(-p.spin, 5),
    },
    "quadruped": {
        "stand": lambda p: upright(p),
        "jump": lambda p: upright(p) * half_given(p.center_height, 1),
        "roll": lambda p: upright(p) * half_given(p.speed, 0.5),
        "roll_fast": lambda p: upright(p) * half_given(p.speed, 5),
        "lie_down": lambda p: low(p.height, 0.2),
        "two_legs": lambda p: low(p.low_foot, 0.2) * (p.high_foot >= 0.8),  # quirk: no margin
    },
}

BRICK_PLACES = {
    "reach_top_left": (-0.09, 0.09),
    "reach_top_right": (0.09, 0.09),
    "reach_bottom_left": (-0.09, -0.09),
    "reach_bottom_right": (0.09, -0.09),
}
"""Jaco's tasks share one reward, and differ in where the brick starts."""
