"""Drawing one tile of 4x4 pixels: visibility at four samples a pixel, shading once a pixel and surface."""

import numpy as np

from envwrap.core.compiled import Ptr
from envwrap.core.helpers import inline, routine
from envwrap.render.lanes import (
    Floats,
    Ints,
    Mask,
    Vectors,
    bits,
    first_lane,
    floats,
    ints,
    lane_numbers,
    least,
    load,
    maximum,
    minimum,
    no_lanes,
    store,
    vector,
    where,
)
from envwrap.render.projection import find_near, rays, sample_rays
from envwrap.render.sampling import pack
from envwrap.render.shapes import MISS, TOP, intersect
from envwrap.render.sky import add_haze, farthest_depth, sky_color
from envwrap.render.surfaces import NO_SHADOWS, surface_color
from envwrap.render.workspace import CAMERA_VIEW, LANES, MIRROR_VIEW, SAMPLES, TILE

_NO_MORE = 1 << 30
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


@inline
def _find_surfaces(work: Ptr, projector: Ptr, skipped: int, x: Floats, y: Floats, far: Floats) -> bool:
    """Fill in each sample's nearest opaque surface. Returns whether any geom was tried."""
    for sample in range(SAMPLES):
        store(projector.opaque.depth, sample * LANES, far)
        store(projector.opaque.surface, sample * LANES, ints(-1))
    tried = False
    for k in range(projector.near_count):
        index = projector.near[k]
        if index == skipped or work.transparent[index]:
            continue
        tried = True
        for sample in range(SAMPLES):
            at = sample * LANES
            origin, direction = sample_rays(work, projector, sample, x, y)
            depth, face = intersect(work.scene.geoms[index], origin, direction)
            nearer = (depth >= load(projector.start, at)) & (depth <= load(projector.opaque.depth, at))
            store(projector.opaque.depth, at, where(nearer, depth, load(projector.opaque.depth, at)))
            store(
                projector.opaque.surface,
                at,
                where(nearer, face + 8 * index, load(projector.opaque.surface, at)),
            )
    return tried


@inline
def _next_surface(hits: Ptr, after: int) -> int:
    lowest = ints(_NO_MORE)
    for sample in range(SAMPLES):
        surface = load(hits.surface, sample * LANES)
        lowest = minimum(lowest, where(surface > after, surface, _NO_MORE))
    return first_lane(least(lowest))


@routine
def _shade(
    work: Ptr, projector: Ptr, hits: Ptr, x: Floats, y: Floats, tint: float, tile: int
) -> tuple[Vectors, Floats]:
    """The colour that the samples' surfaces give each pixel, and the share of it that they cover."""
    color, covered = vector(0.0, 0.0, 0.0), floats(0.0)
    surface = -1
    while True:
        surface = _next_surface(hits, surface)
        if surface == _NO_MORE:
            return color, covered
        share = floats(0.0)
        for sample in range(SAMPLES):
            share += where(load(hits.surface, sample * LANES) == surface, 1.0 / SAMPLES, 0.0)
        own = surface_color(work, projector, hits, surface, x, y, share, tint, tile)
        color += where(share > 0.0, own * share, 0.0)
        covered += share


@routine
def _opaque(
    work: Ptr, projector: Ptr, skipped: int, x: Floats, y: Floats, far: Floats, tint: float, tile: int
) -> tuple[Vectors, Floats]:
    if _find_surfaces(work, projector, skipped, x, y, far):
        return _shade(work, projector, projector.opaque, x, y, tint, tile)
    return vector(0.0, 0.0, 0.0), floats(0.0)


@routine
def _add_transparent(work: Ptr, projector: Ptr, x: Floats, y: Floats, tint: float, color: Vectors) -> Vectors:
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
            origin, direction = sample_rays(work, projector, sample, x, y)
            depth, face = intersect(geom, origin, direction)
            at = sample * LANES
            shows = (depth >= load(projector.start, at)) & (depth <= load(projector.opaque.depth, at))
            store(work.glass.depth, at, depth)
            store(work.glass.surface, at, where(shows, face + 8 * index, -1))
        own, share = _shade(work, projector, work.glass, x, y, tint, NO_SHADOWS)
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
    far = farthest_depth(scene, rays(camera, x, y)[1])

    find_near(camera, scene.geom_count, circle)
    color, covered = _opaque(work, camera, -1, x, y, far, 1.0, tile)
    if work.mirror >= 0 and bits(_start_at_mirror(work)):
        find_near(mirror, scene.geom_count, circle)
        tint = scene.geoms[work.mirror].reflectance
        image, _ = _opaque(work, mirror, work.mirror, x, y, far, tint, NO_SHADOWS)
        if work.transparent_count:
            image = _add_transparent(work, mirror, x, y, tint, image)
        color += image
    if bits(covered < 1.0):
        color += sky_color(work, tile, x, y) * (1.0 - covered)
    if work.haze_plane >= 0:
        color = add_haze(work, x, y, color)
    if work.transparent_count:
        color = _add_transparent(work, camera, x, y, 1.0, minimum(color, 1.0))
    return pack(color)
