"""The renderer's entry points: whole pictures of colour, or of depth and segmentation."""

import numpy as np

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Pointer, Struct
from envwrap.render.lighting import circle_around, shaded_area
from envwrap.render.mesh_rays import cast
from envwrap.render.preparation import set_up_camera, set_up_picture
from envwrap.render.projection import changed_near, find_near, rays
from envwrap.render.raster import rasterized, update_raster
from envwrap.render.shapes import MESH, MISS, intersect, to_local
from envwrap.render.simd import (
    bits,
    floats,
    ints,
    load,
    maximum,
    minimum,
    store,
    store_tile_bytes,
    vector_at,
    where,
)
from envwrap.render.sky import farthest_depth
from envwrap.render.tiles import draw_tile, pixel_centers, tile_circle
from envwrap.render.workspace import (
    CAMERA_VIEW,
    FIRST_LIGHT_VIEW,
    LANES,
    MIRROR_VIEW,
    SAMPLES,
    TILE,
    WORKSPACE,
)

# The distances in bytes between a picture's channels, rows and pixels.
STRIDES = Struct("Strides", channel=np.int64, row=np.int64, pixel=np.int64)


@inline
def _outdated(work: Ptr, column: int, row: int) -> bool:
    """Whether a changed geom, its mirror image or its shadow may touch a tile, now or in the last picture."""
    circle = tile_circle(work, column, row)
    if changed_near(work.projectors[CAMERA_VIEW], work.change_count, circle):
        return True
    if work.mirror >= 0 and changed_near(work.projectors[MIRROR_VIEW], work.change_count, circle):
        return True
    for light in range(work.scene.light_count):
        area = shaded_area(work, light, row * work.columns + column)
        if (work.shadow_lights >> light) & 1 and area[0] != MISS:
            circle = circle_around(floats(area[0]), floats(area[1]), floats(area[2]), floats(area[3]))
            if changed_near(work.projectors[FIRST_LIGHT_VIEW + light], work.change_count, circle):
                return True
    return False


@inline
def _copy_tile(work: Ptr, column: int, row: int, out: Ptr, strides: Ptr) -> None:
    first = (row * work.columns + column) * LANES
    corner = TILE * (row * strides.row + column * strides.pixel)
    height, width = min(TILE, work.height - row * TILE), min(TILE, work.width - column * TILE)
    if strides.pixel == 1 and height * width == LANES:
        colors = load(work.picture, first)
        for channel in range(3):
            store_tile_bytes(out, corner + channel * strides.channel, strides.row, colors >> (8 * channel))
        return
    for y in range(height):
        for x in range(width):
            color = work.picture[first + y * TILE + x]
            at = corner + y * strides.row + x * strides.pixel
            for channel in range(3):
                out[at + channel * strides.channel] = (color >> (8 * channel)) & 255


@kernel(WORKSPACE, Pointer(np.uint8), STRIDES, title="the renderer")
def render_colors(work: Ptr, out: Ptr, strides: Ptr) -> None:
    anew = set_up_picture(work)
    update_raster(work)
    for row in range(work.rows):
        for column in range(work.columns):
            if anew or _outdated(work, column, row):
                tile = row * work.columns + column
                for light in range(work.scene.light_count):
                    area = shaded_area(work, light, tile)
                    area[0] = area[1] = area[2] = area[3] = MISS
                store(work.picture, tile * LANES, draw_tile(work, column, row))
            _copy_tile(work, column, row, out, strides)


@inline
def _copy_geometry(work: Ptr, column: int, row: int, depths: Ptr, labels: Ptr) -> None:
    for y in range(min(TILE, work.height - row * TILE)):
        for x in range(min(TILE, work.width - column * TILE)):
            at, geom = (row * TILE + y) * work.width + column * TILE + x, work.glass.surface[y * TILE + x]
            depths[at] = work.glass.depth[y * TILE + x]
            for k in range(2):
                labels[2 * at + k] = work.scene.geoms[geom].label[k] if geom >= 0 else -1


@kernel(WORKSPACE, Pointer(np.float32), Pointer(np.int32), title="the depth renderer")
def render_geometry(work: Ptr, depths: Ptr, labels: Ptr) -> None:
    """Tile by tile, at pixel centres. As in MuJoCo, transparent geoms are segmented but have no depth."""
    set_up_camera(work)
    update_raster(work)
    scene, camera = work.scene, work.projectors[CAMERA_VIEW]
    for tile in range(work.rows * work.columns):
        row, column = tile // work.columns, tile % work.columns
        x, y = pixel_centers(work, column, row)
        origin, direction = rays(camera, x, y)
        find_near(camera, scene.geom_count, tile_circle(work, column, row))
        opaque, nearest, seen = farthest_depth(scene, direction), floats(scene.camera.far), ints(-1)
        if work.raster.wanted and work.raster.used[tile]:
            patch = work.raster.patches[tile]
            depth = load(patch.depth, SAMPLES * LANES)
            opaque, seen = (
                minimum(opaque, depth),
                where(depth <= nearest, load(patch.geom, SAMPLES * LANES), seen),
            )
            nearest = minimum(nearest, depth)
        for k in range(camera.near_count):
            index = camera.near[k]
            if rasterized(work, index):
                continue
            geom = scene.geoms[index]
            if geom.shape == MESH:
                start, way = to_local(geom, origin - vector_at(geom.position, 0)), to_local(geom, direction)
                depth = cast(
                    work.rays, geom, start, way, floats(scene.camera.near), maximum(opaque, nearest), False
                )
            else:
                depth, _ = intersect(geom, origin, direction)
            ahead = depth >= scene.camera.near
            if bits(ahead):
                nearer = ahead & (depth <= nearest)
                nearest, seen = where(nearer, depth, nearest), where(nearer, index, seen)
                if not work.transparent[index]:
                    opaque = where(ahead & (depth <= opaque), depth, opaque)
        store(work.glass.depth, 0, opaque)  # free here, as scratch
        store(work.glass.surface, 0, seen)
        _copy_geometry(work, column, row, depths, labels)
