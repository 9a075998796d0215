"""PushT as the public datasets show it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.arrays import Floats
from envwrap.backends.pusht.geometry import AGENT_RADIUS, CORNERS, SIDE, WALL_FAR, WALL_NEAR, placed
from envwrap.render.flat import SHAPE, FlatView

_WALLS, _GOAL, _AGENT, _BLOCK = slice(0, 4), slice(4, 6), 6, slice(7, 9)
_STILL = _AGENT
_RIM = 2.1  # half its width
_AGENT_RIM = 4
_TOUCHED = 0.4  # a filled polygon takes the pixels that its edges pass through
_CENTER_OF_EVEN_WIDTH = -0.5 - 0.5j  # of a disc, which is an even number of pixels across


def _with_lighter_fill(color: tuple[int, int, int]) -> dict[str, Any]:
    return {"rim": color, "fill": np.minimum(1.2 * np.array(color), 255).round()}


def _quadrilaterals(corners: NDArray[Any]) -> Floats:
    """Corners snap to the canvas, as they do in the original."""
    return corners.view(float).round().reshape(-1, 8)


class Picture:
    def __init__(self, goal: Sequence[float], size: tuple[int, int], channels_last: bool) -> None:
        shapes = SHAPE.new(9)
        whole, near, far = ((WALL_NEAR, WALL_FAR), (WALL_NEAR, WALL_NEAR), (WALL_FAR, WALL_FAR))
        for wall, ((x0, x1), (y0, y1)) in zip(
            shapes[_WALLS], [(near, whole), (far, whole), (whole, near), (whole, far)], strict=True
        ):
            right, low = x1 + 0.01, y1 + 0.01  # an edge needs some length
            wall["corners"] = x0, y0, right, y0, right, low, x0, low
        shapes[_WALLS][["inner", "outer", "rim"]] = (-1, _RIM, (211, 211, 211))
        shapes[_GOAL] = SHAPE.new(
            2,
            corners=_quadrilaterals(placed(CORNERS, *goal)),
            inner=np.inf,
            outer=_TOUCHED,
            fill=(144, 238, 144),
        )
        shapes[_AGENT] = SHAPE.new(
            disc=1, inner=AGENT_RADIUS - _AGENT_RIM, outer=AGENT_RADIUS, **_with_lighter_fill((65, 105, 225))
        )[0]
        shapes[_BLOCK] = SHAPE.new(2, inner=-_RIM, outer=_RIM, **_with_lighter_fill((119, 136, 153)))
        self._corners = shapes["corners"]
        self._view = FlatView(shapes, _STILL, SIDE, size, channels_last)

    def draw(self, agent: complex, block: Sequence[float]) -> NDArray[np.uint8]:
        center = complex(round(agent.real), round(agent.imag)) + _CENTER_OF_EVEN_WIDTH
        self._corners[_AGENT, :2] = center.real, center.imag
        self._corners[_BLOCK] = _quadrilaterals(placed(CORNERS, *block))
        return self._view.rgb()
