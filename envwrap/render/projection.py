"""Viewpoints: their rays, and which geoms can show in a small part of their image.

Each geom has a bound, which is a capsule around it, and for each viewpoint an outline, which is a 2D capsule
around the bound's image. Testing a circle against 16 outlines at once rules out most geoms. Coordinates x and
y are in a viewpoint's window (see `scene.CAMERA`), to the right and upwards.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance
from envwrap.render import simd
from envwrap.render.shapes import CAPSULE, CYLINDER, ELLIPSOID, LINE, PLANE
from envwrap.render.simd_math import clip, maximum, minimum, sqrt, where
from envwrap.render.simd_types import LANES, Floats, Mask, Vectors
from envwrap.render.vectors import dot, vector, vector_at
from envwrap.render.workspace import BOUND_COLUMNS, OUTLINE_COLUMNS, SAMPLES

_ENDLESS = 1e15  # a radius that covers everything
# The standard pattern of 4x multisampling, in pixels from the centre, to the right and upwards.
SAMPLE_X = np.array([-0.125, 0.375, -0.375, 0.125], np.float32)
SAMPLE_Y = np.array([-0.375, -0.125, 0.125, 0.375], np.float32)


@noinline
def set_viewpoint(
    viewpoint: Ptr, position: Vectors, right: Vectors, up: Vectors, forward: Vectors, perspective: float
) -> None:
    """Store a viewpoint's position, axes and kind of projection."""
    simd.store_first_lane(viewpoint.position, position, 0, 1)
    simd.store_first_lane(viewpoint.right, right, 0, 1)
    simd.store_first_lane(viewpoint.up, up, 0, 1)
    simd.store_first_lane(viewpoint.forward, forward, 0, 1)
    viewpoint.perspective = perspective


@inline
def rays_through(viewpoint: Ptr, x: Floats, y: Floats) -> tuple[Vectors, Vectors]:
    """Return the origins and directions of the rays through points of the window.

    Directions are scaled so that `origin + depth * direction` has that depth along the line of sight.
    """
    offset = vector_at(viewpoint.right, 0) * x + vector_at(viewpoint.up, 0) * y
    spread = offset * viewpoint.perspective
    return vector_at(viewpoint.position, 0) + (offset - spread), vector_at(viewpoint.forward, 0) + spread


@inline
def set_center_rays(viewpoint: Ptr, x: Floats, y: Floats) -> None:
    """Store the rays through the current tile's pixel centres, which lie at (x, y)."""
    origin, direction = rays_through(viewpoint, x, y)
    simd.store_vectors(viewpoint.center_rays, 0, origin)
    simd.store_vectors(viewpoint.center_rays, 1, direction)


@inline
def center_rays(viewpoint: Ptr) -> tuple[Vectors, Vectors]:
    """Return the origins and directions that `set_center_rays` stored."""
    return simd.load_vectors(viewpoint.center_rays, 0), simd.load_vectors(viewpoint.center_rays, 1)


@noinline
def set_sample_offsets(viewpoint: Ptr, pixel_width: float, pixel_height: float) -> None:
    """Store the vector from a pixel's centre to each of its samples, in the world's frame."""
    for k in range(3):
        for sample in range(SAMPLES):
            x, y = SAMPLE_X[sample] * pixel_width, SAMPLE_Y[sample] * pixel_height
            viewpoint.sample_offsets[k * LANES + sample] = viewpoint.right[k] * x + viewpoint.up[k] * y


@inline
def offset_rays(
    viewpoint: Ptr, origin: Vectors, direction: Vectors, offset: Vectors
) -> tuple[Vectors, Vectors]:
    """Return rays moved across the window by `offset`, which is in the same frame as they are."""
    return (origin, direction + offset) if viewpoint.perspective else (origin + offset, direction)


@inline
def hit_points(viewpoint: Ptr, origin: Vectors, direction: Vectors, hits: Ptr, sample: int) -> Vectors:
    """Return the points in the world that one sample of each pixel has hit, given the `center_rays`."""
    offset = simd.load_lane(viewpoint.sample_offsets, sample)
    origin, direction = offset_rays(viewpoint, origin, direction, offset)
    return origin + direction * simd.load(hits.depth, sample * LANES)


@inline
def project(viewpoint: Ptr, point: Vectors) -> Vectors:
    """Return a point's x and y in the window, and its depth."""
    offset = point - vector_at(viewpoint.position, 0)
    depth = dot(offset, vector_at(viewpoint.forward, 0))
    shrink = 1.0 / depth if viewpoint.perspective else depth * 0.0 + 1.0
    x = dot(offset, vector_at(viewpoint.right, 0))
    return vector(x * shrink, dot(offset, vector_at(viewpoint.up, 0)) * shrink, depth)


@noinline
def write_bound(bounds: Ptr, index: int, geom: Ptr) -> None:
    """Store at `index` a capsule that holds the geom, along the geom's longest axis."""
    size = geom.size
    longest, radius = 2, size[0] * 1.0
    if geom.shape != CAPSULE and geom.shape != CYLINDER and geom.shape != LINE:
        thickness = np.float32(0.0) if geom.shape == PLANE else size[2]
        if max(size[0], size[1]) > thickness:
            longest = 0 if size[0] > size[1] else 1
        first, second = size[1 if longest == 0 else 0], size[1] if longest == 2 else thickness
        radius = max(first, second) if geom.shape == ELLIPSOID else np.sqrt(first * first + second * second)
        if geom.shape == PLANE and min(size[0], size[1]) <= 0.0:
            radius = _ENDLESS
    length = size[longest] - (radius if geom.shape == ELLIPSOID else 0.0)
    at = (index // LANES) * LANES * BOUND_COLUMNS + index % LANES
    for k in range(3):
        reach = geom.rotation[3 * k + longest] * length
        middle = geom.position[k]
        for j in range(3):
            middle += geom.rotation[3 * k + j] * geom.center[j]
        bounds[at + LANES * k], bounds[at + LANES * (k + 3)] = middle - reach, middle + reach
    bounds[at + LANES * 6] = radius


@noinline
def write_outlines(viewpoint: Ptr, bounds: Ptr, count: int, outlines: Ptr) -> None:
    """Project `count` bounds to outlines.

    A bound that reaches behind a perspective viewpoint covers the whole window. One that is wholly behind,
    and each lane past `count`, gets a radius of -inf, which no circle meets however large it is.
    """
    for first in range(0, count, LANES):
        block = advance(bounds, first * BOUND_COLUMNS)
        a = project(viewpoint, simd.load_vectors(block, 0))
        b = project(viewpoint, simd.load_vectors(block, 1))
        radius = simd.load(block, 6 * LANES) * 1.001 + 1e-4  # rounding must never cull a geom that is hit
        absent = (maximum(a.z, b.z) + radius < 0.0) | (simd.lane_indices() + first >= count)
        if viewpoint.perspective:
            clearance = minimum(a.z, b.z) - radius
            slant = sqrt(1.0 + maximum(a.x * a.x + a.y * a.y, b.x * b.x + b.y * b.y))
            bounded = clearance > 1e-4
            radius = where(bounded, radius * slant / clearance, _ENDLESS)
            a, b = where(bounded, a, 0.0), where(bounded, b, 0.0)
        span = b - a
        at = first * OUTLINE_COLUMNS
        simd.store(outlines, at, a.x)
        simd.store(outlines, at + LANES, a.y)
        simd.store(outlines, at + 2 * LANES, span.x)
        simd.store(outlines, at + 3 * LANES, span.y)
        simd.store(outlines, at + 4 * LANES, 1.0 / (span.x * span.x + span.y * span.y + 1e-20))
        simd.store(outlines, at + 5 * LANES, where(absent, -np.inf, radius))


@inline
def _overlapping(outlines: Ptr, first: int, circle: Vectors) -> Mask:
    """Return which of 16 outlines meet a circle, given as x, y and radius."""
    at = first * OUTLINE_COLUMNS
    x, y = circle.x - simd.load(outlines, at), circle.y - simd.load(outlines, at + LANES)
    span_x, span_y = simd.load(outlines, at + 2 * LANES), simd.load(outlines, at + 3 * LANES)
    along = clip((x * span_x + y * span_y) * simd.load(outlines, at + 4 * LANES), 0.0, 1.0)
    x, y = x - span_x * along, y - span_y * along
    reach = circle.z + simd.load(outlines, at + 5 * LANES)
    return x * x + y * y <= reach * abs(reach)


@inline
def find_candidates(viewpoint: Ptr, geom_count: int, circle: Vectors) -> None:
    """Fill `viewpoint.candidates` with the geoms that may show within a circle (x, y, radius)."""
    found = 0
    for first in range(0, geom_count, LANES):
        remaining = simd.bits(_overlapping(viewpoint.outlines, first, circle))
        while remaining:
            viewpoint.candidates[found] = first + simd.lowest_bit(remaining)
            found += 1
            remaining &= remaining - 1
    viewpoint.candidate_count = found


@inline
def any_change_within(viewpoint: Ptr, change_count: int, circle: Vectors) -> bool:
    """Return whether a changed geom may show within a circle, as it was or as it is."""
    found = 0
    for first in range(0, change_count, LANES):
        found |= simd.bits(_overlapping(viewpoint.changed_outlines, first, circle))
    return found != 0
