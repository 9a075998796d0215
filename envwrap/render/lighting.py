"""OpenGL's fixed-function lighting, as MuJoCo's classic renderer uses it, with ray-traced shadows.

The `light_*` functions apply one pass of lights, and share these arguments:

    lights  a bit for each light in the pass
    emits   whether to add the geom's own emission, which only the first pass does
    eye     the viewpoint from which the geom is seen
    lit     1 at the pixels that the pass reaches, and 0 at those in shadow
"""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance
from envwrap.render import simd
from envwrap.render.mesh_rays import intersect_mesh
from envwrap.render.projection import find_candidates, project, rays_through
from envwrap.render.shapes import MESH, MISS, PLANE, intersect, local_point, to_local
from envwrap.render.simd_math import clip, floats, maximum, minimum, power, sqrt, where
from envwrap.render.simd_types import LANES, Floats, Mask, Vectors
from envwrap.render.vectors import dot, normalize, vector, vector_at
from envwrap.render.workspace import FIRST_LIGHT_VIEW, SAMPLES

_UNLIT_AMBIENT = 0.3  # the brightness of a scene that has no light at all
_SHADOW_BIAS = 3e-4  # as a share of the distance to the light; a nearer hit is the surface itself


@inline
def _incoming_light(light: Ptr, point: Vectors) -> tuple[Vectors, Floats]:
    """Return the unit direction from points to a light, and its strength there."""
    to_light = -vector_at(light.direction, 0)
    if not light.spot:
        return to_light, floats(1.0)
    offset = vector_at(light.position, 0) - point
    square = dot(offset, offset)
    distance = sqrt(square)
    offset = offset * (distance * (1.0 / square))
    cosine = dot(offset, to_light)
    attenuation = light.attenuation[0] + light.attenuation[1] * distance + light.attenuation[2] * square
    return offset, where(cosine >= light.cos_cutoff, power(cosine, light.exponent) / attenuation, 0.0)


@inline
def _specular(geom: Ptr, normal: Vectors, to_light: Vectors, to_eye: Vectors) -> Floats:
    """Return the strength of a Blinn-Phong highlight."""
    halfway = to_light + to_eye
    rise = dot(normal, halfway)
    specular = power(rise * abs(rise) / dot(halfway, halfway), geom.shininess * 0.5)
    return where(dot(normal, to_light) > 0.0, specular, 0.0)


@inline
def _blended_factors(work: Ptr, geom: Ptr, light: Ptr, normal: Vectors, eye: Ptr) -> Vectors:
    """Return a light's ambient, diffuse and specular factors, blended between the current vertices."""
    total = vector(0.0, 0.0, 0.0)
    for vertex in range(work.vertex_count):
        point = simd.load_vectors(work.vertex_points, vertex)
        to_light, strength = _incoming_light(light, point)
        if simd.any_lane(strength > 0.0):
            specular = _specular(geom, normal, to_light, normalize(vector_at(eye.position, 0) - point))
            strength = strength * simd.load(work.vertex_weights, vertex * LANES)
            total += vector(1.0, maximum(dot(normal, to_light), 0.0), specular) * strength
    return total


@inline
def _emission(scene: Ptr, geom: Ptr, emits: bool) -> float:
    """Return the share of a geom's colour that shows without light."""
    return (geom.emission + (0.0 if scene.light_count else _UNLIT_AMBIENT)) if emits else 0.0


@noinline
def light_point(
    work: Ptr, geom: Ptr, lights: int, emits: bool, point: Vectors, normal: Vectors, eye: Ptr
) -> Vectors:
    """Return the geom's colour under one pass of lights, at points with the given normals.

    If the surface has vertices (see `vertex_lighting.py`), a spot light is computed at those and blended.
    So is a directional light, if the scene has `cell_highlights`.
    """
    color = vector_at(geom.rgba, 0) * eye.tint
    total = color * _emission(work.scene, geom, emits)
    while lights:
        light = work.scene.lights[simd.lowest_bit(lights)]
        lights &= lights - 1
        shines = light.specular[0] or light.specular[1] or light.specular[2]
        if work.vertex_count and (light.spot or (work.scene.cell_highlights and shines and geom.specular)):
            factors = _blended_factors(work, geom, light, normal, eye)
        else:
            to_light, strength = _incoming_light(light, point)
            specular = floats(0.0)
            if shines:
                specular = _specular(geom, normal, to_light, normalize(vector_at(eye.position, 0) - point))
            factors = vector(1.0, maximum(dot(normal, to_light), 0.0), specular) * strength
        total += (vector_at(light.ambient, 0) * factors.x + vector_at(light.diffuse, 0) * factors.y) * color
        total += vector_at(light.specular, 0) * (factors.z * geom.specular)
    return clip(total, 0.0, 1.0)


@noinline
def light_round_face(
    work: Ptr, geom: Ptr, lights: int, emits: bool, point: Vectors, normal: Vectors, eye: Ptr, lit: Floats
) -> None:
    """Add one pass of lights to `work.sample_colors`. The samples differ only in diffuse light."""
    color = vector_at(geom.rgba, 0) * eye.tint
    common = color * _emission(work.scene, geom, emits)
    to_eye = normalize(vector_at(eye.position, 0) - point)
    for sample in range(SAMPLES):
        simd.store_vectors(work.sample_diffuse, sample, vector(0.0, 0.0, 0.0))
    while lights:
        light = work.scene.lights[simd.lowest_bit(lights)]
        lights &= lights - 1
        to_light, strength = _incoming_light(light, point)
        highlight = vector_at(light.specular, 0) * (_specular(geom, normal, to_light, to_eye) * geom.specular)
        common += (vector_at(light.ambient, 0) * color + highlight) * strength
        diffuse = vector_at(light.diffuse, 0) * color * strength
        for sample in range(SAMPLES):
            faces = dot(simd.load_vectors(work.vertex_normals, sample), to_light) > 0.0
            facing = where(faces, dot(simd.load_vectors(work.center_normals, sample), to_light), 0.0)
            total = simd.load_vectors(work.sample_diffuse, sample) + diffuse * facing
            simd.store_vectors(work.sample_diffuse, sample, total)
    for sample in range(SAMPLES):
        added = clip(common + simd.load_vectors(work.sample_diffuse, sample), 0.0, 1.0)
        total = simd.load_vectors(work.sample_colors, sample) + added * lit
        simd.store_vectors(work.sample_colors, sample, total)


@inline
def mean_of_samples(work: Ptr, texture: Vectors) -> Vectors:
    """Return the mean of `work.sample_colors` times `texture`, over the samples on the surface."""
    total = vector(0.0, 0.0, 0.0)
    for sample in range(SAMPLES):
        color = minimum(simd.load_vectors(work.sample_colors, sample) * texture, 1.0)
        total += color * simd.load(work.vertex_weights, sample * LANES)
    return total


@inline
def receiver_box(work: Ptr, light: int, tile: int) -> Ptr:
    """Return the box that a tile's surfaces fill as a light sees them: the least x, y, -x and -y.

    A change outside the box cannot alter the tile's shadows. An empty box holds MISS.
    """
    return advance(work.receiver_boxes, 4 * (light * work.rows * work.columns + tile))


@inline
def circle_around(x: Floats, y: Floats, minus_x: Floats, minus_y: Floats) -> Vectors:
    """Return the x, y and radius of the circle around a box that is given as in `receiver_box`."""
    width, height = x + minus_x, y + minus_y
    return vector(x - minus_x, y - minus_y, sqrt(width * width + height * height)) * 0.5


@noinline
def in_shadow(
    work: Ptr, light: int, tile: int, receiver: int, point: Vectors, normal: Vectors, shown: Mask
) -> Mask:
    """Return which of the `shown` points, on the geom `receiver`, are hidden from a light.

    It also grows the tile's `receiver_box` to hold them.
    """
    scene = work.scene
    viewpoint = work.viewpoints[FIRST_LIGHT_VIEW + light]
    projected = project(viewpoint, point)
    within = maximum(abs(projected.x), abs(projected.y)) <= scene.lights[light].shadow_reach
    shown = shown & within & (projected.z > scene.camera.near) & (projected.z < scene.camera.far)
    if not simd.any_lane(shown):
        return simd.no_lanes()

    low = simd.min_of_lanes(where(shown, projected, MISS))
    minus_high = simd.min_of_lanes(where(shown, -projected, MISS))
    x, y, minus_x, minus_y = low.x, low.y, minus_high.x, minus_high.y
    box = receiver_box(work, light, tile)
    box[0], box[2] = min(box[0], simd.first_lane(x)), min(box[2], simd.first_lane(minus_x))
    box[1], box[3] = min(box[1], simd.first_lane(y)), min(box[3], simd.first_lane(minus_y))
    find_candidates(viewpoint, scene.geom_count, circle_around(x, y, minus_x, minus_y))

    _, direction = rays_through(viewpoint, projected.x, projected.y)
    # A convex shape is in its own shadow exactly where it faces away from the light.
    dark = simd.no_lanes() if scene.geoms[receiver].shape == PLANE else dot(normal, direction) > 0.0
    for k in range(viewpoint.candidate_count):
        caster = scene.geoms[viewpoint.candidates[k]]
        if caster.shape == MESH and caster.casts_shadow:
            near = projected.z * _SHADOW_BIAS
            far = where(shown & ~dark, projected.z - scene.camera.near, -MISS)
            origin, back = local_point(caster, point), to_local(caster, -direction)
            dark |= intersect_mesh(work.mesh_rays, caster, origin, back, near, far, True) < MISS
        elif viewpoint.candidates[k] != receiver and caster.casts_shadow:
            entry, _face = intersect(caster, point, direction)
            clipped = entry <= scene.camera.near - projected.z
            if simd.any_lane(clipped):  # by the light's near plane, but the far side may still count
                back_entry, _face = intersect(caster, point, -direction)
                entry = where(clipped, -back_entry, entry)
            dark |= (entry < projected.z * -_SHADOW_BIAS) & (entry > scene.camera.near - projected.z)
    return dark & shown
