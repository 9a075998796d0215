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
    minimum,
    no_lanes,
    store,
    vector,
    where,
)
from envwrap.render.projection import find_near, rays
from envwrap.render.sampling import pack
from envwrap.render.shapes import MISS, PLANE, TOP, intersect
from envwrap.render.sky import add_haze, farthest_depth, sky_color
from envwrap.render.surfaces import NO_SHADOWS, surface_color
from envwrap.render.workspace import CAMERA_VIEW, LANES, MIRROR_VIEW, SAMPLES, TILE

# The standard pattern of 4x multisampling, in pixels from the centre, to the right and upwards.
_SAMPLE_X = np.array([-0.125, 0.375, -0.375, 0.125], np.float32)
_SAMPLE_Y = np.array([-0.375, -0.125, 0.125, 0.375], np.float32)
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
def _sample_rays(work: Ptr, projector: Ptr, sample: int, x: Floats, y: Floats) -> tuple[Vectors, Vectors]:
    return rays(
        projector, x + _SAMPLE_X[sample] * work.pixel_width, y + _SAMPLE_Y[sample] * work.pixel_height
    )


@inline
def _find_surfaces(work: Ptr, projector: Ptr, skipped: int, x: Floats, y: Floats, far: Floats) -> bool:
    """Fill in each sample's nearest opaque surface. Returns whether any geom was tried."""
    for sample in range(SAMPLES):
        store(projector.depth, sample * LANES, far)
        store(projector.surface, sample * LANES, ints(-1))
    tried = False
    for k in range(projector.near_count):
        index = projector.near[k]
        if index == skipped or work.transparent[index]:
            continue
        tried = True
        for sample in range(SAMPLES):
            at = sample * LANES
            origin, direction = _sample_rays(work, projector, sample, x, y)
            depth, face = intersect(work.scene.geoms[index], origin, direction)
            nearer = (depth >= load(projector.start, at)) & (depth <= load(projector.depth, at))
            store(projector.depth, at, where(nearer, depth, load(projector.depth, at)))
            store(projector.surface, at, where(nearer, face + 8 * index, load(projector.surface, at)))
    return tried


@inline
def _next_surface(projector: Ptr, after: int) -> int:
    lowest = ints(_NO_MORE)
    for sample in range(SAMPLES):
        surface = load(projector.surface, sample * LANES)
        lowest = minimum(lowest, where(surface > after, surface, _NO_MORE))
    return first_lane(least(lowest))


@inline
def _tally(covered: Mask, sample: int) -> Vectors:
    """Summed over samples: their offsets in x and y, and their number."""
    return where(covered, vector(_SAMPLE_X[sample], _SAMPLE_Y[sample], 1.0), 0.0)


@inline
def _shade_covered(
    work: Ptr, projector: Ptr, surface: int, x: Floats, y: Floats, tally: Vectors, tint: float, tile: int
) -> Vectors:
    shown = tally.z > 0.0
    if work.scene.geoms[surface >> 3].shape != PLANE:
        # A ray between those that hit a convex shape hits it too, which the pixel's centre may not.
        x, y = x + tally.x / tally.z * work.pixel_width, y + tally.y / tally.z * work.pixel_height
    return where(shown, surface_color(work, projector, surface, x, y, shown, tint, tile), 0.0)


@routine
def _opaque(
    work: Ptr, projector: Ptr, skipped: int, x: Floats, y: Floats, far: Floats, tint: float, tile: int
) -> tuple[Vectors, Floats]:
    """The colour that opaque geoms give each pixel, and the share of it that they leave uncovered."""
    color, uncovered = vector(0.0, 0.0, 0.0), floats(1.0)
    if _find_surfaces(work, projector, skipped, x, y, far):
        surface = -1
        while True:
            surface = _next_surface(projector, surface)
            if surface == _NO_MORE:
                break
            tally = vector(0.0, 0.0, 0.0)
            for sample in range(SAMPLES):
                tally += _tally(load(projector.surface, sample * LANES) == surface, sample)
            share = tally.z * (1.0 / SAMPLES)
            color += _shade_covered(work, projector, surface, x, y, tally, tint, tile) * share
            uncovered -= share
    return color, uncovered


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
        tally, faces = vector(0.0, 0.0, 0.0), ints(-1)
        for sample in range(SAMPLES):
            origin, direction = _sample_rays(work, projector, sample, x, y)
            depth, face = intersect(geom, origin, direction)
            at = sample * LANES
            covered = (depth >= load(projector.start, at)) & (depth <= load(projector.depth, at))
            tally += _tally(covered, sample)
            faces = where(covered, face, faces)
        own = vector(0.0, 0.0, 0.0)
        for each in range(8):
            if bits(faces == each):
                part = where(faces == each, tally, 0.0)
                own += _shade_covered(work, projector, 8 * index + each, x, y, part, tint, NO_SHADOWS)
        alpha = geom.rgba[3] * (_PLANE_FROM_BEHIND if work.transparent[index] > 1 else 1.0)
        share = tally.z * (1.0 / SAMPLES)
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
        on_mirror = load(camera.surface, sample * LANES) == 8 * work.mirror + TOP
        store(mirror.start, sample * LANES, where(on_mirror, load(camera.depth, sample * LANES), MISS))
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
    color, uncovered = _opaque(work, camera, -1, x, y, far, 1.0, tile)
    if work.mirror >= 0 and bits(_start_at_mirror(work)):
        find_near(mirror, scene.geom_count, circle)
        tint = scene.geoms[work.mirror].reflectance
        image, _ = _opaque(work, mirror, work.mirror, x, y, far, tint, NO_SHADOWS)
        if work.transparent_count:
            image = _add_transparent(work, mirror, x, y, tint, image)
        color += image
    if bits(uncovered > 0.0):
        color += sky_color(work, tile, x, y) * uncovered
    if work.haze_plane >= 0:
        color = add_haze(work, x, y, color)
    if work.transparent_count:
        color = _add_transparent(work, camera, x, y, 1.0, minimum(color, 1.0))
    return pack(color)
