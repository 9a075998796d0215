"""The kernel that adds the background to an env's images."""

import numpy as np

from envwrap.backends.mujoco.distractions.looks import LARGEST_PICTURE, LOOK
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance, on_stack

# The argument of `add_background`.
BLEND_JOB = Struct(
    "BlendJob",
    looks=Pointer(LOOK),  # for each env
    rows=Pointer(np.int64),  # each env's place in `images` and in `silhouettes`
    images=Pointer(np.uint8),  # black where the background shows
    silhouettes=Pointer(np.uint8),
    shape=InlineArray(np.int64, 3),  # of one env's images: their channels, height and width
    strides=InlineArray(np.int64, 3),  # of those axes
)

_SCRATCH = Struct("BlendScratch", line=InlineArray(np.uint16, 3 * LARGEST_PICTURE))


@inline
def _place(position: float, side: int) -> int:
    """Return how far a position is past the centre of a picture's first pixel, in 65536ths of a pixel."""
    return int(65536.0 * (position * side - 0.5))


@inline
def _neighbours(place: int, side: int) -> tuple[int, int]:
    """Return the first of the two pixels around a place, and the second's weight of 256."""
    place = min(max(place, 0), ((side - 1) << 16) - 1)
    return place >> 16, (place >> 8) & 255


@kernel(Pointer(np.uint8), Pointer(np.uint8), np.int32, BLEND_JOB)
def add_background(_model: Ptr, _data: Ptr, env_id: int, job: Ptr) -> None:
    """Stretch an env's picture over each camera's image, behind the geoms. It suits MuJoCo's thread pool."""
    look, side, line = job.looks[env_id], job.looks[env_id].side, on_stack(_SCRATCH).line
    images, silhouettes = job.images, job.silhouettes
    channels, height, width = job.shape[0], job.shape[1], job.shape[2]
    next_channel, next_row, next_pixel = job.strides[0], job.strides[1], job.strides[2]
    start, down = job.rows[env_id] * channels * height * width, look.window[2] / height
    left = _place(look.window[0] + 0.5 * look.window[2] / width, side)
    across = int(65536.0 * look.window[2] * side / width)
    first_x, last_x = _neighbours(left, side)[0], _neighbours(left + (width - 1) * across, side)[0] + 1
    for row in range(height):
        y, lower = _neighbours(_place(look.window[1] + (row + 0.5) * down, side), side)
        above, below = advance(look.picture, 3 * y * side), advance(look.picture, 3 * (y + 1) * side)
        for at in range(3 * first_x, 3 * last_x + 3):  # LLVM does this for many bytes at once
            line[at] = np.int64(above[at]) * (256 - lower) + np.int64(below[at]) * lower
        for first in range(0, channels, 3):
            offset = start + first * next_channel + row * next_row
            for column in range(width):
                uncovered = 255 - np.int64(silhouettes[offset + column * next_pixel])
                if uncovered:
                    x, right = _neighbours(left + column * across, side)
                    pixel, pair = advance(images, offset + column * next_pixel), advance(line, 3 * x)
                    share = uncovered * 257  # of 65535
                    one, other = (256 - right) * share, right * share
                    for k in range(3):
                        added = (np.int64(pair[k]) * one + np.int64(pair[k + 3]) * other + (1 << 31)) >> 32
                        pixel[k * next_channel] = min(np.int64(pixel[k * next_channel]) + added, 255)
