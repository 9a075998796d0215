"""Rasterizing: finding what every sample sees of the opaque meshes, in one pass over their triangles.

It gives what rays would. It is quicker when dense meshes move, since then few tiles can be kept and each
sample would walk the same trees again. Here a SIMD lane holds a triangle, in the camera's frame: x to the
right, y down and z ahead.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import as_words
from envwrap.render import simd
from envwrap.render.mesh_rays import OVERLAP
from envwrap.render.meshes import leaf_triangles, node_boxes
from envwrap.render.preparation import GEOM_WORDS, OPAQUE, SCENE_WORDS, copy_words
from envwrap.render.projection import SAMPLE_X, SAMPLE_Y
from envwrap.render.shapes import MESH, MISS, local_point, to_local
from envwrap.render.simd_math import floats, floor, ints, maximum, minimum, sqrt, where
from envwrap.render.simd_types import LANES, Floats, Mask, Vectors
from envwrap.render.vectors import cross, dot, vector, vector_at
from envwrap.render.workspace import CAMERA_VIEW, SAMPLES, TILE

_SAMPLE_REACH = 0.38  # of a pixel, from its centre to its samples, and a little for rounding


@inline
def _to_camera(axes: tuple[Vectors, Vectors, Vectors], direction: Vectors) -> Vectors:
    """Turn a direction from the geom's frame into the camera's, whose `axes` are in the geom's frame."""
    return vector(dot(axes[0], direction), dot(axes[1], direction), dot(axes[2], direction))


@inline
def _margins(work: Ptr, point: Vectors) -> tuple[Floats, Floats, Floats, Floats]:
    """Return how far inside the image's left, right, top and bottom a point is, at its own depth."""
    left, top = point.x - point.z * work.left, point.y + point.z * work.top
    width, height = work.pixel_width * work.width, work.pixel_height * work.height
    return left, point.z * floats(width) - left, top, point.z * floats(height) - top


@inline
def _greatest(a: Floats, b: Floats, c: Floats) -> Floats:
    return maximum(maximum(a, b), c)


@inline
def _pixel_span(a: Floats, b: Floats, c: Floats, ahead: Mask, count: int) -> tuple[Floats, Floats]:
    """Return the first and last of `count` columns or rows that three corners may cover.

    `ahead` is false where a corner is behind the camera, and then any may be covered.
    """
    first = where(ahead, -floor(_greatest(-a, -b, -c) + (0.5 + _SAMPLE_REACH)), 0.0)
    last = where(ahead, floor(_greatest(a, b, c) - (0.5 - _SAMPLE_REACH)), MISS)
    return maximum(first, 0.0), minimum(last, floats(count - 1))


@inline
def _next_own_row(work: Ptr, row: Floats) -> Floats:
    """Return the first row of pixels, from `row` on, that is in this view's part of the image."""
    if work.row_step == 1:
        return row
    period, first = floats(TILE * work.row_step), floats(TILE * work.first_row)
    start = first + floor((row - first + 0.5) / period) * period
    return where(row < start + floats(TILE), row, start + period)


@inline
def _keep_nearest_hits(work: Ptr, hit: int, first_sample: int, geom: int, leaf: int) -> None:
    """Store hits in their tiles, where they are the nearest so far.

    `hit` has 16 bits, one for each triangle, for each sample from `first_sample` on.
    """
    raster = work.raster
    while hit:
        bit = simd.lowest_bit(hit) + first_sample * LANES
        hit &= hit - 1
        lane = bit % LANES
        depth, pixel = raster.heights[lane] / raster.facings[bit], raster.pixels[lane]
        tile = raster.tiles[pixel // LANES]
        if not raster.used[pixel // LANES]:
            raster.used[pixel // LANES] = 1
            for sample in range(SAMPLES + 1):
                simd.store(tile.depth, sample * LANES, floats(MISS))
                simd.store(tile.geom, sample * LANES, ints(-1))
        at = bit - lane + pixel % LANES
        if work.scene.camera.near <= depth <= tile.depth[at]:
            tile.depth[at], tile.geom[at], tile.triangle[at] = depth, geom, leaf * LANES + lane


@inline
def _inside_triangles(raster: Ptr, weights: Vectors, sample: int) -> int:
    """Return a bit for each triangle that its ray hits, given the ray's weights for the corners.

    The weights are not normalised. Their sum is stored in `raster.facings`.
    """
    simd.store(raster.facings, sample * LANES, weights.x + weights.y + weights.z)
    return int(simd.bits(minimum(minimum(weights.x, weights.y), weights.z) >= 0.0))


@inline
def _rasterize_leaf(work: Ptr, a: Vectors, edge1: Vectors, edge2: Vectors, geom: int, leaf: int) -> None:
    """Rasterize 16 triangles, each given as the corner `a` and the two edges from it."""
    normal = cross(edge2, edge1)
    height = dot(normal, a)
    if not simd.any_lane(height > 0.0):  # all face away
        return
    b, c, raster, near = a + edge1, a + edge2, work.raster, work.scene.camera.near
    at_a, at_b, at_c = _margins(work, a), _margins(work, b), _margins(work, c)
    across = minimum(_greatest(at_a[0], at_b[0], at_c[0]), _greatest(at_a[1], at_b[1], at_c[1]))
    down = minimum(_greatest(at_a[2], at_b[2], at_c[2]), _greatest(at_a[3], at_b[3], at_c[3]))
    active = (height > 0.0) & (minimum(across, down) >= 0.0) & (_greatest(a.z, b.z, c.z) >= near)
    ahead, shrink = minimum(minimum(a.z, b.z), c.z) > 1e-5, 1.0 / vector(a.z, b.z, c.z)
    x = vector(at_a[0], at_b[0], at_c[0]) * shrink * (1.0 / work.pixel_width)
    y = vector(at_a[2], at_b[2], at_c[2]) * shrink * (1.0 / work.pixel_height)
    left, right = _pixel_span(x.x, x.y, x.z, ahead, work.width)
    row, bottom = _pixel_span(y.x, y.y, y.z, ahead, work.height)
    row = _next_own_row(work, row)
    active &= (left <= right) & (row <= bottom)

    # The weight of each corner is linear in a ray's direction, and a ray hits if none is negative.
    u, v = cross(a, edge2), cross(edge1, a)
    u, v, w = u + normal * OVERLAP, v + normal * OVERLAP, normal * (1.0 + OVERLAP) - u - v
    per_x, per_y, origin = vector(u.x, v.x, w.x), vector(u.y, v.y, w.y), vector(u.z, v.z, w.z)
    simd.store(raster.heights, 0, height * (1.0 + 3.0 * OVERLAP))
    for sample in range(SAMPLES):
        shift = per_x * (SAMPLE_X[sample] * work.pixel_width) - per_y * (SAMPLE_Y[sample] * work.pixel_height)
        simd.store_vectors(raster.shifts, sample, shift * (0.0 if work.scene.single_sample else 1.0))
    column = left
    while simd.any_lane(active):  # each lane goes through its own triangle's pixels
        weights = origin + per_x * ((column + 0.5) * work.pixel_width + work.left)
        weights += per_y * ((row + 0.5) * work.pixel_height - work.top)
        hit, centers = 0, _inside_triangles(raster, weights, SAMPLES) & simd.bits(active)
        for sample in range(SAMPLES):
            inside = _inside_triangles(raster, weights + simd.load_vectors(raster.shifts, sample), sample)
            hit |= (inside & simd.bits(active)) << (sample * LANES)
        if hit | centers:
            i, j = ints(column), ints(row)
            tile = (j >> 2) * ints(work.columns) + (i >> 2)
            simd.store(raster.pixels, 0, tile * LANES + (j & 3) * TILE + (i & 3))
            _keep_nearest_hits(work, hit, 0, geom, leaf)
            _keep_nearest_hits(work, centers, SAMPLES, geom, leaf)
        wraps = column >= right
        column, row = where(wraps, left, column + 1.0), _next_own_row(work, where(wraps, row + 1.0, row))
        active &= row <= bottom


@noinline
def _rasterize_mesh(work: Ptr, index: int) -> None:
    """Rasterize each leaf of a geom's mesh whose box may be in view."""
    geom, camera = work.scene.geoms[index], work.viewpoints[CAMERA_VIEW]
    right, down = to_local(geom, vector_at(camera.right, 0)), to_local(geom, -vector_at(camera.up, 0))
    axes = right, down, to_local(geom, vector_at(camera.forward, 0))
    mesh, eye = geom.mesh, local_point(geom, vector_at(camera.position, 0))
    width, height = work.pixel_width * work.width, work.pixel_height * work.height
    widest = max(abs(work.left) + width, abs(work.top) + height)
    for start in range(0, mesh.leaf_count, LANES):
        low, high = node_boxes(mesh, (mesh.first_leaf + start - 1) // LANES)
        margins = _margins(work, _to_camera(axes, (low + high) * 0.5 - eye))
        reach = sqrt(dot(high - low, high - low)) * (0.5 * np.sqrt(1.0 + widest * widest))
        in_view = minimum(minimum(margins[0], margins[1]), minimum(margins[2], margins[3])) >= -reach
        leaves = simd.bits(in_view & (simd.lane_indices() + start < mesh.leaf_count))
        while leaves:
            leaf = start + simd.lowest_bit(leaves)
            leaves &= leaves - 1
            corner, edge1, edge2 = leaf_triangles(mesh.triangles, leaf)
            corner = _to_camera(axes, corner - eye)
            _rasterize_leaf(work, corner, _to_camera(axes, edge1), _to_camera(axes, edge2), index, leaf)


@inline
def is_rasterized(work: Ptr, index: int) -> bool:
    """Return whether the raster holds a geom, so that the camera's rays need not look for it."""
    if not work.raster.enabled or work.scene.camera.orthographic:
        return False
    geom = work.scene.geoms[index]
    plain = geom.shape == MESH and not geom.scaled and not geom.two_sided and geom.segment >= 0
    return bool(plain and work.transparency[index] == OPAQUE)


@inline
def update_raster(work: Ptr) -> None:
    """Rasterize the opaque meshes again if the scene has changed. Colour and depth share it."""
    raster, scene = work.raster, work.scene
    if not raster.enabled:
        return
    changed = copy_words(as_words(scene), as_words(raster.scene), SCENE_WORDS)
    changed |= copy_words(as_words(scene.geoms), as_words(raster.geoms), GEOM_WORDS * scene.geom_count)
    if changed:
        for tile in range(work.rows * work.columns):
            raster.used[tile] = 0
        for index in range(scene.geom_count):
            if is_rasterized(work, index):
                _rasterize_mesh(work, index)
