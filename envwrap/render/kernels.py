"""The renderer's entry points: whole images of colour, or of depth and segmentation."""

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Pointer, Struct
from envwrap.render import simd
from envwrap.render.lighting import circle_around, receiver_box
from envwrap.render.mesh_rays import intersect_mesh
from envwrap.render.preparation import OPAQUE, set_up_camera, set_up_image
from envwrap.render.projection import any_change_within, find_candidates, rays_through
from envwrap.render.raster import is_rasterized, update_raster
from envwrap.render.shapes import MESH, MISS, intersect, local_point, to_local
from envwrap.render.simd_math import floats, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Floats, Ints
from envwrap.render.sky import farthest_depth
from envwrap.render.tiles import pixel_centers, render_tile, tile_circle
from envwrap.render.workspace import CAMERA_VIEW, FIRST_LIGHT_VIEW, MIRROR_VIEW, SAMPLES, TILE, WORKSPACE

# The distances in bytes between an image's channels, rows and pixels.
STRIDES = Struct("Strides", channel=np.int64, row=np.int64, pixel=np.int64)


def strides_of(image: NDArray[np.uint8], channels_last: bool) -> NDArray[np.void]:
    """Return the `STRIDES` of an image."""
    row, pixel, channel = image.strides if channels_last else np.roll(image.strides, -1)
    return STRIDES.new(channel=channel, row=row, pixel=pixel)


@inline
def _is_outdated(work: Ptr, column: int, row: int) -> bool:
    """Return whether a changed geom, its reflection or its shadow may touch a tile, now or before."""
    circle = tile_circle(work, column, row)
    if any_change_within(work.viewpoints[CAMERA_VIEW], work.change_count, circle):
        return True
    if work.mirror >= 0 and any_change_within(work.viewpoints[MIRROR_VIEW], work.change_count, circle):
        return True
    for light in range(work.scene.light_count):
        box = receiver_box(work, light, row * work.columns + column)
        if (work.shadow_lights >> light) & 1 and box[0] != MISS:
            circle = circle_around(floats(box[0]), floats(box[1]), floats(box[2]), floats(box[3]))
            if any_change_within(work.viewpoints[FIRST_LIGHT_VIEW + light], work.change_count, circle):
                return True
    return False


@inline
def _copy_tile(work: Ptr, column: int, row: int, out: Ptr, strides: Ptr) -> None:
    """Unpack one tile of `work.image` into the output. A tile at the edge may lie partly outside it."""
    first = (row * work.columns + column) * LANES
    corner = TILE * (row * strides.row + column * strides.pixel)
    height, width = min(TILE, work.height - row * TILE), min(TILE, work.width - column * TILE)
    if strides.pixel == 1 and height * width == LANES:
        colors = simd.load(work.image, first)
        for channel in range(3):
            at = corner + channel * strides.channel
            simd.store_tile_bytes(out, at, strides.row, colors >> (8 * channel))
        return
    for y in range(height):
        for x in range(width):
            color = work.image[first + y * TILE + x]
            at = corner + y * strides.row + x * strides.pixel
            for channel in range(3):
                out[at + channel * strides.channel] = (color >> (8 * channel)) & 255


@kernel(WORKSPACE, Pointer(np.uint8), STRIDES, title="the renderer")
def render_rgb(work: Ptr, out: Ptr, strides: Ptr) -> None:
    """Write a colour image to `out`. Tiles that no change can touch come from the last image."""
    all_changed = set_up_image(work)
    update_raster(work)
    for row in range(work.first_row, work.rows, work.row_step):
        for column in range(work.columns):
            if all_changed or _is_outdated(work, column, row):
                tile = row * work.columns + column
                for light in range(work.scene.light_count):
                    box = receiver_box(work, light, tile)
                    box[0] = box[1] = box[2] = box[3] = MISS
                simd.store(work.image, tile * LANES, render_tile(work, column, row))
            _copy_tile(work, column, row, out, strides)


@inline
def _trace_centers(work: Ptr, column: int, row: int) -> tuple[Floats, Floats, Ints]:
    """Return the nearest opaque depth at each pixel's centre, and the nearest segment's depth and geom."""
    scene, camera, tile = work.scene, work.viewpoints[CAMERA_VIEW], row * work.columns + column
    x, y = pixel_centers(work, column, row)
    origin, direction = rays_through(camera, x, y)
    find_candidates(camera, scene.geom_count, tile_circle(work, column, row))
    opaque, nearest, geoms = farthest_depth(scene, direction), floats(scene.camera.far), ints(-1)
    if work.raster.enabled and work.raster.used[tile]:
        depth = simd.load(work.raster.tiles[tile].depth, SAMPLES * LANES)
        geoms = where(depth <= nearest, simd.load(work.raster.tiles[tile].geom, SAMPLES * LANES), geoms)
        opaque, nearest = minimum(opaque, depth), minimum(nearest, depth)
    for k in range(camera.candidate_count):
        index = camera.candidates[k]
        if is_rasterized(work, index):
            continue
        geom = scene.geoms[index]
        if geom.shape == MESH:
            local_origin, local_direction = local_point(geom, origin), to_local(geom, direction)
            near, far = floats(scene.camera.near), maximum(opaque, nearest)
            depth = intersect_mesh(work.mesh_rays, geom, local_origin, local_direction, near, far, False)
        else:
            depth, _ = intersect(geom, origin, direction)
        ahead = depth >= scene.camera.near
        if simd.any_lane(ahead):
            if geom.segment >= 0:
                nearer = ahead & (depth <= nearest)
                nearest, geoms = where(nearer, depth, nearest), where(nearer, index, geoms)
            if work.transparency[index] == OPAQUE:
                opaque = where(ahead & (depth <= opaque), depth, opaque)
    return opaque, nearest, geoms


@kernel(WORKSPACE, Pointer(np.float32), Pointer(np.int32), np.intp, np.intp, title="the depth renderer")
def render_depth_and_segmentation(
    work: Ptr, depths: Ptr, ids: Ptr, id_count: int, segments_only: int
) -> None:
    """Write depths (height, width) and ids (height, width, 2 or 3), from one ray for each pixel.

    `View.depth_and_segmentation` says what they mean.
    """
    set_up_camera(work)
    update_raster(work)
    geoms = work.scene.geoms
    hits = work.transparent_hits  # unused here, so it serves as scratch for reading single lanes
    for row in range(work.rows):
        for column in range(work.columns):
            opaque, nearest, tile_geoms = _trace_centers(work, column, row)
            simd.store(hits.depth, 0, nearest if segments_only else opaque)
            simd.store(hits.surface, 0, tile_geoms)
            for y in range(min(TILE, work.height - row * TILE)):
                for x in range(min(TILE, work.width - column * TILE)):
                    at, geom = (row * TILE + y) * work.width + column * TILE + x, hits.surface[y * TILE + x]
                    depths[at] = hits.depth[y * TILE + x]
                    for k in range(2):
                        ids[id_count * at + k] = geoms[geom].segmentation_id[k] if geom >= 0 else -1
                    if id_count > 2:
                        ids[id_count * at + 2] = geoms[geom].segment if geom >= 0 else -1
