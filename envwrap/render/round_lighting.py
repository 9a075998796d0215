"""Lighting round faces so that they look as OpenGL's facets do.

OpenGL extrapolates the colour of each sample's triangle to the pixel's centre. On a limb a few pixels wide
that is far off the triangle, and it gives bodies their bright middles and dark rims. So each sample has a
normal of its own, and the same normal extrapolated to the centre.
"""

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.lighting import lights_of_pass, shines, squared_cosine, towards_spot
from envwrap.render.projection import center_rays, hit_points
from envwrap.render.shapes import ELLIPSOID, round_normal
from envwrap.render.simd_math import clip, floats, inverse_sqrt, minimum, power, where
from envwrap.render.simd_types import LANES, Vectors
from envwrap.render.vectors import dot, normalize, vector, vector_at
from envwrap.render.workspace import FIRST_PASS, SAMPLES


@inline
def _store_normals(work: Ptr, eye: Ptr, hits: Ptr, patch: Ptr) -> None:
    """Fill in the block's `vertex_normals` and `center_normals`, and clear its `sample_colors`."""
    block, geom, (origin, direction) = (
        work.block,
        work.scene.geoms[patch.surface >> 3],
        center_rays(work, eye, patch.tile),
    )
    for sample in range(SAMPLES):
        point = hit_points(eye, origin, direction, hits, sample)
        normal = round_normal(geom, point)
        scale = inverse_sqrt(dot(normal, normal)) if geom.shape == ELLIPSOID else floats(1.0 / geom.size[0])
        normal = where(simd.load(hits.surface, sample * LANES) == patch.surface, normal * scale, 0.0)
        depth = dot(point - origin, normal) / minimum(dot(direction, normal), -1e-3)
        at_center = round_normal(geom, origin + direction * depth) * scale
        if geom.shape == ELLIPSOID:
            at_center += normal * (1.0 - dot(at_center, normal))
        simd.store_vectors(block.sample_colors, sample, vector(0.0, 0.0, 0.0))
        simd.store_vectors(block.vertex_normals, sample, normal)
        simd.store_vectors(block.center_normals, sample, at_center)


@inline
def _add_pass(work: Ptr, eye: Ptr, patch: Ptr, passes: int, index: int, to_eye: Vectors, lit: int) -> None:
    """Add one pass of lights to the block's `sample_colors`. The samples differ only in diffuse light."""
    block, geom = work.block, work.scene.geoms[patch.surface >> 3]
    point, normal = simd.load_vectors(patch.point, 0), simd.load_vectors(patch.normal, 0)
    color, (lights, emission) = (
        vector_at(geom.rgba, 0) * eye.tint,
        lights_of_pass(work.scene, geom, passes, index),
    )
    common = color * emission
    for sample in range(SAMPLES):
        simd.store_vectors(block.sample_diffuse, sample, vector(0.0, 0.0, 0.0))
    while lights:
        light = work.scene.lights[simd.lowest_bit(lights)]
        lights &= lights - 1
        to_light, strength = -vector_at(light.direction, 0), floats(1.0)
        if light.spot:
            to_light, cosine, attenuation = towards_spot(light, point)
            strength = where(cosine >= light.cos_cutoff, power(cosine, light.exponent) / attenuation, 0.0)
        common += vector_at(light.ambient, 0) * color * strength
        if shines(geom, light):
            highlight = power(squared_cosine(normal, to_light, to_eye), geom.shininess * 0.5)
            highlight = where(dot(normal, to_light) > 0.0, highlight * geom.specular * strength, 0.0)
            common += vector_at(light.specular, 0) * highlight
        diffuse = vector_at(light.diffuse, 0) * color * strength
        for sample in range(SAMPLES):
            faces = dot(simd.load_vectors(block.vertex_normals, sample), to_light) > 0.0
            facing = where(faces, dot(simd.load_vectors(block.center_normals, sample), to_light), 0.0)
            total = simd.load_vectors(block.sample_diffuse, sample) + diffuse * facing
            simd.store_vectors(block.sample_diffuse, sample, total)
    for sample in range(SAMPLES):
        added = clip(common + simd.load_vectors(block.sample_diffuse, sample), 0.0, 1.0)
        total = simd.load_vectors(block.sample_colors, sample) + where(simd.mask_of(lit), added, 0.0)
        simd.store_vectors(block.sample_colors, sample, total)


@inline
def light_round_face(work: Ptr, eye: Ptr, hits: Ptr, patch: Ptr, passes: int, texture: Vectors) -> Vectors:
    """Return the mean colour of each pixel's samples on a round face, times `texture`."""
    _store_normals(work, eye, hits, patch)
    share, remaining = simd.load(patch.share, 0), passes | 1 << FIRST_PASS
    to_eye = normalize(vector_at(eye.position, 0) - simd.load_vectors(patch.point, 0))
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        lit = simd.bits(share > 0.0) & ~patch.dark[index]
        if lit:
            _add_pass(work, eye, patch, passes, index, to_eye, lit)
    total = vector(0.0, 0.0, 0.0)
    for sample in range(SAMPLES):
        color = minimum(simd.load_vectors(work.block.sample_colors, sample) * texture, 1.0)
        total += where(simd.load(hits.surface, sample * LANES) == patch.surface, color, 0.0)
    return total * ((1.0 / SAMPLES) / share)
