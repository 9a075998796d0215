"""The colour of one surface within a tile: its light, shadows and texture."""

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render.lighting import in_shadow, light_flat_face, light_samples, mean_of_samples
from envwrap.render.mesh_shading import light_facets, mesh_texture, spots_on_mesh
from envwrap.render.projection import center_rays
from envwrap.render.sampling import cube_coordinates, cube_face, sample, screen_footprint
from envwrap.render.shapes import CAPSULE, MESH, PLANE, ROUND, flat_coordinates, to_local
from envwrap.render.simd import (
    Floats,
    Vectors,
    bits,
    dot,
    first_bit,
    floats,
    floor,
    ints,
    maximum,
    minimum,
    vector,
    vector_at,
    where,
)
from envwrap.render.vertex_lighting import spots_on_flat_face, spots_on_round_face

NO_SHADOWS = -1  # in place of a tile's number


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
        else:
            u, v = flat_coordinates(geom, face, local)
            u, v = u * scale.x, v * scale.y
        if face == ROUND:
            density = texture.width * geom.texture_scale[0] * 0.4 / max(geom.size[0], geom.size[1])
            footprint = pixel_area * (density * density)
        else:
            footprint = screen_footprint(texture, u, v)
        u, v = u - floor(u), v - floor(v)
    return sample(scene, texture, side, u, v, footprint)


@inline
def surface_color(
    work: Ptr, projector: Ptr, hits: Ptr, surface: int, share: Floats, tint: float, tile: int
) -> Vectors:
    """Shade a surface in the tile in hand. Pixels that it has no `share` of hold anything."""
    scene = work.scene
    index, face = surface >> 3, surface & 7
    geom = scene.geoms[index]
    shown = share > 0.0
    origin, direction = center_rays(projector)
    if geom.shape == MESH:
        point, normal = spots_on_mesh(work, projector, hits, surface, share)
    elif face == ROUND:
        point, normal = spots_on_round_face(work, projector, hits, surface, origin, direction, share)
    else:
        point, normal = spots_on_flat_face(work, surface, origin, direction)

    # Each light that casts shadows is a pass of its own, clamped before it is added.
    passes = 0 if tile == NO_SHADOWS else work.shadow_lights
    lights = ((1 << scene.light_count) - 1) & ~passes
    lit = shown
    color = vector(0.0, 0.0, 0.0)
    first = True
    while True:
        if geom.shape == MESH:
            light_facets(work, geom, lights, tint, first, projector.position, where(lit, 1.0, 0.0))
        elif bits(lit) and face == ROUND:
            light_samples(
                work, geom, lights, tint, first, point, normal, projector.position, where(lit, 1.0, 0.0)
            )
        elif bits(lit):
            added = light_flat_face(work, geom, lights, tint, first, point, normal, projector.position)
            color += where(lit, added, 0.0)
        if not passes:
            break
        light = first_bit(passes)
        passes &= passes - 1
        lights, first = 1 << light, False
        lit = shown & ~in_shadow(work, light, tile, index, point, normal, shown)

    texture = vector(1.0, 1.0, 1.0)
    if geom.texture >= 0 and geom.shape == MESH:
        texture = mesh_texture(work, projector, geom, share)
    elif geom.texture >= 0:
        depth = dot(point - vector_at(projector.position, 0), vector_at(projector.forward, 0))
        width = (depth if projector.spread else floats(1.0)) * work.pixel_height
        slant = dot(normal, direction)
        texture = _texture_color(scene, geom, face, point, width * width / maximum(slant * slant, 0.01))
    return mean_of_samples(work, texture) if face == ROUND else minimum(color * texture, 1.0)
