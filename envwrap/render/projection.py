"""Points of view: their rays, and which geoms can matter to a small part of their picture."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.shapes import CAPSULE, CYLINDER, ELLIPSOID, PLANE
from envwrap.render.simd import (
    Floats,
    Mask,
    Vectors,
    bits,
    dot,
    first_bit,
    keep,
    lane_numbers,
    load,
    load_vectors,
    maximum,
    minimum,
    sqrt,
    store,
    store_vectors,
    vector,
    vector_at,
    where,
)
from envwrap.render.workspace import BOUND_COLUMNS, LANES, OUTLINE_COLUMNS, SAMPLES

_ENDLESS = 1e15
# The standard pattern of 4x multisampling, in pixels from the centre, to the right and upwards.
SAMPLE_X = np.array([-0.125, 0.375, -0.375, 0.125], np.float32)
SAMPLE_Y = np.array([-0.375, -0.125, 0.125, 0.375], np.float32)


@noinline
def aim(
    projector: Ptr, position: Vectors, right: Vectors, up: Vectors, forward: Vectors, spread: float
) -> None:
    keep(projector.position, 0, 1, position)
    keep(projector.right, 0, 1, right)
    keep(projector.up, 0, 1, up)
    keep(projector.forward, 0, 1, forward)
    projector.spread = spread


@inline
def rays(projector: Ptr, x: Floats, y: Floats) -> tuple[Vectors, Vectors]:
    """Origins and directions. A direction's multiples are depths along the line of sight."""
    offset = vector_at(projector.right, 0) * x + vector_at(projector.up, 0) * y
    spread = offset * projector.spread
    return vector_at(projector.position, 0) + (offset - spread), vector_at(projector.forward, 0) + spread


@inline
def aim_at_tile(projector: Ptr, x: Floats, y: Floats) -> None:
    origin, direction = rays(projector, x, y)
    store_vectors(projector.centers, 0, origin)
    store_vectors(projector.centers, 1, direction)


@inline
def center_rays(projector: Ptr) -> tuple[Vectors, Vectors]:
    return load_vectors(projector.centers, 0), load_vectors(projector.centers, 1)


@noinline
def set_sample_offsets(projector: Ptr, pixel_width: float, pixel_height: float) -> None:
    for k in range(3):
        for sample in range(SAMPLES):
            across, upward = SAMPLE_X[sample] * pixel_width, SAMPLE_Y[sample] * pixel_height
            projector.offsets[k * LANES + sample] = projector.right[k] * across + projector.up[k] * upward


@inline
def shifted(projector: Ptr, origin: Vectors, direction: Vectors, offset: Vectors) -> tuple[Vectors, Vectors]:
    """Rays, moved across the picture."""
    return (origin, direction + offset) if projector.spread else (origin + offset, direction)


@inline
def project(projector: Ptr, point: Vectors) -> Vectors:
    """x and y in the picture, and depth."""
    offset = point - vector_at(projector.position, 0)
    depth = dot(offset, vector_at(projector.forward, 0))
    shrink = 1.0 / depth if projector.spread else depth * 0.0 + 1.0
    x = dot(offset, vector_at(projector.right, 0))
    return vector(x * shrink, dot(offset, vector_at(projector.up, 0)) * shrink, depth)


@noinline
def write_bound(bounds: Ptr, index: int, geom: Ptr) -> None:
    """Enter a capsule that holds the geom, along its longest axis."""
    size = geom.size
    longest, radius = 2, size[0] * 1.0
    if geom.shape != CAPSULE and geom.shape != CYLINDER:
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
def write_outlines(projector: Ptr, bounds: Ptr, count: int, outlines: Ptr) -> None:
    for first in range(0, count, LANES):
        at = first * BOUND_COLUMNS
        a = vector(load(bounds, at), load(bounds, at + LANES), load(bounds, at + 2 * LANES))
        b = vector(load(bounds, at + 3 * LANES), load(bounds, at + 4 * LANES), load(bounds, at + 5 * LANES))
        a, b = project(projector, a), project(projector, b)
        radius = load(bounds, at + 6 * LANES) * 1.001 + 1e-4  # rounding must never cull a geom that is hit
        absent = (maximum(a.z, b.z) + radius < 0.0) | (lane_numbers() + first >= count)
        if projector.spread:
            clearance = minimum(a.z, b.z) - radius
            slant = sqrt(1.0 + maximum(a.x * a.x + a.y * a.y, b.x * b.x + b.y * b.y))
            bounded = clearance > 1e-4
            radius = where(bounded, radius * slant / clearance, _ENDLESS)
            a, b = where(bounded, a, 0.0), where(bounded, b, 0.0)
        way = b - a
        at = first * OUTLINE_COLUMNS
        store(outlines, at, a.x)
        store(outlines, at + LANES, a.y)
        store(outlines, at + 2 * LANES, way.x)
        store(outlines, at + 3 * LANES, way.y)
        store(outlines, at + 4 * LANES, 1.0 / (way.x * way.x + way.y * way.y + 1e-20))
        store(outlines, at + 5 * LANES, where(absent, -_ENDLESS, radius))


@inline
def _overlapping(outlines: Ptr, first: int, circle: Vectors) -> Mask:
    """Which of 16 outlines meet a circle, given as x, y and radius."""
    at = first * OUTLINE_COLUMNS
    x, y = circle.x - load(outlines, at), circle.y - load(outlines, at + LANES)
    way_x, way_y = load(outlines, at + 2 * LANES), load(outlines, at + 3 * LANES)
    along = minimum(maximum((x * way_x + y * way_y) * load(outlines, at + 4 * LANES), 0.0), 1.0)
    x, y = x - way_x * along, y - way_y * along
    reach = circle.z + load(outlines, at + 5 * LANES)
    return x * x + y * y <= reach * abs(reach)


@inline
def find_near(projector: Ptr, geom_count: int, circle: Vectors) -> None:
    """List in the projector the geoms that may show within a circle."""
    found = 0
    for first in range(0, geom_count, LANES):
        remaining = bits(_overlapping(projector.outlines, first, circle))
        while remaining:
            projector.near[found] = first + first_bit(remaining)
            found += 1
            remaining &= remaining - 1
    projector.near_count = found


@inline
def changed_near(projector: Ptr, change_count: int, circle: Vectors) -> bool:
    found = 0
    for first in range(0, change_count, LANES):
        found |= bits(_overlapping(projector.changes, first, circle))
    return found != 0
