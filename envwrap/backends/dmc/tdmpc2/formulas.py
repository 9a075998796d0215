"""The rewards of TD-MPC2's walker, cheetah and hopper, as formulas like those in `extras/rewards.py`."""

import math

from envwrap.backends.dmc.extras.rewards import (
    Features,
    Formula,
    at_least,
    fraction,
    from_sixth,
    inverted,
    standing,
    upright,
)


def below(value: float, bound: float, margin: float) -> float:
    """Return 1 up to the bound. Above it, a Gaussian that is 0.1 at the margin."""
    return math.pow(0.1, (max(value - bound, 0.0) / margin) ** 2)


def on_the_floor(p: Features) -> float:
    """Return how low the walker's torso and thighs are and how far it is turned over, from 0 to 5."""
    return 3 * below(p.height, 0.08, 0.04) + below(p.thighs, 0.08, 0.04) + 1 - upright(p)


def rearing(p: Features, foot: float) -> float:
    """Return how high the cheetah's torso and one foot are, while it stays in place."""
    return (5 * at_least((p.height + foot) / 2, 1.2) + fraction(1 - abs(p.speed), 0.5)) / 6


def raised(p: Features, foot: float) -> float:
    """Return how high the cheetah's torso and one foot are, each for itself."""
    return (3 * at_least(foot, 1.2) + 2 * at_least(p.height, 1.2)) / 5


HELPERS = (below, on_the_floor, rearing, raised)

FORMULAS: dict[str, dict[str, Formula]] = {
    "walker": {
        "walk_backwards": lambda p: standing(p, 1.2) * from_sixth(fraction(-p.speed, 1)),
        "run_backwards": lambda p: standing(p, 1.2) * from_sixth(fraction(-p.speed, 8)),
        "arabesque": lambda p: (
            (3 * at_least(p.height, 1) + below(p.left_foot, 0.08, 0.5) + at_least(p.right_foot, 1)) / 6
            + (1 - upright(p)) / 6
        ),
        "lie_down": lambda p: on_the_floor(p) / 5,
        "legs_up": lambda p: (on_the_floor(p) + 2 * at_least(p.feet, 1.1)) / 7,
        "headstand": lambda p: inverted(p),
        "flip": lambda p: inverted(p) * from_sixth(fraction(p.speed, 6)),
        "backflip": lambda p: inverted(p) * from_sixth(fraction(-p.speed, 6)),
    },
    # "front" and "back" name the foot that stays down.
    "cheetah": {
        "run_backwards": lambda p: fraction(-p.speed, 8),
        "stand_front": lambda p: rearing(p, p.left_foot),
        "stand_back": lambda p: rearing(p, p.right_foot),
        "jump": lambda p: (rearing(p, p.left_foot) + rearing(p, p.right_foot)) / 2,
        "run_front": lambda p: raised(p, p.left_foot) * from_sixth(fraction(p.speed, 6)),
        "run_back": lambda p: raised(p, p.right_foot) * from_sixth(fraction(p.speed, 6)),
        "lie_down": lambda p: (3 * fraction(0.5 - p.height, 0.25) + fraction(0.5 - p.feet, 0.25)) / 4,
        "legs_up": lambda p: (5 * below(p.height, 0.25, 0.125) + raised(p, p.left_foot)) / 6,
        "flip": lambda p: (2 * fraction(p.spin, 8) + fraction(p.speed, 10)) / 3,
        "flip_backwards": lambda p: (2 * fraction(-p.spin, 8) + fraction(-p.speed, 8)) / 3,
    },
    "hopper": {
        "hop_backwards": lambda p: (0.6 <= p.above_foot <= 2) * fraction(-p.speed, 1),
        "flip": lambda p: fraction(p.spin - 2.5, 2.5),
        "flip_backwards": lambda p: fraction(-p.spin - 2.5, 2.5),
    },
}
