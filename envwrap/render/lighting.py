"""OpenGL's fixed-function lighting, as MuJoCo's classic renderer uses it, with ray-traced shadows."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import advance
from envwrap.render.mesh_rays import cast
from envwrap.render.projection import find_near, project, rays
from envwrap.render.shapes import MESH, MISS, PLANE, intersect, to_local
from envwrap.render.simd import (
    Floats,
    Mask,
    Vectors,
    bits,
    dot,
    first_bit,
    first_lane,
    floats,
    least,
    load,
    load_vectors,
    maximum,
    minimum,
    no_lanes,
    power,
    sqrt,
    store_vectors,
    unit,
    vector,
    vector_at,
    where,
)
from envwrap.render.workspace import FIRST_LIGHT_VIEW, LANES, SAMPLES

_UNLIT_AMBIENT = 0.3  # of a scene that has no light at all
_SHADOW_BIAS = 3e-4  # of the distance to the light


@inline
def _incidence(light: Ptr, point: Vectors) -> tuple[Vectors, Floats]:
    """The way to a light, and its strength."""
    to_light = -vector_at(light.direction, 0)
    if not light.spot:
        return to_light, floats(1.0)
    offset = vector_at(light.position, 0) - point
    square = dot(offset, offset)
    distance = sqrt(square)
    offset = offset * (distance * (1.0 / square))
    aim = dot(offset, to_light)
    fading = light.attenuation[0] + light.attenuation[1] * distance + light.attenuation[2] * square
    return offset, where(aim >= light.cos_cutoff, power(aim, light.exponent) / fading, 0.0)


@inline
def _gloss(geom: Ptr, normal: Vectors, to_light: Vectors, to_eye: Vectors) -> Floats:
    halfway = to_light + to_eye
    rise = dot(normal, halfway)
    gloss = power(rise * abs(rise) / dot(halfway, halfway), geom.shininess * 0.5)
    return where(dot(normal, to_light) > 0.0, gloss, 0.0)


@inline
def _exposure_at_corners(work: Ptr, geom: Ptr, light: Ptr, normal: Vectors, eye: Ptr) -> Vectors:
    total = vector(0.0, 0.0, 0.0)
    for spot in range(work.spot_count):
        corner = load_vectors(work.spot_points, spot)
        to_light, strength = _incidence(light, corner)
        if bits(strength > 0.0):
            gloss = _gloss(geom, normal, to_light, unit(vector_at(eye, 0) - corner))
            strength = strength * load(work.spot_weights, spot * LANES)
            total += vector(1.0, maximum(dot(normal, to_light), 0.0), gloss) * strength
    return total


@inline
def _glow(scene: Ptr, geom: Ptr, glows: bool) -> float:
    return (geom.emission + (0.0 if scene.light_count else _UNLIT_AMBIENT)) if glows else 0.0


@noinline
def light_flat_face(
    work: Ptr, geom: Ptr, lights: int, tint: float, glows: bool, point: Vectors, normal: Vectors, eye: Ptr
) -> Vectors:
    """The geom's colour, times `tint`, under the lights whose bits are set."""
    color = vector_at(geom.rgba, 0) * tint
    total = color * _glow(work.scene, geom, glows)
    while lights:
        light = work.scene.lights[first_bit(lights)]
        lights &= lights - 1
        if work.spot_count and light.spot:
            shares = _exposure_at_corners(work, geom, light, normal, eye)
        else:
            to_light, strength = _incidence(light, point)
            gloss = floats(0.0)
            if light.specular[0] or light.specular[1] or light.specular[2]:
                gloss = _gloss(geom, normal, to_light, unit(vector_at(eye, 0) - point))
            shares = vector(1.0, maximum(dot(normal, to_light), 0.0), gloss) * strength
        total += (vector_at(light.ambient, 0) * shares.x + vector_at(light.diffuse, 0) * shares.y) * color
        total += vector_at(light.specular, 0) * (shares.z * geom.specular)
    return minimum(total, 1.0)


@noinline
def light_samples(
    work: Ptr,
    geom: Ptr,
    lights: int,
    tint: float,
    glows: bool,
    point: Vectors,
    normal: Vectors,
    eye: Ptr,
    lit: Floats,
) -> None:
    """The same for a round face, added to each sample's colour. Samples differ in diffuse light only."""
    color = vector_at(geom.rgba, 0) * tint
    even = color * _glow(work.scene, geom, glows)
    to_eye = unit(vector_at(eye, 0) - point)
    for sample in range(SAMPLES):
        store_vectors(work.spot_diffuse, sample, vector(0.0, 0.0, 0.0))
    while lights:
        light = work.scene.lights[first_bit(lights)]
        lights &= lights - 1
        to_light, strength = _incidence(light, point)
        highlight = vector_at(light.specular, 0) * (_gloss(geom, normal, to_light, to_eye) * geom.specular)
        even += (vector_at(light.ambient, 0) * color + highlight) * strength
        diffuse = vector_at(light.diffuse, 0) * color * strength
        for sample in range(SAMPLES):
            faces = dot(load_vectors(work.spot_normals, sample), to_light) > 0.0
            facing = where(faces, dot(load_vectors(work.spot_carried, sample), to_light), 0.0)
            store_vectors(
                work.spot_diffuse, sample, load_vectors(work.spot_diffuse, sample) + diffuse * facing
            )
    for sample in range(SAMPLES):
        added = minimum(maximum(even + load_vectors(work.spot_diffuse, sample), 0.0), 1.0)
        store_vectors(work.spot_colors, sample, load_vectors(work.spot_colors, sample) + added * lit)


@inline
def mean_of_samples(work: Ptr, texture: Vectors) -> Vectors:
    total = vector(0.0, 0.0, 0.0)
    for sample in range(SAMPLES):
        color = minimum(load_vectors(work.spot_colors, sample) * texture, 1.0)
        total += color * load(work.spot_weights, sample * LANES)
    return total


@inline
def shaded_area(work: Ptr, light: int, tile: int) -> Ptr:
    """The least x, y, -x and -y of the tile's surfaces, as the light sees them."""
    return advance(work.shaded_areas, 4 * (light * work.rows * work.columns + tile))


@inline
def circle_around(x: Floats, y: Floats, minus_x: Floats, minus_y: Floats) -> Vectors:
    width, height = x + minus_x, y + minus_y
    return vector(x - minus_x, y - minus_y, sqrt(width * width + height * height)) * 0.5


@noinline
def in_shadow(
    work: Ptr, light: int, tile: int, receiver: int, point: Vectors, normal: Vectors, shown: Mask
) -> Mask:
    scene = work.scene
    projector = work.projectors[FIRST_LIGHT_VIEW + light]
    seen = project(projector, point)
    within = maximum(abs(seen.x), abs(seen.y)) <= scene.lights[light].shadow_reach
    shown = shown & within & (seen.z > scene.camera.near) & (seen.z < scene.camera.far)
    if not bits(shown):
        return no_lanes()

    x, minus_x = least(where(shown, seen.x, MISS)), least(where(shown, -seen.x, MISS))
    y, minus_y = least(where(shown, seen.y, MISS)), least(where(shown, -seen.y, MISS))
    area = shaded_area(work, light, tile)
    area[0], area[2] = min(area[0], first_lane(x)), min(area[2], first_lane(minus_x))
    area[1], area[3] = min(area[1], first_lane(y)), min(area[3], first_lane(minus_y))
    find_near(projector, scene.geom_count, circle_around(x, y, minus_x, minus_y))

    _, direction = rays(projector, seen.x, seen.y)
    # A convex shape shades itself just where it faces away.
    dark = no_lanes() if scene.geoms[receiver].shape == PLANE else dot(normal, direction) > 0.0
    for k in range(projector.near_count):
        caster = scene.geoms[projector.near[k]]
        if caster.shape == MESH and caster.casts_shadow:
            origin = to_local(caster, point - vector_at(caster.position, 0))
            far = where(shown & ~dark, seen.z - scene.camera.near, -MISS)
            back = to_local(caster, -direction)
            dark |= cast(work.rays, caster, origin, back, seen.z * _SHADOW_BIAS, far, True) < MISS
        elif projector.near[k] != receiver and caster.casts_shadow:
            entry, _face = intersect(caster, point, direction)
            clipped = entry <= scene.camera.near - seen.z
            if bits(clipped):  # nearer the light than its view begins, but the far side may still count
                back_entry, _face = intersect(caster, point, -direction)
                entry = where(clipped, -back_entry, entry)
            dark |= (entry < seen.z * -_SHADOW_BIAS) & (entry > scene.camera.near - seen.z)
    return dark & shown
