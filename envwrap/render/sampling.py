"""Looking colours up in textures, with OpenGL's trilinear filter.

A `footprint` is the square of a pixel's width in texels, which chooses the mipmap level.
"""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.simd_math import clip, floats, floor, ints, log2, maximum, minimum, where
from envwrap.render.simd_types import Floats, Ints, Vectors
from envwrap.render.vectors import dot, vector


@inline
def unpack_rgb(texel: Ints) -> Vectors:
    """Return the red, green and blue of packed colours, from 0 to 255."""
    return vector(texel & 255, (texel >> 8) & 255, (texel >> 16) & 255)


@inline
def pack_rgb(color: Vectors) -> Ints:
    """Pack colours from 0 to 1 into words, with red in the lowest byte."""
    level = clip(color, 0.0, 1.0) * 255.0 + 0.5
    return ints(level.x) | (ints(level.y) << 8) | (ints(level.z) << 16)


@inline
def _bilinear(
    texels: Ptr, start: Ints, width: Ints, height: Ints, face: Ints, u: Floats, v: Floats
) -> Vectors:
    """Return the blend of the four texels around (u, v), in the mipmap level that begins at `start`."""
    x, y = u * width + 0.5, v * height + 0.5  # from the centre of the border's first texel
    across, down = x - floor(x), y - floor(y)
    at = start + (face * (height + 2) + ints(y)) * (width + 2) + ints(x)
    top_left, top_right = simd.gather_pairs(texels, at)
    bottom_left, bottom_right = simd.gather_pairs(texels, at + width + 2)
    top = unpack_rgb(top_left) * (1.0 - across) + unpack_rgb(top_right) * across
    bottom = unpack_rgb(bottom_left) * (1.0 - across) + unpack_rgb(bottom_right) * across
    return top * (1.0 - down) + bottom * down


@noinline
def sample_texture(texture: Ptr, face: Ints, u: Floats, v: Floats, footprint: Floats) -> Vectors:
    """Return colours from 0 to 1, blended from two mipmap levels. u and v are clamped to [0, 1]."""
    u, v = clip(u, 0.0, 1.0), clip(v, 0.0, 1.0)
    detail = minimum(0.5 * log2(clip(footprint, 1.0, 1e12)), texture.last_level)
    level = ints(detail)
    blend = detail - level
    start = next_start = ints(0)
    lowest, minus_highest = simd.min_of_lanes(level), simd.min_of_lanes(0 - level)
    for each in range(simd.first_lane(lowest), 1 - simd.first_lane(minus_highest)):
        start = where(level == each, texture.starts[each], start)
        next_start = where(level == each, texture.starts[min(each + 1, texture.last_level)], next_start)
    color = vector(0.0, 0.0, 0.0)
    weight = 1.0 - blend
    for _ in range(2 if simd.any_lane(blend > 0.0) else 1):
        width = maximum(texture.width >> level, 1)
        height = maximum(texture.height >> level, 1)
        color += _bilinear(texture.texels, start, width, height, face & texture.face_mask, u, v) * weight
        level, start, weight = minimum(level + 1, texture.last_level), next_start, blend
    return color * (1.0 / 255.0)


@inline
def screen_footprint(texture: Ptr, u: Floats, v: Floats) -> Floats:
    """Return the footprint of texture coordinates that vary smoothly over the whole tile."""
    u_across, u_down = simd.quad_derivatives(u * texture.width)
    v_across, v_down = simd.quad_derivatives(v * texture.height)
    return maximum(u_across * u_across + v_across * v_across, u_down * u_down + v_down * v_down)


@inline
def sample_flat(texture: Ptr, center: Vectors, beside: Vectors, above: Vectors) -> Vectors:
    """Return the colours of a 2D texture, which repeats, at the coordinates in the x and y of `center`.

    `beside` and `above` are how much those change to the next pixels.
    """
    texels = vector(texture.width, texture.height, 0.0)
    beside, above = beside * texels, above * texels
    footprint = maximum(dot(beside, beside), dot(above, above))
    return sample_texture(texture, ints(0), center.x - floor(center.x), center.y - floor(center.y), footprint)


@inline
def cube_face(direction: Vectors) -> Ints:
    """Return the face of a cube map that a direction points at, from 0 to 5: +x, -x, +y, -y, +z, -z."""
    size = abs(direction)
    on_x = (size.x >= size.y) & (size.x >= size.z)
    on_y = size.y >= size.z
    major = where(on_x, direction.x, where(on_y, direction.y, direction.z))
    return where(on_x, 0, where(on_y, 2, 4)) + where(major < 0.0, 1, 0)


@inline
def cube_coordinates(direction: Vectors, face: Ints) -> tuple[Floats, Floats]:
    """Return where a direction meets the plane of a cube map's face, as (u, v)."""
    sign = 1.0 - 2.0 * floats(face & 1)
    on_x, on_y = face < 2, (face >> 1) == 1
    scale = 0.5 / abs(where(on_x, direction.x, where(on_y, direction.y, direction.z)))
    u = where(on_x, -sign * direction.z, where(on_y, direction.x, sign * direction.x))
    v = where(on_y, sign * direction.z, -direction.y)
    return u * scale + 0.5, v * scale + 0.5


@noinline
def sample_cube(texture: Ptr, direction: Vectors, beside: Vectors, above: Vectors) -> Vectors:
    """Return the colours of a cube map. `beside` and `above` are the directions one pixel away."""
    face = cube_face(direction)
    u, v = cube_coordinates(direction, face)
    beside_u, beside_v = cube_coordinates(beside, face)
    above_u, above_v = cube_coordinates(above, face)
    beside, above = vector(beside_u - u, beside_v - v, 0.0), vector(above_u - u, above_v - v, 0.0)
    footprint = maximum(dot(beside, beside), dot(above, above)) * (texture.width * texture.width)
    return sample_texture(texture, face, u, v, footprint)
