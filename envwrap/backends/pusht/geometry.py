"""The arena and the T, with no physics. Points are complex numbers; a pose is x, y and an angle."""

import cmath
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Pointer

SIDE = 512
WALL_NEAR, WALL_FAR, WALL_RADIUS = 5, 506, 2
AGENT_RADIUS = 15
GOAL = (256.0, 256.0, math.pi / 4)
SUCCESS = 0.95  # of the goal, covered

# In the block's frame: least x, least y, greatest x, greatest y.
BAR, STEM = (-60.0, 0.0, 60.0, 30.0), (-15.0, 30.0, 15.0, 120.0)
CENTER_OF_GRAVITY = 45j
OUTLINE = np.array([-60, 60, 60 + 30j, 15 + 30j, 15 + 120j, -15 + 120j, -15 + 30j, -60 + 30j])
_AREA = 6300.0

CORNERS = np.array([-60, 60, 60 + 30j, -60 + 30j, -15 + 30j, 15 + 30j, 15 + 120j, -15 + 120j])
"""The bar's and then the stem's, in the order of LeRobot's `environment_state`."""

KEYPOINTS = np.array(
    [
        9.26979 + 90.04097j,
        -60.98347 - 1.18673j,
        60.91276 - 1.39336j,
        -0.27050 + 25.54363j,
        -14.06493 + 122.81585j,
        39.00274 + 32.85740j,
        -39.96641 + 32.72966j,
        -16.82434 + 62.86318j,
        23.54146 - 1.70029j,
    ]
)
"""The nine points that Diffusion Policy's data tracks."""


def placed(points: NDArray[Any], x: Any, y: Any, angle: Any) -> NDArray[Any]:
    moved: NDArray[Any] = points * cmath.rect(1.0, angle) + complex(x, y)
    return moved


def distance_to_block(points: NDArray[Any]) -> NDArray[np.float64]:
    """For points in the block's frame; 0 inside it."""
    gaps = [
        points - (points.real.clip(x0, x1) + 1j * points.imag.clip(y0, y1)) for x0, y0, x1, y1 in (BAR, STEM)
    ]
    return np.asarray(np.minimum(abs(gaps[0]), abs(gaps[1])))


@inline
def _mean_clamped(a: float, b: float, low: float, high: float) -> float:
    """The mean of a value that runs evenly from a to b, held between two limits."""
    a, b = min(a, b), max(a, b)
    start, end = min(max(a, low), high), min(max(b, low), high)
    if start == end:
        return start
    return (low * max(low - a, 0.0) + (start + end) / 2 * (end - start) + high * max(b - high, 0.0)) / (b - a)


@inline
def _swept(a: complex, b: complex, box: tuple[float, float, float, float]) -> float:
    """An edge's term in Green's formula for the area of a polygon that lies within a box."""
    start, end = min(max(a.imag, box[1]), box[3]), min(max(b.imag, box[1]), box[3])
    if start == end:
        return 0.0
    first = a.real + (b.real - a.real) * ((start - a.imag) / (b.imag - a.imag))
    last = a.real + (b.real - a.real) * ((end - a.imag) / (b.imag - a.imag))
    return (end - start) * _mean_clamped(first, last, box[0], box[2])


@kernel(Pointer(np.float64), Pointer(np.float64), Pointer(np.float64), np.intp)
def cover(poses: Ptr, goal: Ptr, out: Ptr, count: int) -> None:
    for index in range(count):
        offset = complex(poses[3 * index] - goal[0], poses[3 * index + 1] - goal[1]) * cmath.rect(
            1.0, -goal[2]
        )
        turn = cmath.rect(1.0, poses[3 * index + 2] - goal[2])
        area = 0.0
        for corner in range(8):
            a, b = OUTLINE[corner] * turn + offset, OUTLINE[(corner + 1) % 8] * turn + offset
            area += _swept(a, b, BAR) + _swept(a, b, STEM)
        out[index] = min(area / _AREA, 1.0) if area > 1e-9 else 0.0


def coverage(poses: ArrayLike, goal: ArrayLike = GOAL) -> NDArray[np.float64]:
    """The share of the goal that the block covers, for poses along the last axis."""
    blocks, target = np.ascontiguousarray(poses, np.float64), np.ascontiguousarray(goal, np.float64)
    if blocks.shape[-1:] != (3,) or target.shape != (3,):
        raise ValueError(f"A pose is x, y and an angle; got shapes {blocks.shape} and {target.shape}.")
    if not (np.isfinite(blocks).all() and np.isfinite(target).all()):
        raise ValueError("A pose holds NaN or infinity.")
    covered = np.empty(blocks.shape[:-1])
    cover.call(blocks.ctypes.data, target.ctypes.data, covered.ctypes.data, covered.size)
    return covered
