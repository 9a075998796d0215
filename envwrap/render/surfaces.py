"""The colour of one surface within a tile: its light, shadows and texture."""

from envwrap.core.compiled import Ptr
from envwrap.core.helpers import inline, routine
from envwrap.render.lanes import (
    Floats,
    Vectors,
    bits,
    dot,
    first_bit,
    floats,
    floor,
    ints,
    load,
    maximum,
    minimum,
    sqrt,
    unit,
    vector,
    vector_at,
    where,
)
from envwrap.render.lighting import in_shadow, light_surface
from envwrap.render.projection import rays, sample_rays
from envwrap.render.sampling import cube_coordinates, cube_face, sample, screen_footprint
from envwrap.render.shapes import CAPSULE, PLANE, ROUND, flat_coordinates, flat_face, outward, to_local
from envwrap.render.workspace import LANES, SAMPLES

NO_SHADOWS = -1  # in place of a tile's number
_MOST_CARRIED = 1.5


@inline
def _plane_coordinate(position: Floats, size: float, repeat: float) -> Floats:
    return (0.5 + position * (0.5 / size)) * repeat if size > 0.0 else position * (0.5 * repeat) - 0.5


@inline
def _texture_color(scene: Ptr, geom: Ptr, face: int, point: Vectors, pixel_area: Floats) -> Vectors:
    """`pixel_area` is the square of a pixel's longer side, as it lies on the surface."""
    texture = scene.textures[geom.texture]
    local = to_local(geom, point - vector_at(geom.position, 0))
    scale = vector_at(geom.texture_scale, 0)
    side = ints(0)
    if texture.cube:
        if geom.shape != PLANE:
            size = vector_at(geom.size, 0)
            rise = maximum(abs(local.z) - size.z, 0.0) if geom.shape == CAPSULE else floats(0.0)
            height = minimum(maximum(local.z, -size.z), size.z) / size.z
            local = vector(
                local.x / size.x, local.y / size.y, height + where(height > 0.0, rise, -rise) / size.x
            )
        side = cube_face(local * scale)
        u, v = cube_coordinates(local * scale, side)
        density = texture.width * 0.6 / max(geom.size[0], geom.size[1], 1e-6)
        footprint = pixel_area * (density * density)
    else:
        if geom.shape == PLANE:
            u = _plane_coordinate(local.x, geom.size[0], geom.texture_scale[0])
            v = _plane_coordinate(-local.y, geom.size[1], geom.texture_scale[1])
            footprint = screen_footprint(texture, u, v)
        else:
            u, v = flat_coordinates(geom, face, local)
            u, v = u * scale.x, v * scale.y
            density = texture.width * geom.texture_scale[0] * 0.4 / max(geom.size[0], geom.size[1])
            footprint = pixel_area * (density * density)
        u, v = u - floor(u), v - floor(v)
    return sample(scene, texture, side, u, v, footprint)


@inline
def _on_flat_face(
    work: Ptr, projector: Ptr, geom: Ptr, face: int, x: Floats, y: Floats
) -> tuple[Vectors, Vectors, Vectors]:
    """Past its edges too: a pixel is shaded at its centre even if only a corner shows the face."""
    origin, direction = rays(projector, x, y)
    anchor, normal = flat_face(geom, face)
    depth = dot(anchor - origin, normal) / dot(direction, normal)
    far = work.scene.camera.far
    return origin + direction * where(depth > 0.0, minimum(depth, far), far), normal, normal


@inline
def _on_round_face(
    work: Ptr, projector: Ptr, hits: Ptr, surface: int, x: Floats, y: Floats, share: Floats
) -> tuple[Vectors, Vectors, Vectors]:
    """The samples' mean point and normal, and the normal that gives OpenGL's brightness.

    OpenGL carries the colour of each sample's facet on to the pixel's centre. On a limb a few pixels wide
    that is far off the facet, and it gives bodies their bright middles and dark rims.
    """
    geom = work.scene.geoms[surface >> 3]
    center_origin, center_direction = rays(projector, x, y)
    points = normals = carried = vector(0.0, 0.0, 0.0)
    for sample in range(SAMPLES):
        covered = load(hits.surface, sample * LANES) == surface
        origin, direction = sample_rays(work, projector, sample, x, y)
        point = origin + direction * load(hits.depth, sample * LANES)
        normal = outward(geom, point)
        scale = 1.0 / sqrt(dot(normal, normal))
        normal = normal * scale
        depth = dot(point - center_origin, normal) / minimum(dot(center_direction, normal), -1e-3)
        change = outward(geom, center_origin + center_direction * depth) * scale - normal
        change -= normal * dot(change, normal)
        change = change * minimum(_MOST_CARRIED / sqrt(dot(change, change)), 1.0)
        points += where(covered, point, 0.0)
        normals += where(covered, normal, 0.0)
        carried += where(covered, normal + change, 0.0)
    weight = (1.0 / SAMPLES) / share
    return points * weight, unit(normals), carried * weight


@routine
def surface_color(
    work: Ptr,
    projector: Ptr,
    hits: Ptr,
    surface: int,
    x: Floats,
    y: Floats,
    share: Floats,
    tint: float,
    tile: int,
) -> Vectors:
    """Shade a surface in the pixels centred on x and y. Those that it has no `share` of hold anything."""
    scene = work.scene
    index, face = surface >> 3, surface & 7
    geom = scene.geoms[index]
    shown = share > 0.0
    if face == ROUND:
        point, normal, carried = _on_round_face(work, projector, hits, surface, x, y, share)
    else:
        point, normal, carried = _on_flat_face(work, projector, geom, face, x, y)

    # Each light that casts shadows is a pass of its own, clamped before it is added.
    passes = 0 if tile == NO_SHADOWS else work.shadow_lights
    lights = ((1 << scene.light_count) - 1) & ~passes
    lit = shown
    color = vector(0.0, 0.0, 0.0)
    first = True
    while True:
        if bits(lit):
            added = light_surface(
                scene, geom, lights, tint, first, point, normal, carried, projector.position
            )
            color += where(lit, added, 0.0)
        if not passes:
            break
        light = first_bit(passes)
        passes &= passes - 1
        lights, first = 1 << light, False
        lit = shown & ~in_shadow(work, light, tile, index, point, normal, shown)

    if geom.texture >= 0:
        direction = rays(projector, x, y)[1]
        depth = dot(point - vector_at(projector.position, 0), vector_at(projector.forward, 0))
        width = (depth if projector.spread else floats(1.0)) * work.pixel_height
        slant = dot(normal, direction)
        color = color * _texture_color(scene, geom, face, point, width * width / maximum(slant * slant, 0.01))
    return minimum(color, 1.0)
