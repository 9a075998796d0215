"""Random places for a task's objects."""

import math
from collections.abc import Sequence

import numpy as np

from envwrap.backends.tabletop.arena import TABLE_Z
from envwrap.backends.tabletop.bodies import Vector
from envwrap.backends.tabletop.tasks.base import Random
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.arrays import Floats

BLOCK = 0.025  # half the side of a block
_LOW, _HIGH = (0.1, -0.3), (0.4, 0.3)  # the part of the table where objects are put by default
_TRIES = 50


def random_yaw(random: Random, limit: float = math.pi) -> float:
    return random.uniform(-limit, limit)


def scatter(random: Random, radii: Vector, low: Vector = _LOW, high: Vector = _HIGH) -> list[Floats]:
    """Return random centres, between `low` and `high`, for discs or balls that do not overlap."""
    while True:
        places: list[Floats] = []
        for radius in radii:
            tries = random.uniform(low, high, (_TRIES, len(low)))
            free = np.ones(_TRIES, bool)
            for place, other in zip(places, radii, strict=False):
                free &= np.linalg.norm(tries - place, axis=1) >= radius + other
            if not free.any():
                break
            places.append(tries[free.argmax()])
        else:
            return places


def random_position(random: Random, low: Vector = _LOW, high: Vector = _HIGH) -> Floats:
    return scatter(random, [0], low, high)[0]


def scatter_on_table(
    world: TabletopWorld, random: Random, names: Sequence[str], radius: float, z: float = 0
) -> None:
    """Put bodies at random poses, `z` above the table, each with a free disc of this radius."""
    for name, place in zip(names, scatter(random, [radius] * len(names)), strict=True):
        world.place(name, (*place, TABLE_Z + z), random_yaw(random))
