"""The kernel that adds the background to an env's images."""

import numpy as np

from envwrap.backends.mujoco.distractions.looks import LOOK
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance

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


@inline
def _neighbours(position: float, side: int) -> tuple[int, int]:
    """Return the first of the two pixels around a position in a picture, and the second's weight of 256."""
    place = int(256.0 * min(max(position - 0.5, 0.0), side - 1.001))
    return place >> 8, place & 255


@kernel(Pointer(np.uint8), Pointer(np.uint8), np.int32, BLEND_JOB)
def add_background(_model: Ptr, _data: Ptr, env_id: int, job: Ptr) -> None:
    """Stretch an env's picture over each camera's image, behind the geoms. It suits MuJoCo's thread pool."""
    look, side = job.looks[env_id], job.looks[env_id].side
    channels, height, width = job.shape[0], job.shape[1], job.shape[2]
    next_channel, next_row, next_pixel = job.strides[0], job.strides[1], job.strides[2]
    start = job.rows[env_id] * channels * height * width
    image, silhouette, picture = advance(job.images, start), advance(job.silhouettes, start), look.picture
    left, top = look.window[0] * side, look.window[1] * side
    across, down = look.window[2] * side / width, look.window[2] * side / height
    for first in range(0, channels, 3):
        for row in range(height):
            y, lower = _neighbours(top + (row + 0.5) * down, side)
            for column in range(width):
                at = first * next_channel + row * next_row + column * next_pixel
                uncovered = 255 - np.int64(silhouette[at])
                if uncovered == 0:
                    continue
                x, right = _neighbours(left + (column + 0.5) * across, side)
                above = advance(picture, 3 * (y * side + x))
                below = advance(above, 3 * side)
                for k in range(3):
                    upper_mix = np.int64(above[k]) * (256 - right) + np.int64(above[k + 3]) * right
                    lower_mix = np.int64(below[k]) * (256 - right) + np.int64(below[k + 3]) * right
                    mix = upper_mix * (256 - lower) + lower_mix * lower
                    added = (mix * uncovered * 257 + (1 << 31)) >> 32  # 257 / 65536 is 1 / 255
                    image[at + k * next_channel] = min(np.int64(image[at + k * next_channel]) + added, 255)
