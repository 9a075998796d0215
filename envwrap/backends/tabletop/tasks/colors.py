"""The colours that tell a task's variations apart."""

from collections.abc import Sequence

import numpy as np

from envwrap.backends.tabletop.tasks.base import Random
from envwrap.backends.tabletop.world import TabletopWorld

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


def assign_colors(world: TabletopWorld, random: Random, color: int, *groups: Sequence[str]) -> None:
    """Give the first group of bodies the colour with this index, and each other group a different one."""
    others = random.choice(np.delete(np.arange(len(COLORS)), color), len(groups) - 1, replace=False)
    for names, index in zip(groups, [color, *others], strict=True):
        for name in names:
            world.set_color(name, COLORS[COLOR_NAMES[index]])
