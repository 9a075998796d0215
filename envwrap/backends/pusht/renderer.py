"""Images of PushT, as the public datasets show it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.pusht.geometry import AGENT_RADIUS, CORNERS, SIDE, WALL_FAR, WALL_NEAR, to_world
from envwrap.core.arrays import Floats
from envwrap.render.canvas import CANVAS_SHAPE, CanvasView

# Where each thing is among the shapes, which are painted in this order.
_WALLS, _GOAL, _AGENT, _BLOCK = slice(0, 4), slice(4, 6), 6, slice(7, 9)
_STATIC_COUNT = _AGENT
_WALL_COLOR, _GOAL_COLOR = (211, 211, 211), (144, 238, 144)
_AGENT_COLOR, _BLOCK_COLOR = (65, 105, 225), (119, 136, 153)
_RIM = 2.1  # half the width of the block's rim, and of a wall
_AGENT_RIM = 4
_EDGE_REACH = 0.4  # a filled polygon takes the pixels that its edges pass through
_CENTER_OF_EVEN_WIDTH = -0.5 - 0.5j  # of a disc, which is an even number of pixels across


def _lighter(color: tuple[int, int, int]) -> Floats:
    return np.array([min(round(1.2 * level), 255) for level in color], float)


def _block_corners(pose: Sequence[float]) -> Floats:
    """Return the corners of the T's two boxes, snapped to the canvas's pixels as in the original."""
    return to_world(CORNERS, *pose).view(float).round().reshape(-1, 8)


class PushTRenderer:
    """Renders the arena with one goal, at one size."""

    def __init__(self, goal: Sequence[float], size: tuple[int, int], channels_last: bool) -> None:
        shapes = CANVAS_SHAPE.new(9)
        near, far = WALL_NEAR, WALL_FAR
        ends = [(x, near, x, far) for x in (near, far)] + [(near, y, far, y) for y in (near, far)]
        for wall, (x0, y0, x1, y1) in zip(shapes[_WALLS], ends, strict=True):
            right, low = x1 + 0.01, y1 + 0.01  # an edge needs some length
            wall["corners"] = x0, y0, right, y0, right, low, x0, low
        looks = shapes[["inner", "outer", "fill", "rim"]]
        looks[_WALLS] = -1, _RIM, 0, _WALL_COLOR
        looks[_GOAL] = np.inf, _EDGE_REACH, _GOAL_COLOR, 0
        looks[_AGENT] = AGENT_RADIUS - _AGENT_RIM, AGENT_RADIUS, _lighter(_AGENT_COLOR), _AGENT_COLOR
        looks[_BLOCK] = -_RIM, _RIM, _lighter(_BLOCK_COLOR), _BLOCK_COLOR
        shapes["disc"][_AGENT] = 1
        self._corners = shapes["corners"]
        self._corners[_GOAL] = _block_corners(goal)
        self._view = CanvasView(shapes, _STATIC_COUNT, SIDE, size, channels_last)

    def render(self, agent: complex, block: Sequence[float]) -> NDArray[np.uint8]:
        """Return an image with the agent at a point and the block at a pose."""
        center = complex(round(agent.real), round(agent.imag)) + _CENTER_OF_EVEN_WIDTH
        self._corners[_AGENT, :2] = center.real, center.imag
        self._corners[_BLOCK] = _block_corners(block)
        return self._view.rgb()
