"""Drawing one tile of 4x4 pixels: visibility at four samples a pixel, shading once a pixel and surface."""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render.mesh_rays import cast
from envwrap.render.projection import aim_at_tile, center_rays, find_near, shifted
from envwrap.render.raster import rasterized
from envwrap.render.sampling import pack, unpack
from envwrap.render.shapes import FACES, MESH, MISS, ROUND, TOP, intersect_locally, to_local
from envwrap.render.simd import (
    Floats,
    Ints,
    Mask,
    Vectors,
    bits,
    first_bit,
    floats,
    ints,
    lane_numbers,
    lane_of,
    load,
    load_vectors,
    maximum,
    minimum,
    no_lanes,
    store,
    store_vectors,
    vector,
    vector_at,
    where,
)
from envwrap.render.sky import add_haze, farthest_depth, sky_texels
from envwrap.render.surfaces import NO_SHADOWS, surface_color
from envwrap.render.workspace import CAMERA_VIEW, LANES, MIRROR_VIEW, SAMPLES, TILE

_PLANE_FROM_BEHIND = 0.3  # of its opacity


@inline
def pixel_centers(work: Ptr, column: int, row: int) -> tuple[Floats, Floats]:
    x = (floats((lane_numbers() & 3) + column * TILE) + 0.5) * work.pixel_width + work.left
    return x, work.top - (floats((lane_numbers() >> 2) + row * TILE) + 0.5) * work.pixel_height


@inline
def tile_circle(work: Ptr, column: int, row: int) -> Vectors:
    width, height = work.pixel_width * TILE, work.pixel_height * TILE
    radius = 0.48 * np.sqrt(width * width + height * height)  # samples stop short of the corners
    return vector(work.left + (column + 0.5) * width, work.top - (row + 0.5) * height, radius)


@noinline
def _trace(work: Ptr, projector: Ptr, index: int, hits: Ptr) -> bool:
    """Enter a geom where it is nearer than what `hits` holds. Returns whether any ray meets it."""
    geom = work.scene.geoms[index]
    origin, direction = center_rays(projector)
    origin, direction = to_local(geom, origin - vector_at(geom.position, 0)), to_local(geom, direction)
    store_vectors(work.local_offsets, 0, to_local(geom, load_vectors(projector.offsets, 0)))
    nearest = floats(MISS)
    for sample in range(SAMPLES):
        at = sample * LANES
        own_origin, own_direction = shifted(projector, origin, direction, lane_of(work.local_offsets, sample))
        start = load(projector.start, at)
        if geom.shape == MESH:
            depth = cast(work.rays, geom, own_origin, own_direction, start, load(hits.depth, at), False)
            store(hits.triangle, at, where(depth < MISS, load(work.rays.found, 0), load(hits.triangle, at)))
            face = ints(ROUND)
        else:
            depth, face = intersect_locally(geom, own_origin, own_direction)
            depth = where(depth >= start, depth, MISS)
        nearer = depth <= load(hits.depth, at)
        store(hits.depth, at, where(nearer, depth, load(hits.depth, at)))
        store(hits.surface, at, where(nearer, face + 8 * index, load(hits.surface, at)))
        nearest = minimum(nearest, depth)
    return bits(nearest < MISS) != 0  # type: ignore[no-any-return]


@inline
def _look_up(work: Ptr, tile: int, index: int, hits: Ptr) -> bool:
    """As `_trace`, for a mesh that the raster holds."""
    if not work.raster.used[tile]:
        return False
    patch, seen = work.raster.patches[tile], 0
    for at in range(0, SAMPLES * LANES, LANES):
        depth = load(patch.depth, at)
        nearer = (load(patch.geom, at) == index) & (depth <= load(hits.depth, at))
        store(hits.depth, at, where(nearer, depth, load(hits.depth, at)))
        store(hits.surface, at, where(nearer, ints(ROUND + 8 * index), load(hits.surface, at)))
        store(hits.triangle, at, where(nearer, load(patch.triangle, at), load(hits.triangle, at)))
        seen |= bits(nearer)
    return seen != 0


@noinline
def _shade(
    work: Ptr, projector: Ptr, hits: Ptr, index: int, tint: float, tile: int
) -> tuple[Vectors, Floats]:
    """The colour that a geom's samples give each pixel, and the share of it that they cover."""
    color, covered = vector(0.0, 0.0, 0.0), floats(0.0)
    faces = FACES[work.scene.geoms[index].shape]
    while faces:
        surface = 8 * index + first_bit(faces)
        faces &= faces - 1
        share = floats(0.0)
        for sample in range(SAMPLES):
            share += where(load(hits.surface, sample * LANES) == surface, 1.0 / SAMPLES, 0.0)
        if bits(share > 0.0):
            own = surface_color(work, projector, hits, surface, share, tint, tile)
            color += where(share > 0.0, own * share, 0.0)
            covered += share
    return color, covered


@noinline
def _opaque(
    work: Ptr, projector: Ptr, skipped: int, far: Floats, tint: float, tile: int
) -> tuple[Vectors, Floats]:
    for sample in range(SAMPLES):
        store(projector.opaque.depth, sample * LANES, far)
        store(projector.opaque.surface, sample * LANES, ints(-1))
    met = 0
    for k in range(projector.near_count):
        index = projector.near[k]
        if tile != NO_SHADOWS and rasterized(work, index):  # not in the mirror
            seen = _look_up(work, tile, index, projector.opaque)
        else:
            seen = (
                index != skipped
                and not work.transparent[index]
                and _trace(work, projector, index, projector.opaque)
            )
        if seen:
            work.met[met] = index
            met += 1
    color, covered = vector(0.0, 0.0, 0.0), floats(0.0)
    for k in range(met):
        own, share = _shade(work, projector, projector.opaque, work.met[k], tint, tile)
        color, covered = color + own, covered + share
    return color, covered


@noinline
def _add_transparent(work: Ptr, projector: Ptr, tint: float, color: Vectors) -> Vectors:
    """MuJoCo blends transparent geoms twice: nearest to farthest, and back again."""
    added, through = vector(0.0, 0.0, 0.0), floats(1.0)
    for rank in range(work.transparent_count):
        index = work.blend_order[rank]
        geom = work.scene.geoms[index]
        listed = False
        for k in range(projector.near_count):
            listed |= projector.near[k] == index
        if not listed:
            continue
        for sample in range(SAMPLES):
            store(work.glass.depth, sample * LANES, load(projector.opaque.depth, sample * LANES))
            store(work.glass.surface, sample * LANES, ints(-1))
        if not _trace(work, projector, index, work.glass):
            continue
        own, share = _shade(work, projector, work.glass, index, tint, NO_SHADOWS)
        own = own * (1.0 / maximum(share, 1.0 / SAMPLES))
        alpha = geom.rgba[3] * (_PLANE_FROM_BEHIND if work.transparent[index] > 1 else 1.0)
        both = own * alpha + (added + own * (through * alpha)) * (1.0 - alpha)
        added += (both - added) * share
        through = through * (1.0 + ((1.0 - alpha) * (1.0 - alpha) - 1.0) * share)
    return added + color * through


@inline
def _start_at_mirror(work: Ptr) -> Mask:
    """Let the mirror's rays start where the camera's meet it. Returns the pixels in which any do."""
    camera, mirror = work.projectors[CAMERA_VIEW], work.projectors[MIRROR_VIEW]
    reflecting = no_lanes()
    for sample in range(SAMPLES):
        on_mirror = load(camera.opaque.surface, sample * LANES) == 8 * work.mirror + TOP
        store(mirror.start, sample * LANES, where(on_mirror, load(camera.opaque.depth, sample * LANES), MISS))
        reflecting |= on_mirror
    return reflecting


@inline
def draw_tile(work: Ptr, column: int, row: int) -> Ints:
    scene = work.scene
    tile = row * work.columns + column
    camera, mirror = work.projectors[CAMERA_VIEW], work.projectors[MIRROR_VIEW]
    x, y = pixel_centers(work, column, row)
    circle = tile_circle(work, column, row)
    aim_at_tile(camera, x, y)
    far = farthest_depth(scene, center_rays(camera)[1])

    find_near(camera, scene.geom_count, circle)
    color, covered = _opaque(work, camera, -1, far, 1.0, tile)
    if not bits(covered > 0.0) and work.haze_plane < 0 and not work.transparent_count:
        return sky_texels(work, tile, x, y)
    if work.mirror >= 0 and bits(_start_at_mirror(work)):
        find_near(mirror, scene.geom_count, circle)
        aim_at_tile(mirror, x, y)
        tint = scene.geoms[work.mirror].reflectance
        image, _ = _opaque(work, mirror, work.mirror, far, tint, NO_SHADOWS)
        if work.transparent_count:
            image = _add_transparent(work, mirror, tint, image)
        color += image
    if bits(covered < 1.0):
        color += unpack(sky_texels(work, tile, x, y)) * ((1.0 - covered) * (1.0 / 255.0))
    if work.haze_plane >= 0:
        color = add_haze(work, color)
    if work.transparent_count:
        color = _add_transparent(work, camera, 1.0, minimum(color, 1.0))
    return pack(color)
