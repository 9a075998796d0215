"""Finding the surface that each sample of a block's tiles shows: by rays, or for meshes by `raster.py`."""

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.render import simd
from envwrap.render.outlines import block_circle, circles_touched, find_candidates, tile_circles
from envwrap.render.projection import pixel_centers
from envwrap.render.shapes import CAPSULE, MESH, MISS, PLANE, intersect_local, local_point, to_local
from envwrap.render.simd_math import floats, ints
from envwrap.render.simd_types import LANES, Floats
from envwrap.render.vectors import vector_at
from envwrap.render.workspace import BLOCK, SAMPLES, TILE

_call = c_function(None)


@inline
def start_block(work: Ptr, column: int, row: int) -> int:
    """Make a block the current one, and return those of its tiles that lie in the image."""
    block = work.block
    block.index, block.left, block.top = row * work.columns + column, column * BLOCK, row * BLOCK
    x, y = (simd.lane_indices() & 3) * TILE + block.left, (simd.lane_indices() >> 2) * TILE + block.top
    return int(simd.bits((x < work.width) & (y < work.height)))


@inline
def clear_hits(hits: Ptr, far: Floats) -> None:
    """Make a tile show nothing, with its rays ending at `far`."""
    for at in range(0, SAMPLES * LANES, LANES):
        simd.store(hits.depth, at, far)
        simd.store(hits.surface, at, ints(-1))


@inline
def block_candidates(work: Ptr, viewpoint: Ptr) -> int:
    """Fill `work.candidates` with the geoms that may show in the block, and return their number."""
    return find_candidates(work, viewpoint, block_circle(work))


@inline
def tiles_touched(work: Ptr, viewpoint: Ptr, index: int) -> int:
    """Return the block's tiles in which a geom may show."""
    return circles_touched(viewpoint.outlines, index, tile_circles(work), floats(MISS))


@inline
def _trace_convex(work: Ptr, viewpoint: Ptr, layer: Ptr, index: int, tiles: int, shape: int) -> None:
    """As `trace`, for a convex geom of this shape."""
    geom, offsets = work.scene.geoms[index], work.block.local_offsets
    simd.store_vectors(offsets, 0, to_local(geom, simd.load_vectors(viewpoint.sample_offsets, 0)))
    eye, forward = (
        local_point(geom, vector_at(viewpoint.position, 0)),
        to_local(geom, vector_at(viewpoint.forward, 0)),
    )
    right, up = to_local(geom, vector_at(viewpoint.right, 0)), to_local(geom, vector_at(viewpoint.up, 0))
    size, perspective, count = vector_at(geom.size, 0), viewpoint.perspective != 0.0, work.sample_count
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        hits, (x, y) = layer[tile], pixel_centers(work, tile)
        center = right * x + up * y + (forward if perspective else eye)
        for sample in range(count):
            moved, at = center + simd.load_lane(offsets, sample), sample * LANES
            origin, direction = (eye, moved) if perspective else (moved, forward)
            depth, face = intersect_local(shape, size, origin, direction)
            nearer = (depth >= simd.load(hits.start, at)) & (depth <= simd.load(hits.depth, at))
            simd.store_where(nearer, hits.depth, at, depth)
            simd.store_where(nearer, hits.surface, at, face + 8 * index)


@noinline
def trace(work: Ptr, viewpoint: Ptr, layer: Ptr, index: int, tiles: int) -> None:
    """Record a geom in some tiles of a layer, where it is the nearest so far."""
    shape = work.scene.geoms[index].shape
    if shape == MESH:
        _call(work.scene.geoms[index].mesh.rasterize, work, viewpoint, layer, index, tiles)
    elif shape == PLANE:  # the commonest shapes get code of their own
        _trace_convex(work, viewpoint, layer, index, tiles, PLANE)
    elif shape == CAPSULE:
        _trace_convex(work, viewpoint, layer, index, tiles, CAPSULE)
    else:
        _trace_convex(work, viewpoint, layer, index, tiles, shape)
