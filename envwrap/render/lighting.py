"""OpenGL's fixed-function lighting, as MuJoCo's classic renderer uses it, with ray-traced shadows."""

from envwrap.core.compiled import Ptr
from envwrap.core.helpers import inline, routine
from envwrap.core.structs import advance
from envwrap.render.lanes import (
    Floats,
    Mask,
    Vectors,
    bits,
    dot,
    first_bit,
    first_lane,
    floats,
    floor,
    least,
    maximum,
    minimum,
    no_lanes,
    power,
    sqrt,
    unit,
    vector,
    vector_at,
    where,
)
from envwrap.render.projection import find_near, project, rays
from envwrap.render.shapes import MISS, PLANE, axis, intersect
from envwrap.render.workspace import FIRST_LIGHT_VIEW

_UNLIT_AMBIENT = 0.3  # of a scene that has no light at all
_SHADOW_BIAS = 3e-4  # of the distance to the light


@inline
def _light_point(
    scene: Ptr,
    geom: Ptr,
    lights: int,
    color: Vectors,
    glow: Vectors,
    point: Vectors,
    normal: Vectors,
    carried: Vectors,
    eye: Vectors,
) -> Vectors:
    total = glow
    to_eye = unit(eye - point)
    while lights:
        light = scene.lights[first_bit(lights)]
        lights &= lights - 1
        to_light = -vector_at(light.direction, 0)
        strength = floats(1.0)
        if light.spot:
            offset = vector_at(light.position, 0) - point
            square = dot(offset, offset)
            distance = sqrt(square)
            offset = offset * (1.0 / distance)
            aim = dot(offset, to_light)
            to_light = offset
            fading = light.attenuation[0] + light.attenuation[1] * distance + light.attenuation[2] * square
            strength = where(aim >= light.cos_cutoff, power(aim, light.exponent) / fading, 0.0)
        facing = dot(normal, to_light)
        halfway = to_light + to_eye
        gloss = power(dot(normal, halfway) / sqrt(dot(halfway, halfway)), geom.shininess)
        scattered = vector_at(light.ambient, 0) + vector_at(light.diffuse, 0) * where(
            facing > 0.0, dot(carried, to_light), 0.0
        )
        highlight = vector_at(light.specular, 0) * where(facing > 0.0, gloss * geom.specular, 0.0)
        total += (scattered * color + highlight) * strength
    return minimum(maximum(total, 0.0), 1.0)


@inline
def _cell_edges(position: Floats, cell: float, size: float) -> tuple[Floats, Floats, Floats]:
    """The grid lines either side of a position on a plane, and how far across the cell it is."""
    limit = floats(size if size > 0.0 else MISS)
    position = minimum(maximum(position, -limit), limit * 0.999999)
    before = floor(position / cell) * cell
    after = minimum(before + cell, limit)
    before = maximum(before, -limit)
    return before, after, (position - before) / (after - before)


@routine
def light_surface(
    scene: Ptr,
    geom: Ptr,
    lights: int,
    tint: float,
    glows: bool,
    point: Vectors,
    normal: Vectors,
    carried: Vectors,
    eye: Ptr,
) -> Vectors:
    """The geom's colour, times `tint`, under the lights whose bits are set."""
    color = vector_at(geom.rgba, 0) * tint
    glow = color * ((geom.emission + (0.0 if scene.light_count else _UNLIT_AMBIENT)) if glows else 0.0)
    corners = 1
    here, step, last = point, point, point
    weight = next_weight = last_weight = floats(1.0)
    if geom.shape == PLANE and geom.cell[0] > 0.0:
        # Light the corners of the triangle that the point is in: a spot light is visibly coarser for it.
        corners = 3
        center, across, along = vector_at(geom.position, 0), axis(geom, 0), axis(geom, 1)
        left, right, u = _cell_edges(dot(point - center, across), geom.cell[0], geom.size[0])
        low, high, v = _cell_edges(dot(point - center, along), geom.cell[1], geom.size[1])
        upper = u + v > 1.0
        here, weight = center + across * right + along * low, where(upper, 1.0 - v, u)
        step, next_weight = center + across * left + along * high, where(upper, 1.0 - u, v)
        last = center + across * where(upper, right, left) + along * where(upper, high, low)
        last_weight = 1.0 - weight - next_weight
    total = vector(0.0, 0.0, 0.0)
    for _ in range(corners):
        total += (
            _light_point(scene, geom, lights, color, glow, here, normal, carried, vector_at(eye, 0)) * weight
        )
        here, step, weight, next_weight = step, last, next_weight, last_weight
    return total


@inline
def shaded_area(work: Ptr, light: int, tile: int) -> Ptr:
    """The least x, y, -x and -y of the tile's surfaces, as the light sees them."""
    return advance(work.shaded_areas, 4 * (light * work.rows * work.columns + tile))


@inline
def circle_around(x: Floats, y: Floats, minus_x: Floats, minus_y: Floats) -> Vectors:
    width, height = x + minus_x, y + minus_y
    return vector(x - minus_x, y - minus_y, sqrt(width * width + height * height)) * 0.5


@routine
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
    # Every shape is convex, so it shades itself just where it faces away.
    dark = no_lanes() if scene.geoms[receiver].shape == PLANE else dot(normal, direction) > 0.0
    for k in range(projector.near_count):
        caster = scene.geoms[projector.near[k]]
        if projector.near[k] != receiver and caster.casts_shadow:
            entry, _face = intersect(caster, point, direction)
            dark |= (entry < seen.z * -_SHADOW_BIAS) & (entry > scene.camera.near - seen.z)
    return dark & shown
