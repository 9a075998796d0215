"""Shading a layer of a block. Each surface of each tile is one patch, with one colour for each pixel.

Patches are gathered before they are shaded, so that they can look for their shadows together.
"""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.mesh_shading import flat_normal
from envwrap.render.projection import center_rays, hit_points
from envwrap.render.shadows import find_shadows
from envwrap.render.shapes import MESH, ROUND, face_plane, round_normal
from envwrap.render.simd_math import floats, ints, minimum, where
from envwrap.render.simd_types import LANES, Floats
from envwrap.render.sky import add_fog
from envwrap.render.surfaces import patch_color
from envwrap.render.vectors import dot, normalize, vector
from envwrap.render.workspace import FIRST_PASS, MAX_PATCHES, SAMPLES


@inline
def _locate(work: Ptr, viewpoint: Ptr, hits: Ptr, patch: Ptr, share: Floats, shadowed: bool) -> None:
    """Fill in the point and the normal that stand for a patch in each pixel.

    A flat face is extended to the pixel's centre. A round one takes the mean of its samples, and a mesh takes
    the last of them.
    """
    geom, face = work.scene.geoms[patch.surface >> 3], patch.surface & 7
    origin, direction = center_rays(work, viewpoint, patch.tile)
    point = normal = vector(0.0, 0.0, 0.0)
    if face != ROUND:
        center, normal = face_plane(geom, face)
        depth, far = dot(center - origin, normal) / dot(direction, normal), work.scene.camera.far
        point = origin + direction * where(depth > 0.0, minimum(depth, far), far)
    else:
        total, triangle = vector(0.0, 0.0, 0.0), ints(0)
        for sample in range(SAMPLES):
            covered = simd.load(hits.surface, sample * LANES) == patch.surface
            point = where(covered, hit_points(viewpoint, origin, direction, hits, sample), point)
            total += where(covered, point, 0.0)
            triangle = where(covered, simd.load(hits.triangle, sample * LANES), triangle)
        if geom.shape != MESH:
            point = total * ((1.0 / SAMPLES) / share)
            normal = normalize(round_normal(geom, point))
        else:
            simd.store(patch.triangle, 0, triangle)
            if shadowed:
                normal = flat_normal(geom, triangle)
    simd.store_vectors(patch.point, 0, point)
    simd.store_vectors(patch.normal, 0, normal)


@noinline
def _mean_depth(hits: Ptr, surface: int, share: Floats) -> Floats:
    """Return the mean depth of each pixel's samples on a surface."""
    total = floats(0.0)
    for at in range(0, SAMPLES * LANES, LANES):
        total += where(simd.load(hits.surface, at) == surface, simd.load(hits.depth, at), 0.0)
    return total / (share * SAMPLES)


@noinline
def _shade_patches(work: Ptr, viewpoint: Ptr, layer: Ptr, count: int, passes: int) -> None:
    """Add the colours of the block's first `count` patches to their tiles."""
    for light in range(work.scene.light_count):
        if (passes >> light) & 1:
            find_shadows(work, count, light)
    for index in range(count):
        patch = work.block.patches[index]
        hits, share = layer[patch.tile], simd.load(patch.share, 0)
        color = patch_color(work, viewpoint, hits, patch, passes)
        if work.scene.fog:
            color = add_fog(work.scene, color, _mean_depth(hits, patch.surface, share))
        simd.store_vectors(
            hits.color, 0, simd.load_vectors(hits.color, 0) + where(share > 0.0, color * share, 0.0)
        )
        simd.store(hits.covered, 0, simd.load(hits.covered, 0) + share)


@noinline
def shade_layer(work: Ptr, viewpoint: Ptr, layer: Ptr, tiles: int, passes: int) -> int:
    """Fill in the `color`, `alpha` and `covered` of some tiles, and return those that show any surface.

    `passes` has a bit for each light that casts shadows on the layer.
    """
    count = showing = 0
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        hits, remaining = layer[tile], 0  # a bit for each sample that is in no patch yet
        simd.store_vectors(hits.color, 0, vector(0.0, 0.0, 0.0))
        simd.store(hits.alpha, 0, floats(0.0))
        simd.store(hits.covered, 0, floats(0.0))
        for at in range(0, SAMPLES * LANES, LANES):
            remaining |= simd.bits(simd.load(hits.surface, at) >= 0) << at
        showing |= (remaining != 0) << tile
        while remaining:
            patch, surface, share = (
                work.block.patches[count],
                hits.surface[simd.lowest_bit(remaining)],
                floats(0.0),
            )
            for at in range(0, SAMPLES * LANES, LANES):
                covered = simd.load(hits.surface, at) == surface
                share += where(covered, 1.0 / SAMPLES, 0.0)
                remaining &= ~(simd.bits(covered) << at)
            patch.tile, patch.surface, patch.dark[FIRST_PASS] = tile, surface, 0
            simd.store(patch.share, 0, share)
            _locate(work, viewpoint, hits, patch, share, passes != 0)
            count += 1
            if count == MAX_PATCHES:
                _shade_patches(work, viewpoint, layer, count, passes)
                count = 0
    if count:
        _shade_patches(work, viewpoint, layer, count, passes)
    return showing
