"""The colour of one patch: its light and its texture."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.convex_textures import convex_texture
from envwrap.render.flat_lighting import light_flat_face
from envwrap.render.mesh_shading import mesh_color, mesh_texture
from envwrap.render.round_lighting import light_round_face
from envwrap.render.shapes import LINE, MESH, ROUND
from envwrap.render.simd_math import clip, minimum, where
from envwrap.render.simd_types import Vectors
from envwrap.render.vectors import vector, vector_at

_LEAST_LIT_ALPHA = 0.99  # where a texture's alpha is less, MuJoCo adds no light that casts shadows


@noinline
def _texture_color(work: Ptr, viewpoint: Ptr, patch: Ptr, index: int) -> Vectors:
    """Return the colour of one of the scene's textures on a patch."""
    geom, texture = work.scene.geoms[patch.surface >> 3], work.scene.textures[index]
    if geom.shape == MESH:
        return mesh_texture(work, viewpoint, geom, texture, patch)
    return convex_texture(work, viewpoint, geom, texture, patch)


@inline
def _line_color(geom: Ptr, eye: Ptr, passes: int) -> Vectors:
    """Return a line's colour. It is unlit, and each pass of lights adds it once more."""
    color = total = clip(vector_at(geom.rgba, 0) * eye.tint, 0.0, 1.0)
    while passes:
        total, passes = total + color, passes & (passes - 1)
    return minimum(total, 1.0)


@inline
def patch_color(work: Ptr, viewpoint: Ptr, hits: Ptr, patch: Ptr, passes: int) -> Vectors:
    """Return a patch's colour at each pixel that it shows in. `passes` is as in `lighting.py`."""
    geom, share = work.scene.geoms[patch.surface >> 3], simd.load(patch.share, 0)
    if geom.shape == LINE:
        return _line_color(geom, viewpoint, passes)
    if geom.alpha_texture >= 0:
        alpha = where(share > 0.0, _texture_color(work, viewpoint, patch, geom.alpha_texture).x, 0.0)
        simd.store(hits.alpha, 0, simd.load(hits.alpha, 0) + alpha * share)
        for light in range(work.scene.light_count):
            patch.dark[light] |= ~simd.bits(alpha >= _LEAST_LIT_ALPHA)
    texture = (
        _texture_color(work, viewpoint, patch, geom.texture) if geom.texture >= 0 else vector(1.0, 1.0, 1.0)
    )
    if geom.shape == MESH:
        return mesh_color(work, viewpoint, hits, patch, passes, texture)
    if patch.surface & 7 == ROUND:
        return light_round_face(work, viewpoint, hits, patch, passes, texture)
    return minimum(light_flat_face(work, viewpoint, patch, passes, simd.bits(share > 0.0)) * texture, 1.0)
