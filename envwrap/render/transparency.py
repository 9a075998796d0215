"""Blending the transparent geoms over a block, in MuJoCo's order."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.render import simd
from envwrap.render.patches import shade_layer
from envwrap.render.preparation import OPAQUE, PLANE_FROM_BEHIND
from envwrap.render.shapes import MESH, MISS
from envwrap.render.simd_math import floats, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES
from envwrap.render.vectors import vector
from envwrap.render.visibility import block_candidates, tiles_touched, trace
from envwrap.render.workspace import SAMPLES

_ALPHA_FROM_BEHIND = 0.3  # a plane that is seen from below keeps this share of its opacity
_MAX_LAYERS = 16  # of one transparent mesh, along a ray
_LAYER_GAP = 2e-5  # as a share of the depth; a nearer hit is the same layer


@inline
def _order_transparent(work: Ptr, viewpoint: Ptr) -> int:
    """Sort the transparent geoms that may show into `work.blend_order`, and return their number."""
    count = 0
    for k in range(block_candidates(work, viewpoint)):
        index = work.candidates[k]
        if work.transparency[index] != OPAQUE and work.scene.geoms[index].rgba[3] > 0.0:
            place = count
            while place and work.distances[work.blend_order[place - 1]] <= work.distances[index]:
                work.blend_order[place] = work.blend_order[place - 1]
                place -= 1
            work.blend_order[place] = index
            count += 1
    return count


@inline
def _start_layer(block: Ptr, opaque: Ptr, tiles: int, first: bool) -> None:
    """Let some tiles look for a geom's first layer, or else for the one behind the last."""
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        hits = block.transparent[tile]
        for at in range(0, SAMPLES * LANES, LANES):
            if first:
                simd.store(hits.start, at, simd.load(opaque[tile].start, at))
            else:
                behind = simd.load(hits.depth, at) * (1.0 + _LAYER_GAP)
                simd.store(hits.start, at, where(simd.load(hits.surface, at) >= 0, behind, MISS))
            simd.store(hits.depth, at, simd.load(opaque[tile].depth, at))
            simd.store(hits.surface, at, ints(-1))


@inline
def _blend_layer(work: Ptr, index: int, tile: int, is_first: bool) -> None:
    """Put a tile's current layer around its earlier ones, if it has any.

    MuJoCo blends each geom twice: nearest to farthest, and back again. So each, from the farthest on, lies
    both behind and in front of what has been added so far.
    """
    block, geom = work.block, work.scene.geoms[index]
    hits, added, transmitted = block.transparent[tile], vector(0.0, 0.0, 0.0), floats(1.0)
    if not is_first:
        added, transmitted = simd.load_vectors(block.added, tile), simd.load(block.transmitted, tile * LANES)
    share = simd.load(hits.covered, 0)
    per_share = 1.0 / maximum(share, 1.0 / SAMPLES)
    color = simd.load_vectors(hits.color, 0) * per_share
    kept = _ALPHA_FROM_BEHIND if work.transparency[index] == PLANE_FROM_BEHIND else 1.0
    alpha = floats(min(geom.rgba[3] * kept, 1.0))
    if geom.alpha_texture >= 0:
        alpha = alpha * simd.load(hits.alpha, 0) * per_share
    if work.scene.additive:
        added += color * (alpha * share)
    else:
        both = color * alpha + (added + color * (transmitted * alpha)) * (1.0 - alpha)
        added += (both - added) * share
        transmitted = transmitted * (1.0 + ((1.0 - alpha) * (1.0 - alpha) - 1.0) * share)
    simd.store_vectors(block.added, tile, added)
    simd.store(block.transmitted, tile * LANES, transmitted)


@noinline
def add_transparent(work: Ptr, viewpoint: Ptr, opaque: Ptr, tiles: int) -> None:
    """Blend the transparent geoms over the `color` of some tiles. A mesh may have several layers."""
    block, blended = work.block, 0
    for rank in range(_order_transparent(work, viewpoint)):
        index = work.blend_order[rank]
        showing = tiles & tiles_touched(work, viewpoint, index)
        for layer in range(_MAX_LAYERS if work.scene.geoms[index].shape == MESH else 1):
            if not showing:
                break
            _start_layer(block, opaque, showing, layer == 0)
            trace(work, viewpoint, block.transparent, index, showing)
            showing = remaining = shade_layer(work, viewpoint, block.transparent, showing, 0)
            while remaining:
                tile = simd.lowest_bit(remaining)
                remaining &= remaining - 1
                _blend_layer(work, index, tile, not (blended >> tile) & 1)
            blended |= showing
    while blended:
        tile = simd.lowest_bit(blended)
        blended &= blended - 1
        behind = minimum(simd.load_vectors(opaque[tile].color, 0), 1.0)
        color = simd.load_vectors(block.added, tile) + behind * simd.load(block.transmitted, tile * LANES)
        simd.store_vectors(opaque[tile].color, 0, color)
