"""Where a texture lies on a convex shape, and its colour there."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.projection import center_rays, offset_rays
from envwrap.render.sampling import (
    sample_cube,
    sample_flat,
    sample_texture,
    screen_footprint,
)
from envwrap.render.shapes import CAPSULE, PLANE, ROUND, local_point, texture_coordinates, to_local
from envwrap.render.simd_math import clip, floats, floor, ints, maximum, minimum, where
from envwrap.render.simd_types import Floats, Vectors
from envwrap.render.vectors import dot, vector, vector_at

_LEAST_SLANT = 0.1  # the cosine of the most oblique view of a round face that is taken into account


@inline
def _plane_coordinate(position: Floats, size: float, other_size: float, repeat: float) -> Floats:
    """Return a texture coordinate on a plane, from a position along one of its axes."""
    if size <= 0.0:
        return position * (0.5 * repeat) - 0.5
    return (0.5 + position * (0.5 / size)) * repeat - (0.0 if other_size > 0.0 else 0.5)


@inline
def _unit_point(geom: Ptr, local: Vectors) -> Vectors:
    """Return a point of the geom as it is on the shape of size 1, from which OpenGL scales the geom."""
    if geom.shape == PLANE:
        return vector(local.x, local.y, 0.0)
    size = vector_at(geom.size, 0)
    rise = maximum(abs(local.z) - size.z, 0.0) if geom.shape == CAPSULE else floats(0.0)
    height = clip(local.z, -size.z, size.z) / size.z
    height += where(height > 0.0, rise, -rise) / size.x
    return vector(local.x / size.x, local.y / size.y, height)


@inline
def _step_on_surface(work: Ptr, viewpoint: Ptr, patch: Ptr, offset: Vectors) -> Vectors:
    """Return how far a patch's points move along its tangent plane when their rays move by `offset`."""
    point, normal = simd.load_vectors(patch.point, 0), simd.load_vectors(patch.normal, 0)
    origin, direction = center_rays(work, viewpoint, patch.tile)
    depth = dot(point - origin, vector_at(viewpoint.forward, 0))
    moved_origin, moved_direction = offset_rays(viewpoint, origin, direction, offset)
    step = (moved_origin - origin) + (moved_direction - direction) * depth
    slant = dot(moved_direction, normal)
    if patch.surface & 7 == ROUND:
        slant = minimum(slant, -_LEAST_SLANT)
    return step - moved_direction * (dot(step, normal) / slant)


@noinline
def _by_position(work: Ptr, viewpoint: Ptr, geom: Ptr, texture: Ptr, patch: Ptr) -> Vectors:
    """Return the colour of a cube map, or of a 2D texture that is cast along z."""
    local, scale = local_point(geom, simd.load_vectors(patch.point, 0)), vector_at(geom.texture_scale, 0)
    if not texture.cube:
        scale = scale * vector(0.5, -0.5, 0.0)
    right, up = vector_at(viewpoint.right, 0), vector_at(viewpoint.up, 0)
    beside = to_local(geom, _step_on_surface(work, viewpoint, patch, right * work.pixel_width))
    above = to_local(geom, _step_on_surface(work, viewpoint, patch, up * work.pixel_height))
    center = _unit_point(geom, local) * scale
    beside, above = _unit_point(geom, local + beside) * scale, _unit_point(geom, local + above) * scale
    if texture.cube:
        return sample_cube(texture, center, beside, above)
    return sample_flat(texture, center - 0.5, beside - center, above - center)


@inline
def _pixel_area(work: Ptr, viewpoint: Ptr, patch: Ptr) -> Floats:
    """Return the square of a pixel's longer side, as it lies on a surface."""
    point, normal = simd.load_vectors(patch.point, 0), simd.load_vectors(patch.normal, 0)
    depth = dot(point - vector_at(viewpoint.position, 0), vector_at(viewpoint.forward, 0))
    width = (depth if viewpoint.perspective else floats(1.0)) * work.pixel_height
    slant = dot(normal, center_rays(work, viewpoint, patch.tile)[1])
    return width * width / maximum(slant * slant, 0.01)


@inline
def convex_texture(work: Ptr, viewpoint: Ptr, geom: Ptr, texture: Ptr, patch: Ptr) -> Vectors:
    """Return the colour of a texture on a patch of a convex geom."""
    if texture.cube or geom.projected:
        return _by_position(work, viewpoint, geom, texture, patch)
    local, face = local_point(geom, simd.load_vectors(patch.point, 0)), patch.surface & 7
    if geom.shape == PLANE:
        u = _plane_coordinate(local.x, geom.size[0], geom.size[1], geom.texture_scale[0])
        v = _plane_coordinate(-local.y, geom.size[1], geom.size[0], geom.texture_scale[1])
    else:
        u, v = texture_coordinates(geom, face, local)
        u, v = u * geom.texture_scale[0], v * geom.texture_scale[1]
    if face == ROUND:
        density = texture.width * geom.texture_scale[0] * 0.4 / max(geom.size[0], geom.size[1])
        footprint = _pixel_area(work, viewpoint, patch) * (density * density)
    else:
        footprint = screen_footprint(texture, u, v)
    return sample_texture(texture, ints(0), u - floor(u), v - floor(v), footprint)
