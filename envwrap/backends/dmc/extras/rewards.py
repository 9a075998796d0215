"""Each extra task's reward, as a formula of the features `p` that `features.py` measures.

Formulas are compiled when first used. The helpers are cases of dm_control's `rewards.tolerance`, like those
in `tasks/tolerance.py`. They round differently, so merging the two would change recorded rewards.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

Features: TypeAlias = Any
"""The struct that `features.py` fills in."""

Formula: TypeAlias = Callable[[Features], float]


def at_least(value: float, bound: float) -> float:
    """Return 1 from the bound upwards. Below it, a Gaussian that is 0.1 at half the bound."""
    return math.pow(0.1, (max(bound - value, 0.0) / (bound / 2)) ** 2)


def at_most(value: float, bound: float) -> float:
    """Return 1 up to the bound. Above it, a Gaussian that is 0.1 at 2.5 times the bound."""
    return math.pow(0.1, (max(value - bound, 0.0) / (1.5 * bound)) ** 2)


def fraction(value: float, goal: float) -> float:
    """Return `value / goal`, clipped to [0, 1]."""
    return min(max(value / goal, 0.0), 1.0)


def fraction_from_half(value: float, goal: float) -> float:
    """Return a line that is 0.5 at 0 and 1 at the goal, clipped to [0, 1]."""
    return fraction(value + goal, 2 * goal)


def from_sixth(reward: float) -> float:
    """Map a reward from [0, 1] to [1/6, 1]."""
    return (5 * reward + 1) / 6


def upright(p: Features) -> float:
    return float(1 + p.up) / 2


def standing(p: Features, height: float) -> float:
    return (3 * at_least(p.height, height) + upright(p)) / 4


def flat(p: Features) -> float:
    """Return how well the torso lies on the floor, from 0 to 4."""
    return 3 * at_most(p.height, 0.1) + 1 - abs(float(p.up))


def inverted(p: Features) -> float:
    """Return how high the feet and thighs are, as in a headstand."""
    return (3 * at_least(p.feet, 1.1) + 2 * at_least(p.thighs, 1.0)) / 5


def kneeling(p: Features) -> float:
    """Return how near the legs are to a lunge: one shin on the floor, and the other thigh level."""
    rear_shin_flat, front_thigh_flat = 1 - abs(float(p.low_leg_up)), 1 - abs(float(p.high_thigh_up))
    return (at_most(p.low_leg, 0.1) + at_least(p.high_leg, 0.25) + rear_shin_flat + front_thigh_flat) / 4


# The functions that formulas may call.
_SHAPES = (at_least, at_most, fraction, fraction_from_half, from_sixth)
HELPERS = (*_SHAPES, upright, standing, flat, inverted, kneeling)

_BIPED: dict[str, Formula] = {
    "arabesque": lambda p: (
        at_least(p.height, 1)
        * (at_most(p.low_foot, 0.1) + 2 * at_least(p.high_foot, 1))
        / 3
        * (0.1 if p.kicks else 1.0)
    ),
    "lying_down": lambda p: (
        (flat(p) + at_most(p.thighs, 0.1) + at_most(p.legs, 0.1) + at_most(p.feet, 0.1)) / 7
    ),
    "legs_up": lambda p: flat(p) / 4 * at_least(p.feet, 0.35),
    "high_kick": lambda p: (
        at_least(p.height, 1) * (3 * at_least(p.high_foot, p.stature) + at_most(p.low_foot, 0.1)) / 4
    ),
    "one_foot": lambda p: at_least(p.height, 1) * at_least(p.high_foot, 0.5) * at_most(p.low_foot, 0.1),
    "lunge_pose": lambda p: standing(p, 0.75) * kneeling(p),
    "sit_knees": lambda p: (
        standing(p, 0.55) * (3 * at_most(p.legs, 0.15) + at_most(p.feet, 0.1)) / 4 * math.exp(-p.feet_offset)
    ),
    "headstand": lambda p: inverted(p),
    "flip": lambda p: inverted(p) * from_sixth(fraction(p.spin, 16)),
    "backflip": lambda p: inverted(p) * from_sixth(fraction(-p.spin, 16)),
    "flipping": lambda p: inverted(p) * from_sixth(fraction(abs(p.spin), 16)),
    "urlb_flip": lambda p: standing(p, p.stature) * from_sixth(fraction(p.spin, 5)),
}

# "Quirk" marks a mistake in GenRL's reward that is kept, since published results depend on it.
REWARDS: dict[str, dict[str, Formula]] = {
    "walker": {
        **_BIPED,
        "walk_backwards": lambda p: standing(p, 1.0) * from_sixth(fraction(-p.speed, 1)),
        "run_backwards": lambda p: standing(p, 1.0) * from_sixth(fraction(-p.speed, 8)),
    },
    "stickman": {
        **_BIPED,
        "stand": lambda p: standing(p, p.stature) * from_sixth(1.0 if p.speed >= 0 else 0.0),  # quirk
        "walk": lambda p: standing(p, p.stature) * from_sixth(fraction(p.speed, 1)),
        "run": lambda p: standing(p, p.stature) * from_sixth(fraction(p.speed, 8)),
        "hands_up": lambda p: standing(p, p.stature) * at_least(p.hands, 1.75),
        "boxing": lambda p: standing(p, p.stature) * fraction(p.hand_speed, 5),
    },
    "cheetah": {
        "run_backward": lambda p: fraction(-p.speed, 10),
        "flip": lambda p: fraction(p.spin, 5),
        "flip_backward": lambda p: fraction(-p.spin, 5),
        "flipping": lambda p: fraction(p.spin, 5),  # quirk: forwards only
        "standing": lambda p: at_least(p.high_foot, 1) * at_most(p.low_foot, 0.15),
        # quirk: the sum of the feet's heights, not their mean
        "lying_down": lambda p: (at_most(p.height, 0.15) + at_least(2 * p.feet, 0.45)) / 2,
    },
    "hopper": {
        "hop_backward": lambda p: (0.6 <= p.above_foot <= 2) * fraction(-p.speed, 2),
        "flip": lambda p: (0.6 <= p.above_foot <= 2) * fraction(p.spin, 5),
        "flip_backward": lambda p: (0.6 <= p.above_foot <= 2) * fraction(-p.spin, 5),
    },
    "quadruped": {
        "stand": lambda p: upright(p),
        "jump": lambda p: upright(p) * fraction_from_half(p.center_height, 1),
        "roll": lambda p: upright(p) * fraction_from_half(p.speed, 0.5),
        "roll_fast": lambda p: upright(p) * fraction_from_half(p.speed, 5),
        "lie_down": lambda p: at_most(p.height, 0.2),
        "two_legs": lambda p: at_most(p.low_foot, 0.2) * (p.high_foot >= 0.8),  # quirk: no margin
    },
}

BRICK_POSITIONS = {
    "reach_top_left": (-0.09, 0.09),
    "reach_top_right": (0.09, 0.09),
    "reach_bottom_left": (-0.09, -0.09),
    "reach_bottom_right": (0.09, -0.09),
}
"""Jaco's tasks share one reward, and differ in where the brick starts."""
