"""Rendering one tile of 4x4 pixels: what each sample hits, then one colour for each pixel and surface."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.mesh_rays import intersect_mesh
from envwrap.render.preparation import OPAQUE, PLANE_FROM_BEHIND
from envwrap.render.projection import center_rays, find_candidates, offset_rays, set_center_rays
from envwrap.render.raster import is_rasterized
from envwrap.render.sampling import pack_rgb, unpack_rgb
from envwrap.render.shapes import FACES, MESH, MISS, ROUND, TOP, intersect_local, local_point, to_local
from envwrap.render.simd_math import floats, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Floats, Ints, Mask, Vectors
from envwrap.render.sky import add_fog, add_haze, farthest_depth, sky_colors
from envwrap.render.surfaces import NO_SHADOWS, surface_color
from envwrap.render.vectors import vector
from envwrap.render.workspace import CAMERA_VIEW, MIRROR_VIEW, SAMPLES, TILE

_ALPHA_FROM_BEHIND = 0.3  # a plane that is seen from below keeps this share of its opacity
_MAX_LAYERS = 16  # of one transparent mesh, along a ray
_LAYER_GAP = 2e-5  # as a share of the depth; a nearer hit is the same layer


@inline
def pixel_centers(work: Ptr, column: int, row: int) -> tuple[Floats, Floats]:
    """Return the x and y of a tile's pixel centres, in the camera's window."""
    x, y = floats((simd.lane_indices() & 3) + column * TILE), floats((simd.lane_indices() >> 2) + row * TILE)
    return (x + 0.5) * work.pixel_width + work.left, work.top - (y + 0.5) * work.pixel_height


@inline
def tile_circle(work: Ptr, column: int, row: int) -> Vectors:
    """Return the x, y and radius of a circle around a tile's samples."""
    width, height = work.pixel_width * TILE, work.pixel_height * TILE
    radius = 0.48 * np.sqrt(width * width + height * height)  # samples stop short of the corners
    return vector(work.left + (column + 0.5) * width, work.top - (row + 0.5) * height, radius)


@noinline
def _trace(work: Ptr, viewpoint: Ptr, index: int, starts: Ptr, hits: Ptr) -> bool:
    """Record a geom in `hits` where it is the nearest so far, beyond `starts`. Return whether it may show."""
    geom = work.scene.geoms[index]
    origin, direction = center_rays(viewpoint)
    origin, direction = local_point(geom, origin), to_local(geom, direction)
    simd.store_vectors(work.local_offsets, 0, to_local(geom, simd.load_vectors(viewpoint.sample_offsets, 0)))
    nearest = floats(MISS)
    for sample in range(SAMPLES):
        at = sample * LANES
        offset = simd.load_lane(work.local_offsets, sample)
        ray_origin, ray_direction = offset_rays(viewpoint, origin, direction, offset)
        near = simd.load(starts, at)
        if geom.shape == MESH:
            far = simd.load(hits.depth, at)
            depth = intersect_mesh(work.mesh_rays, geom, ray_origin, ray_direction, near, far, False)
            simd.store_where(depth < MISS, hits.triangle, at, simd.load(work.mesh_rays.triangle, 0))
            face = ints(ROUND)
        else:
            depth, face = intersect_local(geom, ray_origin, ray_direction)
            depth = where(depth >= near, depth, MISS)
        nearer = depth <= simd.load(hits.depth, at)
        simd.store_where(nearer, hits.depth, at, depth)
        simd.store_where(nearer, hits.surface, at, face + 8 * index)
        nearest = minimum(nearest, depth)
    return bool(simd.any_lane(nearest < MISS))


@inline
def _read_raster(work: Ptr, tile: int, index: int, hits: Ptr) -> bool:
    """As `_trace`, for a mesh that has been rasterized."""
    if not work.raster.used[tile]:
        return False
    raster_tile, hit = work.raster.tiles[tile], 0
    for at in range(0, SAMPLES * LANES, LANES):
        depth = simd.load(raster_tile.depth, at)
        nearer = (simd.load(raster_tile.geom, at) == index) & (depth <= simd.load(hits.depth, at))
        simd.store_where(nearer, hits.depth, at, depth)
        simd.store_where(nearer, hits.surface, at, ints(ROUND + 8 * index))
        simd.store_where(nearer, hits.triangle, at, simd.load(raster_tile.triangle, at))
        hit |= simd.bits(nearer)
    return hit != 0


@noinline
def _mean_depth(hits: Ptr, surface: int, share: Floats) -> Floats:
    """Return the mean depth of each pixel's samples on a surface."""
    total = floats(0.0)
    for at in range(0, SAMPLES * LANES, LANES):
        total += where(simd.load(hits.surface, at) == surface, simd.load(hits.depth, at), 0.0)
    return total / (share * SAMPLES)


@noinline
def _shade(work: Ptr, viewpoint: Ptr, hits: Ptr, index: int, tile: int) -> tuple[Vectors, Floats]:
    """Return the colour that one geom adds to each pixel, and the share of the pixel that it covers."""
    color, covered = vector(0.0, 0.0, 0.0), floats(0.0)
    faces = FACES[work.scene.geoms[index].shape]
    while faces:
        surface = 8 * index + simd.lowest_bit(faces)
        faces &= faces - 1
        share = floats(0.0)
        for sample in range(SAMPLES):
            share += where(simd.load(hits.surface, sample * LANES) == surface, 1.0 / SAMPLES, 0.0)
        if simd.any_lane(share > 0.0):
            face_color = surface_color(work, viewpoint, hits, surface, share, tile)
            if work.scene.fog:
                face_color = add_fog(work.scene, face_color, _mean_depth(hits, surface, share))
            color += where(share > 0.0, face_color * share, 0.0)
            covered += share
    return color, covered


@noinline
def _render_opaque(work: Ptr, viewpoint: Ptr, skipped: int, far: Floats, tile: int) -> tuple[Vectors, Floats]:
    """Return the colour that the opaque candidates add to each pixel, and the share that they cover.

    It fills `viewpoint.opaque_hits`. `skipped` is a geom to leave out, or -1.
    """
    hits, hit_count = viewpoint.opaque_hits, 0
    for sample in range(SAMPLES):
        simd.store(hits.depth, sample * LANES, far)
        simd.store(hits.surface, sample * LANES, ints(-1))
    for k in range(viewpoint.candidate_count):
        index = viewpoint.candidates[k]
        if tile != NO_SHADOWS and is_rasterized(work, index):  # not in the mirror
            hit = _read_raster(work, tile, index, hits)
        else:
            wanted = index != skipped and work.transparency[index] == OPAQUE
            hit = wanted and _trace(work, viewpoint, index, viewpoint.start_depths, hits)
        if hit:
            work.hit_geoms[hit_count] = index
            hit_count += 1
    color, covered = vector(0.0, 0.0, 0.0), floats(0.0)
    for k in range(hit_count):
        geom_color, share = _shade(work, viewpoint, hits, work.hit_geoms[k], tile)
        color, covered = color + geom_color, covered + share
    return color, covered


@inline
def _order_transparent(work: Ptr, viewpoint: Ptr) -> int:
    """Sort the transparent candidates that can be seen into `work.blend_order`, and return their number."""
    count = 0
    for k in range(viewpoint.candidate_count):
        index = viewpoint.candidates[k]
        if work.transparency[index] != OPAQUE and work.scene.geoms[index].rgba[3] > 0.0:
            place = count
            while place and work.distances[work.blend_order[place - 1]] <= work.distances[index]:
                work.blend_order[place] = work.blend_order[place - 1]
                place -= 1
            work.blend_order[place] = index
            count += 1
    return count


@inline
def _blend_twice(
    added: Vectors, transmitted: Floats, color: Vectors, alpha: Floats | float, share: Floats
) -> tuple[Vectors, Floats]:
    """Return what is added and what is transmitted, with one more layer around the earlier ones.

    MuJoCo blends each geom twice: nearest to farthest, and back again. So each, from the farthest on, lies
    both behind and in front of what has been `added` so far.
    """
    both = color * alpha + (added + color * (transmitted * alpha)) * (1.0 - alpha)
    return added + (both - added) * share, transmitted * (1.0 + ((1.0 - alpha) * (1.0 - alpha) - 1.0) * share)


@noinline
def _add_transparent(work: Ptr, viewpoint: Ptr, color: Vectors) -> Vectors:
    """Return `color` with the transparent candidates blended over it. A mesh may have several layers."""
    added, transmitted = vector(0.0, 0.0, 0.0), floats(1.0)
    hits = work.transparent_hits
    for rank in range(_order_transparent(work, viewpoint)):
        index, starts = work.blend_order[rank], viewpoint.start_depths
        geom = work.scene.geoms[index]
        alpha = min(
            geom.rgba[3] * (_ALPHA_FROM_BEHIND if work.transparency[index] == PLANE_FROM_BEHIND else 1.0), 1.0
        )
        for _ in range(_MAX_LAYERS if geom.shape == MESH else 1):
            for at in range(0, SAMPLES * LANES, LANES):
                simd.store(hits.depth, at, simd.load(viewpoint.opaque_hits.depth, at))
                simd.store(hits.surface, at, ints(-1))
            if not _trace(work, viewpoint, index, starts, hits):
                break
            simd.store(work.texture_alpha, 0, floats(0.0))
            layer, share = _shade(work, viewpoint, hits, index, NO_SHADOWS)
            per_share = 1.0 / maximum(share, 1.0 / SAMPLES)
            layer = layer * per_share
            if geom.alpha_texture >= 0 or work.scene.additive:
                alphas = (
                    simd.load(work.texture_alpha, 0) * per_share if geom.alpha_texture >= 0 else floats(1.0)
                )
                if work.scene.additive:
                    added += layer * (alphas * alpha * share)
                else:
                    added, transmitted = _blend_twice(added, transmitted, layer, alphas * alpha, share)
            else:
                added, transmitted = _blend_twice(added, transmitted, layer, alpha, share)
            starts = work.layer_starts
            for at in range(0, SAMPLES * LANES, LANES):
                behind = simd.load(hits.depth, at) * (1.0 + _LAYER_GAP)
                simd.store(starts, at, where(simd.load(hits.surface, at) >= 0, behind, MISS))
    return added + color * transmitted


@inline
def _start_at_mirror(work: Ptr) -> Mask:
    """Start the mirror's rays where the camera's hit it, and return the pixels in which any do."""
    camera, mirror = work.viewpoints[CAMERA_VIEW], work.viewpoints[MIRROR_VIEW]
    reflecting = simd.no_lanes()
    for at in range(0, SAMPLES * LANES, LANES):
        on_mirror = simd.load(camera.opaque_hits.surface, at) == 8 * work.mirror + TOP
        simd.store(mirror.start_depths, at, where(on_mirror, simd.load(camera.opaque_hits.depth, at), MISS))
        reflecting |= on_mirror
    return reflecting


@inline
def render_tile(work: Ptr, column: int, row: int) -> Ints:
    """Return a tile's packed colours: opaque geoms, mirror image, sky, haze and transparent geoms."""
    scene = work.scene
    tile = row * work.columns + column
    camera, mirror = work.viewpoints[CAMERA_VIEW], work.viewpoints[MIRROR_VIEW]
    x, y = pixel_centers(work, column, row)
    circle = tile_circle(work, column, row)
    set_center_rays(camera, x, y)
    far = farthest_depth(scene, center_rays(camera)[1])

    find_candidates(camera, scene.geom_count, circle)
    color, covered = _render_opaque(work, camera, -1, far, tile)
    if not simd.any_lane(covered > 0.0) and work.haze_plane < 0 and not (work.transparent_count or scene.fog):
        return sky_colors(work, tile, x, y)
    if work.mirror >= 0 and simd.any_lane(_start_at_mirror(work)):
        find_candidates(mirror, scene.geom_count, circle)
        set_center_rays(mirror, x, y)
        reflection, _ = _render_opaque(work, mirror, work.mirror, far, NO_SHADOWS)
        if work.transparent_count:
            reflection = _add_transparent(work, mirror, reflection)
        color += reflection
    if simd.any_lane(covered < 1.0):
        sky = unpack_rgb(sky_colors(work, tile, x, y))
        if scene.fog and scene.sky >= 0:
            sky = add_fog(scene, sky * (1.0 / 255.0), far) * 255.0
        color += sky * ((1.0 - covered) * (1.0 / 255.0))
    if work.haze_plane >= 0:
        color = add_haze(work, color)
    if work.transparent_count:
        color = _add_transparent(work, camera, minimum(color, 1.0))
    return pack_rgb(color)
