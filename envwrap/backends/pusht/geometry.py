"""The arena and the T, with no physics. Points are complex numbers; a pose is x, y and an angle."""

import cmath
import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Pointer

Points: TypeAlias = NDArray[np.complexfloating]

SIDE = 512  # of the arena, in pixels, as are all lengths
WALL_NEAR, WALL_FAR, WALL_RADIUS = 5, 506, 2  # walls lie at these two values of x, and of y
AGENT_RADIUS = 15
GOAL = (256.0, 256.0, math.pi / 4)
SUCCESS_COVERAGE = 0.95  # the share of the goal that must be covered

# The T's two boxes, in the block's frame: least x, least y, greatest x, greatest y.
BAR, STEM = (-60.0, 0.0, 60.0, 30.0), (-15.0, 30.0, 15.0, 120.0)
CENTER_OF_GRAVITY = 45j
OUTLINE = np.array([-60, 60, 60 + 30j, 15 + 30j, 15 + 120j, -15 + 120j, -15 + 30j, -60 + 30j])
_AREA = 6300.0

CORNERS = np.array([-60, 60, 60 + 30j, -60 + 30j, -15 + 30j, 15 + 30j, 15 + 120j, -15 + 120j])
"""The bar's corners and then the stem's, in the order of LeRobot's `environment_state`."""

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


def to_world(points: Points, x: float, y: float, angle: float) -> Points:
    """Return points of the block's frame in the arena's, for a block at the given pose."""
    return points * cmath.rect(1.0, angle) + complex(x, y)


def distance_to_block(points: Points) -> NDArray[np.float64]:
    """Return the distance to the block of points in its frame. It is 0 inside."""
    gaps = [
        points - (points.real.clip(x0, x1) + 1j * points.imag.clip(y0, y1)) for x0, y0, x1, y1 in (BAR, STEM)
    ]
    return np.asarray(np.minimum(abs(gaps[0]), abs(gaps[1])))


@inline
def _mean_clamped(a: float, b: float, low: float, high: float) -> float:
    """Return the mean of a value that runs evenly from a to b, but is held between two limits."""
    a, b = min(a, b), max(a, b)
    start, end = min(max(a, low), high), min(max(b, low), high)
    if start == end:
        return start
    return (low * max(low - a, 0.0) + (start + end) / 2 * (end - start) + high * max(b - high, 0.0)) / (b - a)


@inline
def _edge_area(a: complex, b: complex, box: tuple[float, float, float, float]) -> float:
    """Return the term of the edge from a to b in Green's formula for a polygon's area within a box."""
    start, end = min(max(a.imag, box[1]), box[3]), min(max(b.imag, box[1]), box[3])
    if start == end:
        return 0.0
    first = a.real + (b.real - a.real) * ((start - a.imag) / (b.imag - a.imag))
    last = a.real + (b.real - a.real) * ((end - a.imag) / (b.imag - a.imag))
    return (end - start) * _mean_clamped(first, last, box[0], box[2])


@kernel(Pointer(np.float64), Pointer(np.float64), Pointer(np.float64), np.intp)
def coverage_kernel(poses: Ptr, goal: Ptr, out: Ptr, count: int) -> None:
    """Write to `out` the share of the goal that the block covers, for each of `count` poses."""
    for index in range(count):
        x, y, angle = poses[3 * index], poses[3 * index + 1], poses[3 * index + 2]
        offset = complex(x - goal[0], y - goal[1]) * cmath.rect(1.0, -goal[2])  # in the goal's frame
        turn = cmath.rect(1.0, angle - goal[2])
        area = 0.0
        for corner in range(8):
            a, b = OUTLINE[corner] * turn + offset, OUTLINE[(corner + 1) % 8] * turn + offset
            area += _edge_area(a, b, BAR) + _edge_area(a, b, STEM)
        out[index] = min(area / _AREA, 1.0) if area > 1e-9 else 0.0


def coverage(poses: ArrayLike, goal: ArrayLike = GOAL) -> NDArray[np.float64]:
    """Return the share of the goal that the block covers, for poses along the last axis."""
    blocks, target = np.ascontiguousarray(poses, np.float64), np.ascontiguousarray(goal, np.float64)
    if blocks.shape[-1:] != (3,) or target.shape != (3,):
        raise ValueError(f"A pose is x, y and an angle; got shapes {blocks.shape} and {target.shape}.")
    if not (np.isfinite(blocks).all() and np.isfinite(target).all()):
        raise ValueError("A pose holds NaN or infinity.")
    covered = np.empty(blocks.shape[:-1])
    coverage_kernel.call(blocks.ctypes.data, target.ctypes.data, covered.ctypes.data, covered.size)
    return covered
