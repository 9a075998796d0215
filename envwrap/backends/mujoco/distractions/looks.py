"""One env's distractions at one moment, and the random walk that moves them.

Each draw is an offset from -1 to 1, which `scene_edits` multiplies by its strength. The speeds are those of
the Distracting Control Suite, in these units.
"""

import math

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance
from envwrap.render.scene import MAX_LIGHTS

AZIMUTH, ELEVATION, ZOOM, ROLL = range(4)
PALETTE = 32  # how many colours vary independently. Further materials share those draws
LIGHT_DRAWS = 7  # a direction, a tint and a brightness
FIRST_COLOR = 4
FIRST_LIGHT = FIRST_COLOR + 3 * PALETTE
DRAWS = FIRST_LIGHT + LIGHT_DRAWS * MAX_LIGHTS

LARGEST_PICTURE = 256  # pixels a side

# At strength k, the suite's camera is 4 m away and moves by at most 0.4 k m, within angles of k pi / 2.
_TOP_SPEEDS = (0.2 / math.pi, 0.2 / math.pi, 0.1, 0.04)
_CAMERA_NOISE, _ROLL_NOISE = 1 / 4, 1 / 6  # as shares of the top speeds
_COLOR_NOISE = 0.03

LOOK = Struct(
    "Look",
    color=np.float64,  # the three strengths
    light=np.float64,
    camera=np.float64,
    floor=np.float64,  # its alpha
    offsets=InlineArray(np.float64, DRAWS),
    speeds=InlineArray(np.float64, 4),  # of the camera's offsets, as shares of the top speeds
    side=np.int64,  # of the background's square picture, or 0 if there is none
    picture=Pointer(np.uint8),
    window=InlineArray(np.float64, 3),  # the part that shows: its left, top and side, as shares of `side`
)


@inline
def _clip(value: float) -> float:
    return min(max(value, -1.0), 1.0)


@kernel(LOOK, Pointer(np.float64), np.intp)
def walk(look: Ptr, noise: Ptr, steps: int) -> None:
    """Move a look on by some control steps. `noise` has `DRAWS` standard normal draws for each."""
    offsets, speeds = look.offsets, look.speeds
    for step in range(steps):
        draws = advance(noise, step * DRAWS)
        for k in range(ROLL):
            speeds[k] += _CAMERA_NOISE * draws[k]
        excess = max(math.sqrt(speeds[0] ** 2 + speeds[1] ** 2 + speeds[2] ** 2), 1.0)
        for k in range(ROLL):
            speeds[k] /= excess
        speeds[ROLL] = _clip(speeds[ROLL] + _ROLL_NOISE * draws[ROLL])
        for k in range(FIRST_COLOR):
            moved = _clip(offsets[k] + speeds[k] * _TOP_SPEEDS[k])
            offsets[k], speeds[k] = moved, (moved - offsets[k]) / _TOP_SPEEDS[k]  # it stops at a limit
        for k in range(FIRST_COLOR, DRAWS):
            offsets[k] = _clip(offsets[k] + _COLOR_NOISE * draws[k])
