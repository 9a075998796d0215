"""Rasterizing: finding the samples of a block that each triangle of a mesh covers.

x and y count pixels from the block's top left corner. Small triangles are tested 16 at once, each lane going
through its own triangle's pixels. A large one is tested alone, on the 16 pixels of a tile at once.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import CACHE_LINE, InlineArray, Pointer, Struct, on_stack
from envwrap.render import simd
from envwrap.render.mesh_projection import (
    PROJECTION,
    homogeneous,
    load_planes,
    nearness_of,
    project_leaf,
    set_projection,
    store_planes,
    triangle_planes,
    value_at,
)
from envwrap.render.mesh_tree import MAX_PENDING, existing_children, node_boxes, prefetch_leaf
from envwrap.render.projection import SAMPLE_X, SAMPLE_Y
from envwrap.render.shapes import MISS, ROUND
from envwrap.render.simd_math import floats, floor, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Floats, Mask, Vectors
from envwrap.render.vectors import cross, dot, vector, vector_at
from envwrap.render.workspace import BLOCK, HITS, SAMPLES, TILE, VIEWPOINT, WORKSPACE

_ROUNDING = 0.01  # of a pixel; a triangle's rectangle grows by this
_SIDES = 5
# The pixels in a triangle's rectangle. All lanes wait for the largest, so one that is small but not tiny is
# tested alone unless the leaf has several such.
_MOST_TINY, _MOST_SMALL, _LEAST_COMPANY = 2.0, 9.0, 4

_RASTER = Struct(
    "Raster",
    # For the current 16 triangles.
    planes=InlineArray(np.float32, 4 * 3 * LANES, CACHE_LINE),  # from `triangle_planes`
    rectangles=InlineArray(np.float32, 4 * LANES),  # the least and greatest x, and then y, of each
    nearness=InlineArray(np.float32, SAMPLES * LANES),  # at the samples that are being tested
    pixels=InlineArray(np.int32, SAMPLES * LANES),  # those samples' pixels, as 16 * row + column
    first_triangle=np.int32,
    # For the whole mesh.
    projection=PROJECTION,
    hits=Pointer(HITS),
    tiles=np.int32,
    surface=np.int32,
    near=np.float32,
    sides=InlineArray(np.float32, 4 * _SIDES),  # planes in the mesh's frame; the tiles show what is above all
    sample_count=np.int32,
    sample_bits=np.int64,  # 16 bits for each sample that counts
    sample_x=InlineArray(np.float32, SAMPLES),  # from a pixel's top left corner
    sample_y=InlineArray(np.float32, SAMPLES),
    pending=InlineArray(np.int32, MAX_PENDING),
)


@inline
def _greatest(a: Floats, b: Floats, c: Floats) -> Floats:
    return maximum(maximum(a, b), c)


@inline
def _least(a: Floats, b: Floats, c: Floats) -> Floats:
    return minimum(minimum(a, b), c)


@inline
def _span(corners: Vectors, ahead: Mask) -> tuple[Floats, Floats]:
    """Return the least and the greatest x or y of three corners, within the block.

    `ahead` is false where a corner is behind the camera, and then they may cover any.
    """
    low = where(ahead, _least(corners.x, corners.y, corners.z) - _ROUNDING, 0.0)
    high = where(ahead, _greatest(corners.x, corners.y, corners.z) + _ROUNDING, MISS)
    return maximum(low, 0.0), minimum(high, BLOCK)


@inline
def _keep_nearest_hits(raster: Ptr, found: int) -> None:
    """Store hits where they are the nearest so far. `found` has a bit for each sample and triangle."""
    layer, tiles, perspective = raster.hits, raster.tiles, raster.projection.perspective != 0.0
    surface, first_triangle = raster.surface, raster.first_triangle
    while found:
        bit = simd.lowest_bit(found)
        found &= found - 1
        nearness, pixel = raster.nearness[bit], raster.pixels[bit]
        depth, tile = (
            np.float32(1.0) / nearness if perspective else -nearness,
            (pixel >> 4) & 12 | (pixel >> 2) & 3,
        )
        hits, at = layer[tile], bit & 48 | (pixel >> 2) & 12 | pixel & 3
        if (tiles >> tile) & 1 and hits.start[at] <= depth <= hits.depth[at]:
            hits.depth[at], hits.surface[at], hits.triangle[at] = depth, surface, first_triangle + (bit & 15)


@inline
def _rasterize_small(raster: Ptr, small: int, columns: Floats, rows: Floats) -> None:
    """Rasterize those of the current triangles whose bits are set, all at once.

    Each sample is tested in `columns` by `rows` pixels, from the first where it lies in the rectangle.
    """
    planes, across, down = raster.planes, floats(0.0), floats(0.0)
    u, v, w = simd.load_vectors(planes, 0), simd.load_vectors(planes, 1), simd.load_vectors(planes, 2)
    left, top = simd.load(raster.rectangles, 0), simd.load(raster.rectangles, 2 * LANES)
    while small:
        found = 0
        for sample in range(SAMPLES):
            column = across - floor(raster.sample_x[sample] - left)
            row = down - floor(raster.sample_y[sample] - top)
            x, y = column + raster.sample_x[sample], row + raster.sample_y[sample]
            inside = _least(value_at(u, x, y), value_at(v, x, y), value_at(w, x, y)) >= 0.0
            found |= (simd.bits(inside & (maximum(column, row) < BLOCK)) & small) << (sample * LANES)
            simd.store(raster.nearness, sample * LANES, value_at(simd.load_vectors(planes, 3), x, y))
            simd.store(raster.pixels, sample * LANES, ints(row * BLOCK + column))
        _keep_nearest_hits(raster, found & raster.sample_bits)
        wraps = across + 1.0 >= columns
        across, down = where(wraps, 0.0, across + 1.0), where(wraps, down + 1.0, down)
        small &= simd.bits(down < rows)


@inline
def _highest_in_tile(plane: Vectors, x: Floats, y: Floats) -> Floats:
    """Return a bound on a plane's values at the samples of the tiles whose centres are (x, y)."""
    return value_at(plane, x, y) + (abs(plane.x) + abs(plane.y)) * (0.5 * TILE - 0.1)


@inline
def _rasterize_large(raster: Ptr, lane: int) -> None:
    """Rasterize one of the current triangles, tile by tile."""
    rectangles, (u, v, w, nearness) = raster.rectangles, load_planes(raster.planes, lane)
    across, down = floats(simd.lane_indices() & 3), floats(simd.lane_indices() >> 2)
    x, y = across * TILE + 0.5 * TILE, down * TILE + 0.5 * TILE
    touched = _least(_highest_in_tile(u, x, y), _highest_in_tile(v, x, y), _highest_in_tile(w, x, y)) >= 0.0
    touched &= (x + 0.5 * TILE >= rectangles[lane]) & (x - 0.5 * TILE <= rectangles[LANES + lane])
    touched &= (y + 0.5 * TILE >= rectangles[2 * LANES + lane]) & (
        y - 0.5 * TILE <= rectangles[3 * LANES + lane]
    )
    tiles = simd.bits(touched) & raster.tiles
    while tiles:
        tile = simd.lowest_bit(tiles)
        tiles &= tiles - 1
        hits, column, row = raster.hits[tile], across + (tile & 3) * TILE, down + (tile & 12)
        for sample in range(raster.sample_count):
            x, y, at = column + raster.sample_x[sample], row + raster.sample_y[sample], sample * LANES
            depth = nearness_of(raster.projection, value_at(nearness, x, y))
            nearer = _least(value_at(u, x, y), value_at(v, x, y), value_at(w, x, y)) >= 0.0
            nearer &= (depth >= simd.load(hits.start, at)) & (depth <= simd.load(hits.depth, at))
            simd.store_where(nearer, hits.depth, at, depth)
            simd.store_where(nearer, hits.surface, at, ints(raster.surface))
            simd.store_where(nearer, hits.triangle, at, ints(raster.first_triangle + lane))


@noinline
def _rasterize_leaf(raster: Ptr, geom: Ptr, leaf: int) -> None:
    """Rasterize the 16 triangles of a leaf."""
    projection = raster.projection
    corner, edge1, edge2 = project_leaf(projection, geom.mesh, leaf)
    a, u, v = homogeneous(projection, corner, edge1, edge2)
    facing = dot(cross(u, v), a) * projection.front
    visible = simd.bits((abs(facing) if geom.two_sided else facing) > 0.0)
    if not visible:
        return
    b, c = a + u, a + v
    # One division serves the three corners.
    ahead, shrink = (
        _least(a.z, b.z, c.z) > 1e-5,
        vector(b.z * c.z, a.z * c.z, a.z * b.z) * (1.0 / (a.z * b.z * c.z)),
    )
    left, right = _span(vector(a.x, b.x, c.x) * shrink, ahead)
    top, bottom = _span(vector(a.y, b.y, c.y) * shrink, ahead)
    farthest = corner.z + _greatest(edge1.z, edge2.z, floats(0.0))
    visible &= simd.bits((left <= right) & (top <= bottom) & (farthest >= raster.near))
    if not visible:
        return
    store_planes(raster.planes, triangle_planes(projection, corner, edge1, edge2))
    simd.store_vectors(raster.rectangles, 0, vector(left, right, top))
    simd.store(raster.rectangles, 3 * LANES, bottom)
    raster.first_triangle = leaf * LANES
    columns, rows = floor(right - left) + 1.0, floor(bottom - top) + 1.0
    tiny, small = (
        visible & simd.bits(columns * rows <= _MOST_TINY),
        visible & simd.bits(columns * rows <= _MOST_SMALL),
    )
    if simd.bit_count(small & ~tiny) < _LEAST_COMPANY:
        small = tiny
    large = visible & ~small
    _rasterize_small(raster, small, columns, rows)
    while large:
        _rasterize_large(raster, simd.lowest_bit(large))
        large &= large - 1


@inline
def _set_sides(raster: Ptr, tiles: int) -> None:
    """Fill in the planes around the rectangle that holds some tiles, and the near plane."""
    projection, sides = raster.projection, raster.sides
    columns = (tiles | tiles >> 4 | tiles >> 8 | tiles >> 12) & 15
    left, right = TILE * simd.lowest_bit(columns), TILE * (simd.highest_bit(columns) + 1)
    top, bottom = simd.lowest_bit(tiles) & 12, (simd.highest_bit(tiles) & 12) + TILE
    for k in range(4):  # the slopes along the mesh's axes, and then the value at its origin
        image, at = (projection.axes, 3 * k) if k < 3 else (projection.origin, 0)
        x, y, depth = image[at], image[at + 1], image[at + 2]
        w = depth if projection.perspective else np.float32(k == 3)
        sides[k], sides[4 + k], sides[8 + k], sides[12 + k] = (
            x - left * w,
            right * w - x,
            y - top * w,
            bottom * w - y,
        )
        sides[16 + k] = depth - (raster.near if k == 3 else 0.0)


@inline
def _children_in_view(raster: Ptr, mesh: Ptr, node: int) -> int:
    """Return a bit for each of a node's boxes that may show in the tiles."""
    low, high = node_boxes(mesh, node)
    center, half = (low + high) * 0.5, (high - low) * 0.5
    height = half.x
    for at in range(0, 4 * _SIDES, 4):
        slopes = vector_at(raster.sides, at)
        height = minimum(height, dot(slopes, center) + dot(abs(slopes), half) + raster.sides[at + 3])
    return int(simd.bits(height >= 0.0) & existing_children(mesh, node))


@kernel(WORKSPACE, VIEWPOINT, HITS, np.int32, np.int32, title="the rasterizer")
def rasterize(work: Ptr, viewpoint: Ptr, hits: Ptr, index: int, tiles: int) -> None:
    """Record a mesh in the `hits` of some of the block's tiles, where it is the nearest so far."""
    raster, geom, block = on_stack(_RASTER), work.scene.geoms[index], work.block
    left, top = (
        work.left + block.left * float(work.pixel_width),
        work.top - block.top * float(work.pixel_height),
    )
    set_projection(
        raster.projection, viewpoint, geom, (left, top, float(work.pixel_width), -float(work.pixel_height))
    )
    raster.hits, raster.tiles, raster.surface = hits, tiles, 8 * index + ROUND
    raster.near, raster.sample_count = work.scene.camera.near, work.sample_count
    for sample in range(SAMPLES):
        raster.sample_x[sample] = 0.5 + SAMPLE_X[sample] * work.sample_spread
        raster.sample_y[sample] = 0.5 - SAMPLE_Y[sample] * work.sample_spread
    raster.sample_bits = -1 if work.sample_count == SAMPLES else 0xFFFF
    _set_sides(raster, tiles)
    mesh, count = geom.mesh, 1
    raster.pending[0] = 0
    while count:
        count -= 1
        node = raster.pending[count]
        children = _children_in_view(raster, mesh, node)
        while children:
            item = LANES * node + 1 + simd.lowest_bit(children)
            children &= children - 1
            if item >= mesh.first_leaf:
                if children:
                    prefetch_leaf(mesh, LANES * node + 1 + simd.lowest_bit(children) - mesh.first_leaf)
                _rasterize_leaf(raster, geom, item - mesh.first_leaf)
            else:
                raster.pending[count] = item
                count += 1
