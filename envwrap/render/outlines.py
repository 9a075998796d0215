"""Outlines, which say what geoms may show in a small part of a viewpoint's window.

Each geom has a bound, which is a capsule around it, and for each viewpoint an outline, which is a 2D capsule
around the bound's image. Testing circles against outlines, 16 at once, rules out most geoms.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance
from envwrap.render import simd
from envwrap.render.mesh_tree import longest_axis
from envwrap.render.projection import project
from envwrap.render.shapes import CAPSULE, CYLINDER, ELLIPSOID, LINE, MISS, PLANE
from envwrap.render.simd_math import clip, floats, ints, maximum, minimum, sqrt, where
from envwrap.render.simd_types import LANES, Floats, Ints, Mask, Vectors
from envwrap.render.vectors import vector
from envwrap.render.workspace import BLOCK, BOUND_COLUMNS, EXTENT_COLUMNS, OUTLINE_COLUMNS, TILE

_ENDLESS = 1e15  # a radius that covers everything


@noinline
def write_bound(bounds: Ptr, index: int, geom: Ptr) -> None:
    """Store at `index` a capsule that holds the geom, along the geom's longest axis."""
    size = geom.size
    longest, radius = 2, size[0] * 1.0
    if geom.shape != CAPSULE and geom.shape != CYLINDER and geom.shape != LINE:
        thickness = np.float32(0.0) if geom.shape == PLANE else size[2]
        longest = longest_axis(size[0], size[1], float(thickness))
        first, second = size[1 if longest == 0 else 0], size[1] if longest == 2 else thickness
        radius = max(first, second) if geom.shape == ELLIPSOID else np.sqrt(first * first + second * second)
        if geom.shape == PLANE and min(size[0], size[1]) <= 0.0:
            radius = _ENDLESS
    length = size[longest] - (radius if geom.shape == ELLIPSOID else 0.0)
    if geom.capsule[0] and not geom.scaled:
        radius, length = geom.capsule[0], geom.capsule[1]
    at = (index // LANES) * LANES * BOUND_COLUMNS + index % LANES
    for k in range(3):
        reach = geom.rotation[3 * k + longest] * length
        middle = geom.position[k]
        for j in range(3):
            middle += geom.rotation[3 * k + j] * geom.center[j]
        bounds[at + LANES * k], bounds[at + LANES * (k + 3)] = middle - reach, middle + reach
    bounds[at + LANES * 6], bounds[at + LANES * 7] = radius, geom.casts_shadow


@noinline
def write_outlines(viewpoint: Ptr, bounds: Ptr, count: int, outlines: Ptr, for_light: bool) -> None:
    """Project `count` bounds to outlines. With `for_light`, those that cast no shadows are left out.

    A bound that reaches behind a perspective viewpoint covers the whole window. One that is wholly behind,
    and each lane past `count`, gets a radius of -inf, which no circle meets however large it is.
    """
    for first in range(0, count, LANES):
        group = advance(bounds, first * BOUND_COLUMNS)
        a = project(viewpoint, simd.load_vectors(group, 0))
        b = project(viewpoint, simd.load_vectors(group, 1))
        radius = simd.load(group, 6 * LANES) * 1.001 + 1e-4  # rounding must never cull a geom that is hit
        absent = (maximum(a.z, b.z) + radius < 0.0) | (simd.lane_indices() + first >= count)
        absent |= simd.load(group, 7 * LANES) < (1.0 if for_light else 0.0)
        clearance = minimum(a.z, b.z) - radius
        if viewpoint.perspective:
            slant = sqrt(1.0 + maximum(a.x * a.x + a.y * a.y, b.x * b.x + b.y * b.y))
            bounded = clearance > 1e-4
            radius = where(bounded, radius * slant / clearance, _ENDLESS)
            a, b = where(bounded, a, 0.0), where(bounded, b, 0.0)
        span = b - a
        group = advance(outlines, first * OUTLINE_COLUMNS)
        simd.store_vectors(group, 0, vector(a.x, a.y, where(absent, -np.inf, radius)))
        simd.store_vectors(
            group, 1, vector(span.x, span.y, 1.0 / (span.x * span.x + span.y * span.y + 1e-20))
        )
        simd.store(group, 6 * LANES, clearance)


@inline
def _meet(ends: Vectors, span: Vectors, circle: Vectors) -> Mask:
    """Return which outlines meet which circles.

    `ends` has their x, y and radius, `span` the next three columns, and `circle` their own x, y and radius.
    """
    x, y = circle.x - ends.x, circle.y - ends.y
    along = clip((x * span.x + y * span.y) * span.z, 0.0, 1.0)
    x, y = x - span.x * along, y - span.y * along
    reach = circle.z + ends.z
    return x * x + y * y <= reach * abs(reach)


@inline
def outlines_within(outlines: Ptr, first: int, circle: Vectors) -> int:
    """Return a bit for each of 16 outlines, from `first` on, that meets a circle."""
    group = advance(outlines, first * OUTLINE_COLUMNS)
    return int(simd.bits(_meet(simd.load_vectors(group, 0), simd.load_vectors(group, 1), circle)))


@inline
def circles_touched(outlines: Ptr, index: int, circles: Vectors, depths: Floats) -> int:
    """Return a bit for each of 16 circles that one outline meets, if it begins before that circle's depth."""
    at = (index >> 4) * LANES * OUTLINE_COLUMNS + (index & 15)
    meet = _meet(simd.load_lane(outlines, at), simd.load_lane(outlines, at + 3 * LANES), circles)
    return int(simd.bits(meet & (outlines[at + 6 * LANES] <= depths)))


@inline
def find_candidates(work: Ptr, viewpoint: Ptr, circle: Vectors) -> int:
    """Fill `work.candidates` with the geoms that may show in a circle, and return their number."""
    count = 0
    for first in range(0, work.scene.geom_count, LANES):
        remaining = outlines_within(viewpoint.outlines, first, circle)
        while remaining:
            work.candidates[count] = first + simd.lowest_bit(remaining)
            count += 1
            remaining &= remaining - 1
    return count


@inline
def _square_circles(work: Ptr, column: Ints, row: Ints, side: int) -> Vectors:
    """Return circles around the samples of squares, `side` pixels wide, in a grid from the block's corner."""
    x = (floats(column * side + work.block.left) + 0.5 * side) * work.pixel_width + work.left
    y = work.top - (floats(row * side + work.block.top) + 0.5 * side) * work.pixel_height
    diagonal = np.sqrt(work.pixel_width * work.pixel_width + work.pixel_height * work.pixel_height)
    return vector(x, y, (0.5 * side - 0.1) * diagonal)  # samples stop short of the corners


@inline
def block_circle(work: Ptr) -> Vectors:
    """Return the x, y and radius of a circle around the block's samples."""
    return _square_circles(work, ints(0), ints(0), BLOCK)


@inline
def tile_circles(work: Ptr) -> Vectors:
    """Return the x, y and radius of a circle around each tile's samples."""
    return _square_circles(work, simd.lane_indices() & 3, simd.lane_indices() >> 2, TILE)


@inline
def _circle_around(first: Vectors, minus_y: Floats) -> Vectors:
    """Return the x, y and radius of the circle around a rectangle, given its least (x, y, -x) and -y."""
    x, y, minus_x = first.x, first.y, first.z
    width, height = x + minus_x, y + minus_y
    return vector(x - minus_x, y - minus_y, sqrt(width * width + height * height) * 1.0001) * 0.5


@inline
def patch_extent(block: Ptr, index: int) -> Ptr:
    """Return the extent of one of the block's patches. Its five numbers lie 16 apart."""
    return advance(block.extents, (index >> 4) * EXTENT_COLUMNS * LANES + (index & 15))


@inline
def extent_circles(extents: Ptr) -> tuple[Vectors, Floats]:
    """Return a circle around each of 16 extents, and the greatest depth of each."""
    first = simd.load_vectors(extents, 0)
    return _circle_around(first, simd.load(extents, 3 * LANES)), -simd.load(extents, 4 * LANES)


@noinline
def circle_around_all(extents: Ptr, groups: int) -> Vectors:
    """Return a circle around some groups of 16 extents."""
    first, minus_y = vector(MISS, MISS, MISS), floats(MISS)
    for at in range(0, groups * EXTENT_COLUMNS * LANES, EXTENT_COLUMNS * LANES):
        first = minimum(simd.load_vectors(advance(extents, at), 0), first)
        minus_y = minimum(simd.load(extents, at + 3 * LANES), minus_y)
    return _circle_around(simd.min_of_lanes(first), simd.min_of_lanes(minus_y))
