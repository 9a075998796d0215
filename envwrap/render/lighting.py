"""OpenGL's fixed-function lighting, as MuJoCo's classic renderer uses it.

A first pass has the geom's emission and the lights without shadows. Each light in `passes`, which has a bit
for each that casts shadows, is a pass of its own. A pass is clamped before it is added. Its index is its
light's, or `FIRST_PASS`. `eye` is the viewpoint from which a patch is seen.
"""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.simd_math import clip, inverse_sqrt, maximum, power, where
from envwrap.render.simd_types import Floats, Vectors
from envwrap.render.vectors import dot, normalize, vector, vector_at
from envwrap.render.workspace import FIRST_PASS

_UNLIT_AMBIENT = 0.3  # the brightness of a scene that has no light at all


@inline
def towards_spot(light: Ptr, point: Vectors) -> tuple[Vectors, Floats, Floats]:
    """Return the direction from points to a spot light, its cosine with the axis, and the attenuation."""
    offset = vector_at(light.position, 0) - point
    square = dot(offset, offset)
    shrink = inverse_sqrt(square)
    direction = offset * shrink
    attenuation = (
        light.attenuation[0] + light.attenuation[1] * (square * shrink) + light.attenuation[2] * square
    )
    return direction, -dot(direction, vector_at(light.direction, 0)), attenuation


@inline
def squared_cosine(normal: Vectors, to_light: Vectors, to_eye: Vectors) -> Floats:
    """Return what a Blinn-Phong highlight raises to half the geom's shininess. It may be negative."""
    halfway = to_light + to_eye
    rise = dot(normal, halfway)
    return rise * abs(rise) / dot(halfway, halfway)


@inline
def shines(geom: Ptr, light: Ptr) -> bool:
    """Return whether a light makes highlights on a geom."""
    return bool(geom.specular and (light.specular[0] or light.specular[1] or light.specular[2]))


@inline
def lights_of_pass(scene: Ptr, geom: Ptr, passes: int, index: int) -> tuple[int, float]:
    """Return a bit for each light of a pass, and the share of the geom's colour that it adds as emission."""
    if index != FIRST_PASS:
        return 1 << index, 0.0
    return ((1 << scene.light_count) - 1) & ~passes, geom.emission + (
        0.0 if scene.light_count else _UNLIT_AMBIENT
    )


@inline
def _where_at_least(test: Vectors, least: float, value: Vectors) -> Vectors:
    """Return the components of `value` for which those of `test` reach `least`, and zeros for the others."""
    x, y = where(test.x >= least, value.x, 0.0), where(test.y >= least, value.y, 0.0)
    return vector(x, y, where(test.z >= least, value.z, 0.0))


@inline
def _corner_factors(block: Ptr, geom: Ptr, light: Ptr) -> tuple[Vectors, Vectors, Vectors]:
    """Return a light's ambient, diffuse and specular factors. In each, x, y and z are the three corners.

    The corners are computed side by side, since one alone keeps the processor waiting for its own results.
    """
    first = second = third = -vector_at(light.direction, 0)
    strength = vector(1.0, 1.0, 1.0)
    if light.spot:
        first, x, fade_x = towards_spot(light, simd.load_vectors(block.vertex_points, 0))
        second, y, fade_y = towards_spot(light, simd.load_vectors(block.vertex_points, 1))
        third, z, fade_z = towards_spot(light, simd.load_vectors(block.vertex_points, 2))
        if not simd.any_lane(maximum(maximum(x, y), z) >= light.cos_cutoff):
            return vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 0.0)
        strength = power(vector(x, y, z), light.exponent) / vector(fade_x, fade_y, fade_z)
        strength = _where_at_least(vector(x, y, z), light.cos_cutoff, strength)
    normals, to_eye = block.vertex_normals, block.to_eye
    a, b, c = simd.load_vectors(normals, 0), simd.load_vectors(normals, 1), simd.load_vectors(normals, 2)
    facing, specular = vector(dot(a, first), dot(b, second), dot(c, third)), vector(0.0, 0.0, 0.0)
    if shines(geom, light):
        cosines = vector(
            squared_cosine(a, first, simd.load_vectors(to_eye, 0)),
            squared_cosine(b, second, simd.load_vectors(to_eye, 1)),
            squared_cosine(c, third, simd.load_vectors(to_eye, 2)),
        )
        specular = _where_at_least(facing, 1e-30, power(cosines, geom.shininess * 0.5) * strength)
    return strength, maximum(facing, 0.0) * strength, specular


@inline
def look_from(block: Ptr, eye: Ptr) -> None:
    """Store the directions from the block's three `vertex_points` to a viewpoint."""
    for corner in range(3):
        to_eye = vector_at(eye.position, 0) - simd.load_vectors(block.vertex_points, corner)
        simd.store_vectors(block.to_eye, corner, normalize(to_eye))


@inline
def light_corners(
    work: Ptr, eye: Ptr, geom: Ptr, passes: int, index: int
) -> tuple[Vectors, Vectors, Vectors]:
    """Return the colours that one pass gives the block's three vertices. `look_from` must come first."""
    color, (lights, emission) = (
        vector_at(geom.rgba, 0) * eye.tint,
        lights_of_pass(work.scene, geom, passes, index),
    )
    a = b = c = color * emission
    while lights:
        light = work.scene.lights[simd.lowest_bit(lights)]
        lights &= lights - 1
        strength, facing, highlight = _corner_factors(work.block, geom, light)
        ambient, diffuse = vector_at(light.ambient, 0) * color, vector_at(light.diffuse, 0) * color
        specular = vector_at(light.specular, 0) * geom.specular
        a = a + ambient * strength.x + diffuse * facing.x + specular * highlight.x
        b = b + ambient * strength.y + diffuse * facing.y + specular * highlight.y
        c = c + ambient * strength.z + diffuse * facing.z + specular * highlight.z
    return clip(a, 0.0, 1.0), clip(b, 0.0, 1.0), clip(c, 0.0, 1.0)


@noinline
def light_triangle(work: Ptr, eye: Ptr, patch: Ptr, passes: int, shown: int) -> Vectors:
    """Return the colour of each `shown` pixel's triangle, whose corners are the block's three vertices."""
    look_from(work.block, eye)
    total, remaining = vector(0.0, 0.0, 0.0), passes | 1 << FIRST_PASS
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        lit = shown & ~patch.dark[index]
        if lit:
            a, b, c = light_corners(work, eye, work.scene.geoms[patch.surface >> 3], passes, index)
            weights = simd.load_vectors(work.block.vertex_weights, 0)
            total += where(
                simd.mask_of(lit), clip(a * weights.x + b * weights.y + c * weights.z, 0.0, 1.0), 0.0
            )
    return total
