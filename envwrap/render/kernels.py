"""The renderer's entry points: whole images of colour, or of depth and segmentation."""

import numpy as np
from numpy.typing import NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Pointer, Struct, on_stack
from envwrap.render import simd
from envwrap.render.blocks import render_block
from envwrap.render.changes import outdated_tiles
from envwrap.render.flat_lighting import forget_sheets
from envwrap.render.preparation import OPAQUE, set_up_depth_image, set_up_image
from envwrap.render.simd_math import floats, ints, minimum
from envwrap.render.simd_types import LANES
from envwrap.render.sky import farthest_depth
from envwrap.render.visibility import block_candidates, start_block, tiles_touched, trace
from envwrap.render.workspace import CAMERA_VIEW, CURRENT_BLOCK, TILE, WORKSPACE

# The distances in bytes between an image's channels, rows and pixels.
STRIDES = Struct("Strides", channel=np.int64, row=np.int64, pixel=np.int64)


def strides_of(image: NDArray[np.uint8], channels_last: bool) -> NDArray[np.void]:
    """Return the `STRIDES` of an image."""
    row, pixel, channel = image.strides if channels_last else np.roll(image.strides, -1)
    return STRIDES.new(channel=channel, row=row, pixel=pixel)


@inline
def _tile_rectangle(work: Ptr, tile: int) -> tuple[int, int, int, int]:
    """Return the top, left, height and width of the part of a tile that lies in the image."""
    top, left = work.block.top + (tile >> 2) * TILE, work.block.left + (tile & 3) * TILE
    return top, left, min(TILE, work.height - top), min(TILE, work.width - left)


@inline
def _copy_tile(work: Ptr, tile: int, out: Ptr, strides: Ptr) -> None:
    """Unpack one tile of `work.image` into the output."""
    first, (top, left, height, width) = (work.block.index * LANES + tile) * LANES, _tile_rectangle(work, tile)
    corner = top * strides.row + left * strides.pixel
    if height * width == LANES and strides.pixel == 1:
        colors = simd.load(work.image, first)
        for channel in range(3):
            simd.store_tile_bytes(
                out, corner + channel * strides.channel, strides.row, colors >> (8 * channel)
            )
    elif height * width == LANES and strides.pixel == 3 and strides.channel == 1:
        simd.store_tile_triples(out, corner, strides.row, simd.load(work.image, first))
    else:
        for y in range(height):
            for x in range(width):
                color, at = work.image[first + y * TILE + x], corner + y * strides.row + x * strides.pixel
                for channel in range(3):
                    out[at + channel * strides.channel] = (color >> (8 * channel)) & 255


@kernel(WORKSPACE, Pointer(np.uint8), STRIDES, title="the renderer")
def render_rgb(work: Ptr, out: Ptr, strides: Ptr) -> None:
    """Write a colour image to `out`. Tiles that no change can touch come from the last image."""
    all_changed = set_up_image(work)
    work.block = on_stack(CURRENT_BLOCK)
    forget_sheets(work.block)
    for row in range(work.rows):
        for column in range((work.part + row) % work.part_count, work.columns, work.part_count):
            tiles = start_block(work, column, row)
            outdated = tiles if all_changed else tiles & outdated_tiles(work)
            if outdated:
                render_block(work, outdated)
            while tiles:
                _copy_tile(work, simd.lowest_bit(tiles), out, strides)
                tiles &= tiles - 1


@inline
def _trace_centers(work: Ptr, tiles: int, opaque: Ptr, segments: Ptr) -> None:
    """Fill one layer with the opaque geoms, and another with those of the segmentation."""
    scene, camera = work.scene, work.viewpoints[CAMERA_VIEW]
    for tile in range(LANES):
        simd.store(opaque[tile].start, 0, floats(scene.camera.near))
        simd.store(opaque[tile].depth, 0, floats(scene.camera.far))
        simd.store(opaque[tile].surface, 0, ints(-1))
    count = block_candidates(work, camera)
    for in_both in (True, False):  # most geoms are, and those are traced once
        for k in range(count):
            index = work.candidates[k]
            is_opaque, is_segment = work.transparency[index] == OPAQUE, scene.geoms[index].segment >= 0
            touched = tiles & tiles_touched(work, camera, index)
            if touched and (is_opaque and is_segment if in_both else is_opaque != is_segment):
                trace(work, camera, opaque if is_opaque else segments, index, touched)
        for tile in range(LANES if in_both else 0):
            simd.store(segments[tile].start, 0, simd.load(opaque[tile].start, 0))
            simd.store(segments[tile].depth, 0, simd.load(opaque[tile].depth, 0))
            simd.store(segments[tile].surface, 0, simd.load(opaque[tile].surface, 0))


@kernel(WORKSPACE, Pointer(np.float32), Pointer(np.int32), np.intp, np.intp, title="the depth renderer")
def render_depth_and_segmentation(
    work: Ptr, depths: Ptr, ids: Ptr, id_count: int, segments_only: int
) -> None:
    """Write depths (height, width) and ids (height, width, 2 or 3), from one ray for each pixel.

    `View.depth_and_segmentation` says what they mean.
    """
    set_up_depth_image(work)
    work.block = block = on_stack(CURRENT_BLOCK)
    geoms = work.scene.geoms
    for index in range(work.rows * work.columns):
        tiles = start_block(work, index % work.columns, index // work.columns)
        _trace_centers(work, tiles, block.opaque, block.transparent)
        while tiles:
            tile = simd.lowest_bit(tiles)
            tiles &= tiles - 1
            opaque, segments = block.opaque[tile], block.transparent[tile]
            simd.store(opaque.depth, 0, minimum(simd.load(opaque.depth, 0), farthest_depth(work, tile)))
            nearest, (top, left, height, width) = (
                segments if segments_only else opaque,
                _tile_rectangle(work, tile),
            )
            for y in range(height):
                for x in range(width):
                    at, geom = (top + y) * work.width + left + x, segments.surface[y * TILE + x] >> 3
                    depths[at] = nearest.depth[y * TILE + x]
                    for k in range(2):
                        ids[id_count * at + k] = geoms[geom].segmentation_id[k] if geom >= 0 else -1
                    if id_count > 2:
                        ids[id_count * at + 2] = geoms[geom].segment if geom >= 0 else -1
