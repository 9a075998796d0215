"""The colour of one surface within a tile: its light, shadows and texture."""

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.lighting import in_shadow, light_point, light_round_face, mean_of_samples
from envwrap.render.mesh_shading import light_mesh, mesh_texture, mesh_vertices
from envwrap.render.projection import center_rays
from envwrap.render.sampling import cube_coordinates, cube_face, sample_texture, screen_footprint
from envwrap.render.shapes import CAPSULE, MESH, PLANE, ROUND, local_point, texture_coordinates
from envwrap.render.simd_math import clip, floats, floor, ints, maximum, minimum, where
from envwrap.render.simd_types import Floats, Vectors
from envwrap.render.vectors import dot, vector, vector_at
from envwrap.render.vertex_lighting import flat_face_vertices, round_face_vertices

NO_SHADOWS = -1  # given as `tile` for the mirror image and for transparent geoms, which get no shadows


@inline
def _plane_coordinate(position: Floats, size: float, repeat: float) -> Floats:
    """Return a texture coordinate on a plane, from a position along one of its axes."""
    return (0.5 + position * (0.5 / size)) * repeat if size > 0.0 else position * (0.5 * repeat) - 0.5


@inline
def _texture_color(scene: Ptr, geom: Ptr, face: int, point: Vectors, pixel_area: Floats) -> Vectors:
    """Return the colour of a convex geom's texture at points of the world.

    `pixel_area` is the square of a pixel's longer side, as it lies on the surface.
    """
    texture = scene.textures[geom.texture]
    local = local_point(geom, point)
    scale = vector_at(geom.texture_scale, 0)
    side = ints(0)
    if texture.cube:
        if geom.shape != PLANE:
            size = vector_at(geom.size, 0)
            rise = maximum(abs(local.z) - size.z, 0.0) if geom.shape == CAPSULE else floats(0.0)
            height = clip(local.z, -size.z, size.z) / size.z
            height += where(height > 0.0, rise, -rise) / size.x
            local = vector(local.x / size.x, local.y / size.y, height)
        side = cube_face(local * scale)
        u, v = cube_coordinates(local * scale, side)
        density = texture.width * 0.6 / max(geom.size[0], geom.size[1], 1e-6)
        footprint = pixel_area * (density * density)
    else:
        if geom.shape == PLANE:
            u = _plane_coordinate(local.x, geom.size[0], geom.texture_scale[0])
            v = _plane_coordinate(-local.y, geom.size[1], geom.texture_scale[1])
        else:
            u, v = texture_coordinates(geom, face, local)
            u, v = u * scale.x, v * scale.y
        if face == ROUND:
            density = texture.width * geom.texture_scale[0] * 0.4 / max(geom.size[0], geom.size[1])
            footprint = pixel_area * (density * density)
        else:
            footprint = screen_footprint(texture, u, v)
        u, v = u - floor(u), v - floor(v)
    return sample_texture(scene, texture, side, u, v, footprint)


@inline
def surface_color(work: Ptr, viewpoint: Ptr, hits: Ptr, surface: int, share: Floats, tile: int) -> Vectors:
    """Return the colour of one surface at each pixel of the current tile.

    `share` is how much of each pixel the surface covers. Where that is 0, the result is meaningless.
    """
    scene = work.scene
    index, face = surface >> 3, surface & 7
    geom = scene.geoms[index]
    shown = share > 0.0
    origin, direction = center_rays(viewpoint)
    if geom.shape == MESH:
        point, normal = mesh_vertices(work, viewpoint, hits, surface, share)
    elif face == ROUND:
        point, normal = round_face_vertices(work, viewpoint, hits, surface, origin, direction, share)
    else:
        point, normal = flat_face_vertices(work, surface, origin, direction)

    # As in MuJoCo, the first pass has the lights without shadows. Each other light is a pass of its own,
    # which is clamped before it is added.
    passes = 0 if tile == NO_SHADOWS else work.shadow_lights
    lights = ((1 << scene.light_count) - 1) & ~passes
    lit = shown
    color = vector(0.0, 0.0, 0.0)
    first = True
    while True:
        if geom.shape == MESH:
            light_mesh(work, geom, lights, first, viewpoint, where(lit, 1.0, 0.0))
        elif simd.any_lane(lit) and face == ROUND:
            light_round_face(work, geom, lights, first, point, normal, viewpoint, where(lit, 1.0, 0.0))
        elif simd.any_lane(lit):
            added = light_point(work, geom, lights, first, point, normal, viewpoint)
            color += where(lit, added, 0.0)
        if not passes:
            break
        light = simd.lowest_bit(passes)
        passes &= passes - 1
        lights, first = 1 << light, False
        lit = shown & ~in_shadow(work, light, tile, index, point, normal, shown)

    texture = vector(1.0, 1.0, 1.0)
    if geom.texture >= 0 and geom.shape == MESH:
        texture = mesh_texture(work, viewpoint, geom, share)
    elif geom.texture >= 0:
        depth = dot(point - vector_at(viewpoint.position, 0), vector_at(viewpoint.forward, 0))
        width = (depth if viewpoint.perspective else floats(1.0)) * work.pixel_height
        slant = dot(normal, direction)
        texture = _texture_color(scene, geom, face, point, width * width / maximum(slant * slant, 0.01))
    return mean_of_samples(work, texture) if face == ROUND else minimum(color * texture, 1.0)
