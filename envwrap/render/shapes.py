"""Where rays hit each convex shape, and the normal and texture coordinates there.

The `_enter_*` functions take rays in the geom's frame. They return the multiple of `direction` at which each
ray enters the shape, or MISS, and for a box or cylinder also the face.
"""

import math

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.scene import Shape
from envwrap.render.simd_math import (
    angle_in_turns,
    clip,
    floats,
    ints,
    maximum,
    minimum,
    quick_sqrt,
    sqrt,
    where,
)
from envwrap.render.simd_types import Floats, Ints, Vectors
from envwrap.render.vectors import dot, vector, vector_at

MISS = math.inf  # the depth of a ray that hits nothing
PLANE, ELLIPSOID, CAPSULE, CYLINDER, BOX, MESH, LINE = map(int, Shape)

# A face is a smooth part of a geom. Flat ones are numbered as in a cube map: +x, -x, +y, -y, +z, -z. The
# curved part of a shape, or a whole mesh, is the face ROUND. A surface is 8 * geom + face.
TOP, BOTTOM, ROUND = 4, 5, 6


@inline
def to_local(geom: Ptr, direction: Vectors) -> Vectors:
    """Turn a direction from the world's frame into the geom's."""
    x, y, z = vector_at(geom.rotation, 0), vector_at(geom.rotation, 3), vector_at(geom.rotation, 6)
    return x * direction.x + y * direction.y + z * direction.z


@inline
def local_point(geom: Ptr, point: Vectors) -> Vectors:
    """Return a point of the world in the geom's frame."""
    return to_local(geom, point - vector_at(geom.position, 0))


@inline
def axis(geom: Ptr, index: int) -> Vectors:
    """Return the geom's x, y or z axis, in the world's frame."""
    return vector(geom.rotation[index], geom.rotation[index + 3], geom.rotation[index + 6])


@inline
def to_world(geom: Ptr, direction: Vectors) -> Vectors:
    """Turn a direction from the geom's frame into the world's."""
    return axis(geom, 0) * direction.x + axis(geom, 1) * direction.y + axis(geom, 2) * direction.z


@inline
def _enter_plane(size: Vectors, origin: Vectors, direction: Vectors) -> Floats:
    """Cross z = 0, from either side, within the plane's size."""
    entry, limit = (
        -origin.z / direction.z,
        vector(where(size.x > 0.0, size.x, MISS), where(size.y > 0.0, size.y, MISS), 0.0),
    )
    point = abs(origin + direction * entry)
    return where((point.x <= limit.x) & (point.y <= limit.y), entry, MISS)


@inline
def _enter_ball(origin: Vectors, direction: Vectors, radius: Floats) -> Floats:
    """Enter a sphere around the origin."""
    inverse = 1.0 / dot(direction, direction)
    middle = -dot(origin, direction) * inverse
    # Working from the nearest point keeps thin, distant shapes exact in single precision.
    nearest = origin + direction * middle
    return minimum(middle - quick_sqrt((radius * radius - dot(nearest, nearest)) * inverse), MISS)


@inline
def _tube_span(size: Vectors, origin: Vectors, direction: Vectors) -> tuple[Floats, Floats]:
    """Return the middle and half-length (NaN for a miss) of a ray's path through an endless tube."""
    inverse = 1.0 / (direction.x * direction.x + direction.y * direction.y + 1e-20)
    middle = -(origin.x * direction.x + origin.y * direction.y) * inverse
    x, y = origin.x + direction.x * middle, origin.y + direction.y * middle
    return middle, quick_sqrt((size.x * size.x - x * x - y * y) * inverse)


@inline
def _enter_capsule(size: Vectors, origin: Vectors, direction: Vectors) -> Floats:
    """Enter a capsule. It is a row of balls, and a ray enters the one level with its entry to the tube."""
    middle, half = _tube_span(size, origin, direction)
    height = clip(origin.z + direction.z * (middle - half), -size.z, size.z)
    return _enter_ball(vector(origin.x, origin.y, origin.z - height), direction, size.x)


@inline
def _enter_cylinder(size: Vectors, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    """Enter a cylinder, by its side or else by the end that the ray comes from."""
    middle, half = _tube_span(size, origin, direction)
    height = origin.z + direction.z * (middle - half)
    on_end = (where(height > 0.0, size.z, -size.z) - origin.z) / direction.z
    on_side = abs(height) <= size.z
    entry = where(on_side, middle - half, where(abs(on_end - middle) <= half, on_end, MISS))
    return entry, where(on_side, ROUND, where(height > 0.0, TOP, BOTTOM))


@inline
def _pass_line(size: Vectors, origin: Vectors, direction: Vectors) -> Floats:
    """Come nearest to a line, if that is within its radius."""
    inverse = 1.0 / (direction.x * direction.x + direction.y * direction.y + 1e-20)
    depth = -(origin.x * direction.x + origin.y * direction.y) * inverse
    nearest, radius = origin + direction * depth, minimum(depth * size.y, size.x)
    within = nearest.x * nearest.x + nearest.y * nearest.y <= radius * radius
    return where(within & (abs(nearest.z) <= size.z), depth, MISS)


@inline
def _reciprocal(value: Floats) -> Floats:
    return 1.0 / where(abs(value) > 1e-20, value, 1e-20)


@inline
def safe_inverse(direction: Vectors) -> Vectors:
    """Return 1 / each component, which is large but finite for a zero."""
    return vector(_reciprocal(direction.x), _reciprocal(direction.y), _reciprocal(direction.z))


@inline
def _enter_box(size: Vectors, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    """Enter a box, at the last of the three depths at which a ray comes between opposite faces."""
    inverse = safe_inverse(direction)
    half = size * abs(inverse)
    enters, leaves = -origin * inverse - half, -origin * inverse + half
    entry = maximum(maximum(enters.x, enters.y), enters.z)
    face = where(direction.z < 0.0, TOP, BOTTOM)
    face = where(entry == enters.y, where(direction.y < 0.0, 2, 3), face)
    face = where(entry == enters.x, where(direction.x < 0.0, 0, 1), face)
    return where(entry <= minimum(minimum(leaves.x, leaves.y), leaves.z), entry, MISS), face


@noinline
def intersect(geom: Ptr, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    """As `intersect_local`, for rays in the world's frame."""
    return intersect_local(
        geom.shape, vector_at(geom.size, 0), local_point(geom, origin), to_local(geom, direction)
    )


@inline
def intersect_local(shape: int, size: Vectors, origin: Vectors, direction: Vectors) -> tuple[Floats, Ints]:
    """Return the depth, of either sign, at which each ray enters a convex geom, and by which face."""
    # Each branch ends in numbers: a mask that crosses a branch is packed and unpacked without AVX-512.
    if shape == CAPSULE:
        return _enter_capsule(size, origin, direction), ints(ROUND)
    if shape == PLANE:
        return _enter_plane(size, origin, direction), ints(TOP)
    if shape == ELLIPSOID:
        shrink = 1.0 / size
        return _enter_ball(origin * shrink, direction * shrink, floats(1.0)), ints(ROUND)
    if shape == BOX:
        return _enter_box(size, origin, direction)
    if shape == LINE:
        return _pass_line(size, origin, direction), ints(ROUND)
    return _enter_cylinder(size, origin, direction)


@inline
def face_plane(geom: Ptr, face: int) -> tuple[Vectors, Vectors]:
    """Return the centre of a flat face and its outward normal, in the world's frame."""
    normal = axis(geom, face >> 1) * (1 - 2 * (face & 1))
    distance = 0.0 if geom.shape == PLANE else geom.size[face >> 1]
    return vector_at(geom.position, 0) + normal * distance, normal


@inline
def round_normal(geom: Ptr, point: Vectors) -> Vectors:
    """Return the outward normal of the round face at a point of the world, not scaled to unit length.

    It grows in proportion as the point leaves the surface.
    """
    offset = point - vector_at(geom.position, 0)
    if geom.shape == ELLIPSOID:
        size = vector_at(geom.size, 0)
        return to_world(geom, to_local(geom, offset) * (1.0 / (size * size)))
    height = clip(dot(offset, axis(geom, 2)), -geom.size[2], geom.size[2])
    return offset - axis(geom, 2) * height


@inline
def texture_coordinates(geom: Ptr, face: int, local: Vectors) -> tuple[Floats, Floats]:
    """Return where a point of a solid, in its own frame, lies on a 2D texture, before any repeat."""
    point = local / vector_at(geom.size, 0)
    if face != ROUND:
        across = point.y if face < 2 else point.x
        along = point.z if face < TOP else point.y
        return 0.5 + 0.5 * across, 0.5 + (0.5 if geom.shape == CYLINDER else -0.5) * along
    v = 0.5 - 0.5 * point.z
    ring = sqrt(point.x * point.x + point.y * point.y)
    if geom.shape == ELLIPSOID:
        v = 2.0 * angle_in_turns(point.z, ring)
    elif geom.shape == CAPSULE:
        rise = (abs(local.z) - geom.size[2]) / floats(geom.size[0])
        on_end = where(point.z > 0.0, 4.0 * angle_in_turns(rise, ring), 4.0 * angle_in_turns(ring, rise))
        v = where(rise > 0.0, on_end, v)
    return angle_in_turns(point.x, point.y), v
