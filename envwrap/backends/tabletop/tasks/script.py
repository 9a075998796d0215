"""What a task is made of, and the means of setting its scene."""

import abc
import math
from collections.abc import Iterator, Sequence

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.tabletop.moves import Move
from envwrap.backends.tabletop.parts import Part
from envwrap.backends.tabletop.world import World

Random = np.random.Generator

# RLBench's colours, in the order that numbers its variations.
COLORS = {
    "red": (1, 0, 0),
    "maroon": (0.5, 0, 0),
    "lime": (0, 1, 0),
    "green": (0, 0.5, 0),
    "blue": (0, 0, 1),
    "navy": (0, 0, 0.5),
    "yellow": (1, 1, 0),
    "cyan": (0, 1, 1),
    "magenta": (1, 0, 1),
    "silver": (0.75, 0.75, 0.75),
    "gray": (0.5, 0.5, 0.5),
    "orange": (1, 0.5, 0),
    "olive": (0.5, 0.5, 0),
    "purple": (0.5, 0, 0.5),
    "teal": (0, 0.5, 0.5),
    "azure": (0, 0.5, 1),
    "violet": (0.5, 0, 1),
    "rose": (1, 0, 0.5),
    "black": (0, 0, 0),
    "white": (1, 1, 1),
}
COLOR_NAMES = list(COLORS)
BLOCK = 0.025  # half a side
NEAR_CORNER, FAR_CORNER = (0.1, -0.3), (0.4, 0.3)  # of where things are put
_TRIES = 50


class Script(abc.ABC):
    """It keeps no state: the world has it all, with the variation."""

    pause = 0.2
    """How long the expert waits for success after its last waypoint, in seconds."""

    @abc.abstractmethod
    def build(self, room: Part) -> None: ...

    @abc.abstractmethod
    def arrange(self, world: World, random: Random) -> None: ...

    @abc.abstractmethod
    def descriptions(self, variation: int) -> list[str]: ...

    @abc.abstractmethod
    def succeeded(self, world: World) -> bool: ...

    @abc.abstractmethod
    def waypoints(self, world: World) -> Iterator[Move]:
        """Each is worked out when the last has been reached."""

    def signal(self, world: World, success: bool) -> None:  # noqa: B027
        """Change what shows the outcome, such as a light."""


def any_yaw(random: Random, limit: float = math.pi) -> float:
    return random.uniform(-limit, limit)


def scatter(
    random: Random,
    radii: Sequence[float],
    low: Sequence[float] = NEAR_CORNER,
    high: Sequence[float] = FAR_CORNER,
) -> list[Floats]:
    """The centres, within a box, of discs or balls that do not overlap."""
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


def paint_apart(world: World, random: Random, color: int, *groups: Sequence[str]) -> None:
    """The first group takes the colour, and each of the others a different one."""
    others = random.choice(np.delete(np.arange(len(COLORS)), color), len(groups) - 1, replace=False)
    for names, index in zip(groups, [color, *others], strict=True):
        for name in names:
            world.paint(name, COLORS[COLOR_NAMES[index]])
