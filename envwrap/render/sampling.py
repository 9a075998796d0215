"""Looking colours up in textures, with OpenGL's trilinear filter."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.simd import (
    Floats,
    Ints,
    Vectors,
    bits,
    dot,
    first_lane,
    floats,
    floor,
    gather_pairs,
    ints,
    least,
    log2,
    maximum,
    minimum,
    quad_steps,
    vector,
    where,
)


@inline
def unpack(texel: Ints) -> Vectors:
    """Red, green and blue, from 0 to 255."""
    return vector(texel & 255, (texel >> 8) & 255, (texel >> 16) & 255)


@inline
def pack(color: Vectors) -> Ints:
    level = minimum(maximum(color, 0.0), 1.0) * 255.0 + 0.5
    return ints(level.x) | (ints(level.y) << 8) | (ints(level.z) << 16)


@inline
def _bilinear(
    texels: Ptr, start: Ints, width: Ints, height: Ints, face: Ints, u: Floats, v: Floats
) -> Vectors:
    x = u * width + 0.5
    y = v * height + 0.5
    across = x - floor(x)
    down = y - floor(y)
    at = start + (face * (height + 2) + ints(y)) * (width + 2) + ints(x)
    top_left, top_right = gather_pairs(texels, at)
    bottom_left, bottom_right = gather_pairs(texels, at + width + 2)
    top = unpack(top_left) * (1.0 - across) + unpack(top_right) * across
    bottom = unpack(bottom_left) * (1.0 - across) + unpack(bottom_right) * across
    return top * (1.0 - down) + bottom * down


@noinline
def sample(scene: Ptr, texture: Ptr, face: Ints, u: Floats, v: Floats, footprint: Floats) -> Vectors:
    """`footprint` is the square of a pixel's width in texels. u and v are clamped to [0, 1]."""
    u = minimum(maximum(u, 0.0), 1.0)
    v = minimum(maximum(v, 0.0), 1.0)
    detail = minimum(0.5 * log2(minimum(maximum(footprint, 1.0), 1e12)), texture.last_level)
    level = ints(detail)
    blend = detail - level
    start = ints(0)
    next_start = ints(0)
    for each in range(first_lane(least(level)), 1 - first_lane(least(0 - level))):
        start = where(level == each, texture.starts[each], start)
        next_start = where(level == each, texture.starts[min(each + 1, texture.last_level)], next_start)
    color = vector(0.0, 0.0, 0.0)
    weight = 1.0 - blend
    for _ in range(2 if bits(blend > 0.0) else 1):
        width = maximum(texture.width >> level, 1)
        height = maximum(texture.height >> level, 1)
        color += _bilinear(scene.texels, start, width, height, face & texture.face_mask, u, v) * weight
        level, start, weight = minimum(level + 1, texture.last_level), next_start, blend
    return color * (1.0 / 255.0)


@inline
def screen_footprint(texture: Ptr, u: Floats, v: Floats) -> Floats:
    """The footprint of coordinates that vary smoothly over the whole tile."""
    u_across, u_down = quad_steps(u * texture.width)
    v_across, v_down = quad_steps(v * texture.height)
    return maximum(u_across * u_across + v_across * v_across, u_down * u_down + v_down * v_down)


@inline
def cube_face(direction: Vectors) -> Ints:
    """OpenGL's numbering: +x, -x, +y, -y, +z, -z."""
    size = abs(direction)
    on_x = (size.x >= size.y) & (size.x >= size.z)
    on_y = size.y >= size.z
    major = where(on_x, direction.x, where(on_y, direction.y, direction.z))
    return where(on_x, 0, where(on_y, 2, 4)) + where(major < 0.0, 1, 0)


@inline
def cube_coordinates(direction: Vectors, face: Ints) -> tuple[Floats, Floats]:
    sign = 1.0 - 2.0 * floats(face & 1)
    on_x, on_y = face < 2, (face >> 1) == 1
    scale = 0.5 / abs(where(on_x, direction.x, where(on_y, direction.y, direction.z)))
    u = where(on_x, -sign * direction.z, where(on_y, direction.x, sign * direction.x))
    v = where(on_y, sign * direction.z, -direction.y)
    return u * scale + 0.5, v * scale + 0.5


@inline
def sample_repeating(scene: Ptr, texture: Ptr, u: Floats, v: Floats, footprint: Floats) -> Vectors:
    return sample(scene, texture, ints(0), u - floor(u), v - floor(v), footprint)


@noinline
def sample_cube(scene: Ptr, texture: Ptr, direction: Vectors, beside: Vectors, above: Vectors) -> Vectors:
    """`beside` and `above` are the directions one pixel away."""
    face = cube_face(direction)
    u, v = cube_coordinates(direction, face)
    beside_u, beside_v = cube_coordinates(beside, face)
    above_u, above_v = cube_coordinates(above, face)
    beside, above = vector(beside_u - u, beside_v - v, 0.0), vector(above_u - u, above_v - v, 0.0)
    footprint = maximum(dot(beside, beside), dot(above, above)) * (texture.width * texture.width)
    return sample(scene, texture, face, u, v, footprint)
