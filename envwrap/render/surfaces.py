"""The colour of one surface within a tile: its light, shadows and texture."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.convex_textures import convex_texture
from envwrap.render.lighting import in_shadow, light_point, light_round_face, mean_of_samples
from envwrap.render.mesh_shading import light_mesh, mesh_texture, mesh_vertices
from envwrap.render.projection import center_rays
from envwrap.render.shapes import LINE, MESH, ROUND
from envwrap.render.simd_math import clip, minimum, where
from envwrap.render.simd_types import Floats, Vectors
from envwrap.render.vectors import vector, vector_at
from envwrap.render.vertex_lighting import flat_face_vertices, round_face_vertices

NO_SHADOWS = -1  # given as `tile` for the mirror image and for transparent geoms, which get no shadows
_LEAST_LIT_ALPHA = 0.99  # where a texture's alpha is less, MuJoCo adds no light that casts shadows


@inline
def _vertices(work: Ptr, viewpoint: Ptr, hits: Ptr, surface: int, share: Floats) -> tuple[Vectors, Vectors]:
    """Store the vertices at which a surface is lit, and return its point and normal in each pixel."""
    origin, direction = center_rays(viewpoint)
    if work.scene.geoms[surface >> 3].shape == MESH:
        return mesh_vertices(work, viewpoint, hits, surface, share)
    if surface & 7 == ROUND:
        return round_face_vertices(work, viewpoint, hits, surface, origin, direction, share)
    return flat_face_vertices(work, surface, origin, direction)


@noinline
def _texture_alpha(work: Ptr, viewpoint: Ptr, hits: Ptr, surface: int, share: Floats) -> Floats:
    """Return a surface's alpha texture at each pixel. It overwrites the stored vertices."""
    geom = work.scene.geoms[surface >> 3]
    texture = work.scene.textures[geom.alpha_texture]
    point, normal = _vertices(work, viewpoint, hits, surface, share)
    if geom.shape == MESH:
        return mesh_texture(work, viewpoint, geom, texture, share).x
    return convex_texture(work, viewpoint, geom, texture, surface & 7, point, normal).x


@inline
def _line_color(geom: Ptr, eye: Ptr, passes: int) -> Vectors:
    """Return a line's colour. It is unlit, and each pass of lights adds it once more."""
    color = total = clip(vector_at(geom.rgba, 0) * eye.tint, 0.0, 1.0)
    while passes:
        total, passes = total + color, passes & (passes - 1)
    return minimum(total, 1.0)


@inline
def surface_color(work: Ptr, viewpoint: Ptr, hits: Ptr, surface: int, share: Floats, tile: int) -> Vectors:
    """Return the colour of one surface at each pixel of the current tile.

    `share` is how much of each pixel the surface covers. Where that is 0, the result is meaningless.
    """
    scene = work.scene
    index, face = surface >> 3, surface & 7
    geom = scene.geoms[index]
    passes = 0 if tile == NO_SHADOWS else work.shadow_lights
    if geom.shape == LINE:
        return _line_color(geom, viewpoint, passes)
    solid = share  # the part that lights with shadows can reach
    if geom.alpha_texture >= 0:
        alpha = where(share > 0.0, _texture_alpha(work, viewpoint, hits, surface, share), 0.0)
        simd.store(work.texture_alpha, 0, simd.load(work.texture_alpha, 0) + alpha * share)
        solid = where(alpha >= _LEAST_LIT_ALPHA, share, 0.0)
    point, normal = _vertices(work, viewpoint, hits, surface, share)
    shown = solid > 0.0

    # As in MuJoCo, the first pass has the lights without shadows. Each other light is a pass of its own,
    # which is clamped before it is added.
    lights = ((1 << scene.light_count) - 1) & ~passes
    lit = share > 0.0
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
        texture = mesh_texture(work, viewpoint, geom, scene.textures[geom.texture], share)
    elif geom.texture >= 0:
        texture = convex_texture(work, viewpoint, geom, scene.textures[geom.texture], face, point, normal)
    return mean_of_samples(work, texture) if face == ROUND else minimum(color * texture, 1.0)
