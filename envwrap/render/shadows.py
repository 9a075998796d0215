"""Which pixels of some patches lie in each light's shadow. `mesh_shadows.py` has the part for meshes."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import advance
from envwrap.render import simd
from envwrap.render.changes import receivers
from envwrap.render.outlines import (
    circle_around_all,
    circles_touched,
    extent_circles,
    find_candidates,
    patch_extent,
)
from envwrap.render.projection import project, rays_through
from envwrap.render.shapes import MESH, MISS, PLANE, intersect
from envwrap.render.simd_math import floats, maximum, where
from envwrap.render.simd_types import LANES
from envwrap.render.vectors import dot, vector
from envwrap.render.workspace import EXTENT_COLUMNS, FIRST_LIGHT_VIEW

_BIAS = 3e-4  # as a share of the distance to the light; a nearer hit is the surface itself

_call = c_function(None)


@inline
def _start_patch(work: Ptr, light: int, index: int) -> None:
    """Project a patch's points, and fill in its `testing` and its extent, which its tile's takes in.

    Until the patch is finished, its `dark` has all the pixels that the light's shadows can reach.
    """
    scene, patch, viewpoint = work.scene, work.block.patches[index], work.viewpoints[FIRST_LIGHT_VIEW + light]
    projected = project(viewpoint, simd.load_vectors(patch.point, 0))
    within = maximum(abs(projected.x), abs(projected.y)) <= scene.lights[light].shadow_reach
    within &= (projected.z > scene.camera.near) & (projected.z < scene.camera.far)
    patch.dark[light] = patch.testing = simd.bits(within & (simd.load(patch.share, 0) > 0.0))
    if scene.geoms[patch.surface >> 3].shape != PLANE:  # a solid is in its own shadow where it faces away
        _, direction = rays_through(viewpoint, projected.x, projected.y)
        patch.testing &= ~simd.bits(dot(simd.load_vectors(patch.normal, 0), direction) > 0.0)
    if not patch.testing:
        return
    projected, testing = (
        vector(projected.x, projected.y, projected.z * (1.0 - _BIAS)),
        simd.mask_of(patch.testing),
    )
    simd.store_vectors(patch.projected, 0, projected)
    extent, of_tiles = patch_extent(work.block, index), advance(receivers(work, light), patch.tile)
    low = simd.min_of_lanes(where(testing, projected, MISS))
    extent[0], extent[LANES] = simd.first_lane(low.x), simd.first_lane(low.y)
    simd.store_first_lane(extent, simd.min_of_lanes(where(testing, -projected, MISS)), 2 * LANES, LANES)
    for at in range(0, EXTENT_COLUMNS * LANES, LANES):
        of_tiles[at] = min(of_tiles[at], extent[at])


@inline
def _cast_by_convex(work: Ptr, viewpoint: Ptr, index: int, patches: int) -> None:
    """Take the pixels that a convex geom hides from a light out of the `testing` of some patches."""
    caster, near = work.scene.geoms[index], work.scene.camera.near
    while patches:
        patch = work.block.patches[simd.lowest_bit(patches)]
        patches &= patches - 1
        if not patch.testing or patch.surface >> 3 == index:
            continue
        projected, point = simd.load_vectors(patch.projected, 0), simd.load_vectors(patch.point, 0)
        depth, (_, direction) = (
            projected.z * (1.0 / (1.0 - _BIAS)),
            rays_through(viewpoint, projected.x, projected.y),
        )
        entry, _face = intersect(caster, point, direction)
        clipped = entry <= near - depth
        if simd.any_lane(clipped):  # by the light's near plane, but the far side may still count
            back_entry, _face = intersect(caster, point, -direction)
            entry = where(clipped, -back_entry, entry)
        patch.testing &= ~simd.bits((entry < depth * -_BIAS) & (entry > near - depth))


@noinline
def find_shadows(work: Ptr, count: int, light: int) -> None:
    """Fill in `dark[light]` for the block's first `count` patches."""
    block, viewpoint, testing = work.block, work.viewpoints[FIRST_LIGHT_VIEW + light], 0
    for at in range(0, 2 * EXTENT_COLUMNS * LANES, LANES):
        simd.store(block.extents, at, floats(MISS))
    for index in range(count):
        _start_patch(work, light, index)
        testing |= (block.patches[index].testing != 0) << index
    first, first_depths = extent_circles(block.extents)
    second, second_depths = extent_circles(patch_extent(block, LANES))
    around_all = circle_around_all(block.extents, 2)
    candidate_count = find_candidates(work, viewpoint, around_all) if testing else 0
    for meshes in (False, True):  # a pixel that a convex geom hides need not walk a mesh's tree
        for k in range(candidate_count):
            index = work.candidates[k]
            if (work.scene.geoms[index].shape == MESH) == meshes:
                patches = circles_touched(viewpoint.outlines, index, first, first_depths)
                patches = testing & (
                    patches | circles_touched(viewpoint.outlines, index, second, second_depths) << LANES
                )
                if patches and meshes:
                    _call(work.scene.geoms[index].mesh.cast_shadows, work, viewpoint, index, patches)
                elif patches:
                    _cast_by_convex(work, viewpoint, index, patches)
    for index in range(count):
        block.patches[index].dark[light] &= ~block.patches[index].testing
