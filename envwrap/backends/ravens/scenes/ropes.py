"""The scene in which a rope of beads is laid along one side of a square."""

import math

import numpy as np

from envwrap.backends.ravens.goals import PlaceGoal
from envwrap.backends.ravens.layout import Layout
from envwrap.backends.ravens.objects import props
from envwrap.backends.ravens.objects.colors import COLORS, MARKER
from envwrap.core.poses import pose_at

BEADS = 20
_LINK = 0.01 * math.sqrt(2)
_SIDE = BEADS * _LINK

# The square's open side is its front.
_CORNERS = {"front right": (1, 1), "front left": (-1, 1), "back left": (-1, -1), "back right": (1, -1)}


def rope(layout: Layout, any_side: bool = False) -> None:
    """Lay out a rope and a square. The goal is the square's open side, or a random one with `any_side`."""
    outline = props.square(_SIDE, 0.01, closed=False)
    square = layout.add_fixture(outline, MARKER, (_SIDE, _SIDE, 0))
    names, side = list(_CORNERS), layout.random.integers(4) if any_side else 0
    first, last = names[side], names[(side + 1) % 4]
    start, end = (square.apply((*np.multiply(_CORNERS[name], _SIDE / 2), 0.001)) for name in (first, last))
    targets = [pose_at(*start + (end - start) * (k + 0.5) / BEADS) for k in range(BEADS)]

    # It falls from upright into a heap. A slight unevenness decides how.
    foot = layout.free_pose((0.1, 0.1, 0.1)).position
    for k in range(BEADS):
        x, y = layout.random.normal(0, 1e-4, 2)
        color = COLORS["red" if 0 < k < BEADS - 1 else "white"]
        layout.chain.append(layout.add(props.BEAD, color, pose_at(*foot + np.array([x, y, (k + 1) * _LINK]))))
    either_way = np.eye(BEADS, dtype=bool) | np.eye(BEADS, dtype=bool)[::-1]
    words = {"start": first, "end": last}
    layout.goals.append(PlaceGoal(layout.chain, targets, words=words, allowed=either_way, distance=0.02))
