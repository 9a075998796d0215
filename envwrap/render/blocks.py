"""Rendering a block's tiles, layer by layer: opaque geoms, mirror image, sky, haze and transparent geoms."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.changes import forget_tiles
from envwrap.render.patches import shade_layer
from envwrap.render.preparation import OPAQUE
from envwrap.render.sampling import pack_rgb, unpack_rgb
from envwrap.render.shapes import MISS, TOP
from envwrap.render.simd_math import floats, where
from envwrap.render.simd_types import LANES
from envwrap.render.sky import add_fog, add_haze, farthest_depth, sky_colors
from envwrap.render.transparency import add_transparent
from envwrap.render.visibility import block_candidates, clear_hits, tiles_touched, trace
from envwrap.render.workspace import CAMERA_VIEW, MIRROR_VIEW, SAMPLES


@noinline
def _render_opaque(work: Ptr, viewpoint: Ptr, layer: Ptr, tiles: int, skipped: int, passes: int) -> int:
    """Fill a layer with the opaque geoms but `skipped`, and return the tiles that show any."""
    for k in range(block_candidates(work, viewpoint)):
        index = work.candidates[k]
        if index != skipped and work.transparency[index] == OPAQUE:
            touched = tiles & tiles_touched(work, viewpoint, index)
            if touched:
                trace(work, viewpoint, layer, index, touched)
    return shade_layer(work, viewpoint, layer, tiles, passes)


@inline
def _start_at_camera(work: Ptr, tiles: int) -> None:
    """Clear some tiles of the opaque layer, with their rays from the near plane to the sky."""
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        hits, far = work.block.opaque[tile], farthest_depth(work, tile)
        simd.store(work.block.far, tile * LANES, far)
        clear_hits(hits, far)
        for at in range(0, SAMPLES * LANES, LANES):
            simd.store(hits.start, at, floats(work.scene.camera.near))


@inline
def _start_at_mirror(work: Ptr, tiles: int, touched: int) -> int:
    """Return those of `tiles` that show the mirror. In the `touched` ones, start its rays where it is hit."""
    block, reflecting = work.block, 0
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        seen, hits = block.opaque[tile], block.reflected[tile]
        for at in range(0, SAMPLES * LANES, LANES):
            on_mirror = simd.load(seen.surface, at) == 8 * work.mirror + TOP
            reflecting |= (simd.bits(on_mirror) != 0) << tile
            if (touched >> tile) & 1:
                simd.store(hits.start, at, where(on_mirror, simd.load(seen.depth, at), MISS))
        if (touched >> tile) & 1:
            clear_hits(hits, simd.load(block.far, tile * LANES))
    return reflecting


@inline
def _render_mirror(work: Ptr, tiles: int) -> int:
    """Fill the reflected layer in those of `tiles` where the mirror may show a geom, and return them."""
    viewpoint, layer, touched = work.viewpoints[MIRROR_VIEW], work.block.reflected, 0
    for k in range(block_candidates(work, viewpoint)):
        if work.candidates[k] != work.mirror:
            touched |= tiles_touched(work, viewpoint, work.candidates[k])
    tiles = _start_at_mirror(work, tiles, touched)
    work.mirror_tiles[work.block.index] |= tiles
    tiles &= touched
    if tiles:
        _render_opaque(work, viewpoint, layer, tiles, work.mirror, 0)
        if work.transparent_count:
            add_transparent(work, viewpoint, layer, tiles)
    return tiles


@inline
def _add_background(work: Ptr, tile: int, reflects: int) -> None:
    """Add the mirror image, the sky and the haze to a tile of the opaque layer."""
    scene, block, hits = work.scene, work.block, work.block.opaque[tile]
    color, covered = simd.load_vectors(hits.color, 0), simd.load(hits.covered, 0)
    if reflects:
        color += simd.load_vectors(block.reflected[tile].color, 0)
    if simd.any_lane(covered < 1.0):
        sky = unpack_rgb(sky_colors(work, tile)) * (1.0 / 255.0)
        if scene.fog and scene.sky >= 0:
            sky = add_fog(scene, sky, simd.load(block.far, tile * LANES))
        color += sky * (1.0 - covered)
    if work.haze_plane >= 0:
        color = add_haze(work, tile, color)
    simd.store_vectors(hits.color, 0, color)


@inline
def render_block(work: Ptr, tiles: int) -> None:
    """Render some of the current block's tiles into `work.image`."""
    block, camera = work.block, work.viewpoints[CAMERA_VIEW]
    forget_tiles(work, tiles)
    _start_at_camera(work, tiles)
    showing = _render_opaque(work, camera, block.opaque, tiles, -1, work.shadow_lights)
    reflecting = _render_mirror(work, showing) if work.mirror >= 0 else 0
    remaining = tiles
    while remaining:
        tile = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        _add_background(work, tile, (reflecting >> tile) & 1)
    if work.transparent_count:
        add_transparent(work, camera, block.opaque, tiles)
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        colors = pack_rgb(simd.load_vectors(block.opaque[tile].color, 0))
        simd.store(work.image, (block.index * LANES + tile) * LANES, colors)
