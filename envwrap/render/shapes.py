"""Where rays meet each shape, and the normal and texture coordinates there."""

import math

import numpy as np

from envwrap.core.compiled import Ptr
from envwrap.core.helpers import inline, routine
from envwrap.render.lanes import (
    Floats,
    Ints,
    Vectors,
    bits,
    dot,
    floats,
    ints,
    maximum,
    minimum,
    sqrt,
    turns,
    vector,
    vector_at,
    where,
)
from envwrap.render.scene import Shape

MISS = math.inf
PLANE, ELLIPSOID, CAPSULE, CYLINDER, BOX = map(int, Shape)

# A face is a smooth part of a surface. Flat ones are numbered as in a cube map: +x, -x, +y, -y, +z, -z.
TOP = 4
ROUND = 6
FACES = np.array([1 << TOP, 1 << ROUND, 1 << ROUND, 0b1110000, 0b0111111])  # a bit each, by shape


@inline
def to_local(geom: Ptr, direction: Vectors) -> Vectors:
    rows = geom.rotation
    return (
        vector_at(rows, 0) * direction.x + vector_at(rows, 3) * direction.y + vector_at(rows, 6) * direction.z
    )


@inline
def axis(geom: Ptr, index: int) -> Vectors:
    return vector(geom.rotation[index], geom.rotation[index + 3], geom.rotation[index + 6])


@inline
def _round_span(origin: Vectors, direction: Vectors, radius: float) -> tuple[Floats, Floats]:
    """The middle and half-length (NaN for a miss) of a ray's path through a ball about the origin."""
    inverse = 1.0 / (dot(direction, direction) + 1e-20)
    middle = -dot(origin, direction) * inverse
    # Working from the nearest point keeps thin, distant shapes exact in single precision.
    nearest = origin + direction * middle
    return middle, sqrt((radius * radius - dot(nearest, nearest)) * inverse)


@routine
def intersect(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    return intersect_locally(
        geom, to_local(geom, origin - vector_at(geom.position, 0)), to_local(geom, direction)
    )


@inline
def intersect_locally(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    """The multiple of `direction`, of either sign, at which each line enters the geom, and by which face."""
    size = vector_at(geom.size, 0)
    face = ints(ROUND)
    if geom.shape == PLANE:
        entry = -origin.z / direction.z
        offset = abs(origin + direction * entry)
        hit = ((offset.x <= size.x) | (size.x <= 0.0)) & ((offset.y <= size.y) | (size.y <= 0.0))
        face = ints(TOP)
    elif geom.shape == ELLIPSOID:
        shrink = 1.0 / size
        middle, half = _round_span(origin * shrink, direction * shrink, 1.0)
        entry, hit = middle - half, half >= 0.0
    elif geom.shape == BOX:
        inverse = 1.0 / where(abs(direction.x) > 1e-20, direction.x, 1e-20)
        inverse = vector(
            inverse,
            1.0 / where(abs(direction.y) > 1e-20, direction.y, 1e-20),
            1.0 / where(abs(direction.z) > 1e-20, direction.z, 1e-20),
        )
        enters = -origin * inverse - size * abs(inverse)
        leaves = -origin * inverse + size * abs(inverse)
        entry = maximum(maximum(enters.x, enters.y), enters.z)
        hit = entry <= minimum(minimum(leaves.x, leaves.y), leaves.z)
        face = where(direction.z < 0.0, 4, 5)
        face = where(entry == enters.y, where(direction.y < 0.0, 2, 3), face)
        face = where(entry == enters.x, where(direction.x < 0.0, 0, 1), face)
    else:
        inverse = 1.0 / (direction.x * direction.x + direction.y * direction.y + 1e-20)
        middle = -(origin.x * direction.x + origin.y * direction.y) * inverse
        x, y = origin.x + direction.x * middle, origin.y + direction.y * middle
        room = size.x * size.x - x * x - y * y
        if not bits(room >= 0.0):
            return floats(MISS), face
        half = sqrt(room * inverse)
        entry = middle - half
        height = origin.z + direction.z * entry
        on_side = abs(height) <= size.z
        end = where(height > 0.0, size.z, -size.z)
        if geom.shape == CAPSULE:
            cap_middle, cap_half = _round_span(origin - vector(0.0, 0.0, end), direction, geom.size[0])
            cap_entry, on_cap = cap_middle - cap_half, cap_half >= 0.0
        else:
            cap_entry = (end - origin.z) / direction.z
            on_cap = abs(cap_entry - middle) <= half
            face = where(on_side, ROUND, where(height > 0.0, 4, 5))
        entry, hit = where(on_side, entry, cap_entry), (half >= 0.0) & (on_side | on_cap)
    return where(hit, entry, MISS), face


@inline
def flat_face(geom: Ptr, face: int) -> tuple[Vectors, Vectors]:
    """A point on it, and its outward normal."""
    normal = axis(geom, face >> 1) * (1 - 2 * (face & 1))
    return vector_at(geom.position, 0) + normal * (
        0.0 if geom.shape == PLANE else geom.size[face >> 1]
    ), normal


@inline
def outward(geom: Ptr, point: Vectors) -> Vectors:
    """Along the normal of the round face. It grows in proportion as the point leaves the surface."""
    offset = point - vector_at(geom.position, 0)
    if geom.shape == ELLIPSOID:
        size = vector_at(geom.size, 0)
        slope = to_local(geom, offset) * (1.0 / (size * size))
        return axis(geom, 0) * slope.x + axis(geom, 1) * slope.y + axis(geom, 2) * slope.z
    height = minimum(maximum(dot(offset, axis(geom, 2)), -geom.size[2]), geom.size[2])
    return offset - axis(geom, 2) * height


@inline
def flat_coordinates(geom: Ptr, face: int, local: Vectors) -> tuple[Floats, Floats]:
    """Where a point of a solid lies on a flat texture, before any repeat."""
    point = local / vector_at(geom.size, 0)
    if face != ROUND:
        across = point.y if face < 2 else point.x
        along = point.z if face < TOP else point.y
        return 0.5 + 0.5 * across, 0.5 + (0.5 if geom.shape == CYLINDER else -0.5) * along
    v = 0.5 - 0.5 * point.z
    ring = sqrt(point.x * point.x + point.y * point.y)
    if geom.shape == ELLIPSOID:
        v = 2.0 * turns(point.z, ring)
    elif geom.shape == CAPSULE:
        rise = (abs(local.z) - geom.size[2]) / floats(geom.size[0])
        v = where(rise > 0.0, where(point.z > 0.0, 4.0 * turns(rise, ring), 4.0 * turns(ring, rise)), v)
    return turns(point.x, point.y), v
