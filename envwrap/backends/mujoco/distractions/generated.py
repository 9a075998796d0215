"""Backgrounds that need no files: painted pictures, over which a window pans and zooms.

Recordings depend on every number here.
"""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.core.arrays import Floats

Frame = tuple[NDArray[np.uint8], Sequence[float]]
"""A square picture, and the part of it that shows: see `LOOK.window`."""

_SIDE = 256  # at most `LARGEST_PICTURE`
_LENGTH = 70  # frames, as in a typical clip of DAVIS
_SHAPES = 40


def _clouds(random: np.random.Generator, cells: int) -> Floats:
    """Return smooth noise from 0 to 1 in three channels, with about this many blobs along a side."""
    places = np.linspace(0, cells, _SIDE, endpoint=False)
    first, share = places.astype(int), (places % 1)[:, None, None]
    share = share * share * (3 - 2 * share)
    noise = random.random((cells + 1, cells + 1, 3))
    for _ in range(2):
        noise = (noise[first] * (1 - share) + noise[first + 1] * share).swapaxes(0, 1)
    return noise


@functools.cache
def _painting(clip: int) -> tuple[NDArray[np.uint8], list[list[float]]]:
    """Return a clip's picture of ovals and bars on a cloudy ground, and each frame's window."""
    random = np.random.default_rng(clip)
    palette = 0.6 * random.random((6, 3)) + 0.4 * random.random((6, 1))
    picture = 0.5 * palette[0] + 0.5 * _clouds(random, 3)
    y, x = np.ogrid[0 : 1 : _SIDE * 1j, 0 : 1 : _SIDE * 1j]
    for index in range(_SHAPES):
        middle_x, middle_y, slope, length, breadth, kind, color, shade = random.random(8)
        size = 0.25 - 0.2 * index / _SHAPES  # the small ones lie on top
        along = ((x - middle_x) + (2 * slope - 1) * (y - middle_y)) / (size * (0.2 + length))
        across = ((y - middle_y) - (2 * slope - 1) * (x - middle_x)) / (size * (0.2 + breadth))
        inside = along * along + across * across < 1 if kind < 0.5 else (abs(along) < 1) & (abs(across) < 0.5)
        picture[inside] = palette[int(color * len(palette))] * (0.6 + 0.7 * shade)
    grain = sum(_clouds(random, cells)[..., :1] - 0.5 for cells in (6, 14, 32, 64))
    pixels = (255 * (picture * (1 + 0.3 * grain)).clip(0, 1)).astype(np.uint8, order="C")
    sides, corner = 0.4 + 0.2 * random.random((2, 1)), random.random(2).round()
    corners = np.array([corner, 1 - corner]) * (1 - sides)  # it crosses from one corner to the opposite one
    first, last = np.hstack([corners, sides])
    return pixels, np.linspace(first, last, _LENGTH).tolist()


class GeneratedClips:
    """The first `count` clips. Each is painted when it first shows, and then serves every env."""

    def __init__(self, count: int) -> None:
        self.lengths = [_LENGTH] * count

    def frame(self, clip: int, index: int) -> Frame:
        picture, windows = _painting(clip)
        return picture, windows[index]
