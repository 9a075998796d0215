"""Where rays meet each convex shape, and the normal and texture coordinates there."""

import math

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.scene import Shape
from envwrap.render.simd import (
    Floats,
    Ints,
    Vectors,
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

MISS = math.inf
PLANE, ELLIPSOID, CAPSULE, CYLINDER, BOX, MESH = map(int, Shape)

# A face is a smooth part of a surface. Flat ones are numbered as in a cube map: +x, -x, +y, -y, +z, -z.
TOP = 4
ROUND = 6
FACES = np.array([1 << TOP, 1 << ROUND, 1 << ROUND, 0b1110000, 0b0111111, 1 << ROUND])  # a bit each, by shape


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
def to_world(geom: Ptr, direction: Vectors) -> Vectors:
    return axis(geom, 0) * direction.x + axis(geom, 1) * direction.y + axis(geom, 2) * direction.z


@inline
def _enter_plane(geom: Ptr, origin: Vectors, direction: Vectors) -> Floats:
    entry = -origin.z / direction.z
    for_x = abs(origin.x + direction.x * entry) <= floats(geom.size[0] if geom.size[0] > 0.0 else MISS)
    for_y = abs(origin.y + direction.y * entry) <= floats(geom.size[1] if geom.size[1] > 0.0 else MISS)
    return where(for_x, where(for_y, entry, MISS), MISS)


@inline
def _enter_ball(origin: Vectors, direction: Vectors, radius: float) -> Floats:
    inverse = 1.0 / dot(direction, direction)
    middle = -dot(origin, direction) * inverse
    # Working from the nearest point keeps thin, distant shapes exact in single precision.
    nearest = origin + direction * middle
    return minimum(middle - sqrt((floats(radius) * radius - dot(nearest, nearest)) * inverse), MISS)


@inline
def _tube_span(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Floats]:
    """The middle and half-length (NaN for a miss) of a ray's path through an endless tube about z."""
    inverse = 1.0 / (direction.x * direction.x + direction.y * direction.y + 1e-20)
    middle = -(origin.x * direction.x + origin.y * direction.y) * inverse
    x, y = origin.x + direction.x * middle, origin.y + direction.y * middle
    return middle, sqrt((geom.size[0] * geom.size[0] - x * x - y * y) * inverse)


@inline
def _enter_capsule(geom: Ptr, origin: Vectors, direction: Vectors) -> Floats:
    """A capsule is a row of balls, and the ray enters the one that is level with its entry to the tube."""
    middle, half = _tube_span(geom, origin, direction)
    height = minimum(maximum(origin.z + direction.z * (middle - half), -geom.size[2]), geom.size[2])
    return _enter_ball(vector(origin.x, origin.y, origin.z - height), direction, geom.size[0])


@inline
def _enter_cylinder(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    middle, half = _tube_span(geom, origin, direction)
    height = origin.z + direction.z * (middle - half)
    on_end = (where(height > 0.0, geom.size[2], -geom.size[2]) - origin.z) / direction.z
    on_side = abs(height) <= geom.size[2]
    entry = where(on_side, middle - half, where(abs(on_end - middle) <= half, on_end, MISS))
    return entry, where(on_side, ROUND, where(height > 0.0, 4, 5))


@inline
def _inverse(value: Floats) -> Floats:
    return 1.0 / where(abs(value) > 1e-20, value, 1e-20)


@inline
def inverse_of(direction: Vectors) -> Vectors:
    return vector(_inverse(direction.x), _inverse(direction.y), _inverse(direction.z))


@inline
def _enter_box(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    inverse = inverse_of(direction)
    half = vector_at(geom.size, 0) * abs(inverse)
    enters, leaves = -origin * inverse - half, -origin * inverse + half
    entry = maximum(maximum(enters.x, enters.y), enters.z)
    face = where(direction.z < 0.0, 4, 5)
    face = where(entry == enters.y, where(direction.y < 0.0, 2, 3), face)
    face = where(entry == enters.x, where(direction.x < 0.0, 0, 1), face)
    return where(entry <= minimum(minimum(leaves.x, leaves.y), leaves.z), entry, MISS), face


@noinline
def intersect(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    return intersect_locally(
        geom, to_local(geom, origin - vector_at(geom.position, 0)), to_local(geom, direction)
    )


@inline
def intersect_locally(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    """The multiple of `direction`, of either sign, at which each line enters the geom, and by which face."""
    # Each branch ends in numbers: a mask that crosses a branch is packed and unpacked without AVX-512.
    if geom.shape == CAPSULE:
        return _enter_capsule(geom, origin, direction), ints(ROUND)
    if geom.shape == PLANE:
        return _enter_plane(geom, origin, direction), ints(TOP)
    if geom.shape == ELLIPSOID:
        shrink = 1.0 / vector_at(geom.size, 0)
        return _enter_ball(origin * shrink, direction * shrink, 1.0), ints(ROUND)
    if geom.shape == BOX:
        return _enter_box(geom, origin, direction)
    return _enter_cylinder(geom, origin, direction)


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
        return to_world(geom, to_local(geom, offset) * (1.0 / (size * size)))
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
