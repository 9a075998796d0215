"""The shadows that a mesh casts on some patches.

The patches walk the mesh's tree together, so each box and triangle is projected once for all of them. A point
is in shadow exactly if a triangle lies between it and the light, so there is no shadow map to blur it.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import CACHE_LINE, InlineArray, Struct, on_stack
from envwrap.render import simd
from envwrap.render.mesh_projection import (
    PROJECTION,
    Planes,
    load_planes,
    nearness_of,
    project_leaf,
    project_point,
    set_projection,
    store_planes,
    triangle_planes,
    value_at,
)
from envwrap.render.mesh_tree import MAX_PENDING, existing_children, node_boxes, prefetch_leaf
from envwrap.render.outlines import patch_extent
from envwrap.render.simd_math import floats, ints, maximum, minimum, where
from envwrap.render.simd_types import LANES, Floats, Vectors
from envwrap.render.vectors import vector, vector_at
from envwrap.render.workspace import MAX_PATCHES, VIEWPOINT, WORKSPACE

_FEW_POINTS = 3  # so few that looking for the triangles near them would take longer than testing them

_WALK = Struct(
    "ShadowWalk",
    # For the children of the current node.
    boxes=InlineArray(np.float32, 6 * LANES, CACHE_LINE),  # the least and the greatest x, y and depth
    reached=InlineArray(np.int32, LANES),  # the patches that each may cast a shadow on
    pixels=InlineArray(np.int32, LANES * MAX_PATCHES),  # for each and each patch, those that lie behind it
    planes=InlineArray(np.float32, 4 * 3 * LANES, CACHE_LINE),  # of the current leaf's triangles
    # For the whole mesh.
    projection=PROJECTION,
    near=np.float32,  # the depth from which triangles cast shadows
    nearest=np.float32,  # its nearness
    farthest=InlineArray(np.float32, 2 * LANES),  # the least nearness of each patch's points
    pending=InlineArray(np.int32, MAX_PENDING),  # the nodes that are yet to be visited
    pending_patches=InlineArray(np.int32, MAX_PENDING),  # and the patches that reach each
)


@inline
def _visit_node(walk: Ptr, block: Ptr, mesh: Ptr, node: int, remaining: int) -> int:
    """Fill in `walk.boxes` and `walk.reached`, and return a bit for each child that any patch reaches."""
    low, high = node_boxes(mesh, node)
    center, half, axes = (
        project_point(walk.projection, (low + high) * 0.5),
        (high - low) * 0.5,
        walk.projection.axes,
    )
    reach = (
        abs(vector_at(axes, 0)) * half.x + abs(vector_at(axes, 3)) * half.y + abs(vector_at(axes, 6)) * half.z
    )
    low, high = center - reach, center + reach
    children = simd.bits((half.x >= 0.0) & (high.z > walk.near)) & existing_children(mesh, node)
    if walk.projection.perspective:
        most, least = 1.0 / maximum(low.z, walk.near), 1.0 / high.z
        low = vector(minimum(low.x * most, low.x * least), minimum(low.y * most, low.y * least), low.z)
        high = maximum(high * most, high * least)
    simd.store_vectors(walk.boxes, 0, low)
    simd.store_vectors(walk.boxes, 1, high)
    reached, minus_low = ints(0), -low
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        extent = patch_extent(block, index)
        meet = (high.x >= extent[0]) & (high.y >= extent[LANES]) & (minus_low.z >= extent[4 * LANES])
        meet &= (minus_low.x >= extent[2 * LANES]) & (minus_low.y >= extent[3 * LANES])
        reached |= where(meet, (block.patches[index].testing != 0) << index, 0)
    simd.store(walk.reached, 0, reached)
    return int(children & simd.bits(reached > 0))


@inline
def _find_points_behind(walk: Ptr, patches: Ptr, child: int) -> bool:
    """Fill in `walk.pixels` for one of the node's boxes, and return whether any patch has some."""
    low, high = simd.load_lane(walk.boxes, child), simd.load_lane(walk.boxes, 3 * LANES + child)
    remaining, behind = int(walk.reached[child]), 0
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        point = simd.load_vectors(patches[index].projected, 0)
        inside = (point.x >= low.x) & (point.x <= high.x) & (point.y >= low.y) & (point.y <= high.y)
        pixels = simd.bits(inside & (point.z > low.z)) & patches[index].testing
        walk.pixels[child * MAX_PATCHES + index] = pixels
        behind |= (pixels != 0) << index
    walk.reached[child] = behind
    return behind != 0


@inline
def _covers(planes: Planes, x: Floats, y: Floats, behind: Floats, nearest: Floats) -> int:
    """Return the lanes in which a triangle covers (x, y), at a nearness between `behind` and `nearest`."""
    u, v, w, nearness = planes
    inside = minimum(minimum(value_at(u, x, y), value_at(v, x, y)), value_at(w, x, y)) >= 0.0
    value = value_at(nearness, x, y)
    return int(simd.bits(inside & (value > behind) & (value < nearest)))


@inline
def _highest(plane: Vectors, extent: Ptr) -> Floats:
    """Return a plane's greatest value within a patch's extent."""
    x, y = (
        where(plane.x > 0.0, -extent[2 * LANES], floats(extent[0])),
        where(plane.y > 0.0, -extent[3 * LANES], floats(extent[LANES])),
    )
    return value_at(plane, x, y)


@inline
def _test_by_triangle(walk: Ptr, patch: Ptr, triangles: int, nearest: Floats) -> int:
    """Return the pixels of a patch that some of the stored triangles hide from the light."""
    stored, point, dark = walk.planes, simd.load_vectors(patch.projected, 0), 0
    while triangles:
        lane = simd.lowest_bit(triangles)
        triangles &= triangles - 1
        dark |= _covers(load_planes(stored, lane), point.x, point.y, simd.load(patch.nearness, 0), nearest)
    return dark


@noinline
def _visit_leaf(walk: Ptr, block: Ptr, mesh: Ptr, leaf: int, child: int) -> None:
    """Test the points in `walk.pixels` against a leaf's triangles, from either side.

    It goes through a patch's points, or through the triangles that reach the patch if those are fewer.
    """
    projection, remaining = walk.projection, int(walk.reached[child])
    corner, edge1, edge2 = project_leaf(projection, mesh, leaf)
    u, v, w, nearness = planes = triangle_planes(projection, corner, edge1, edge2)
    while remaining:
        index = simd.lowest_bit(remaining)
        remaining &= remaining - 1
        patch, nearest, dark = block.patches[index], floats(walk.nearest), 0
        pixels = walk.pixels[child * MAX_PATCHES + index] & patch.testing
        if simd.bit_count(pixels) > _FEW_POINTS:
            extent = patch_extent(block, index)
            inside = minimum(minimum(_highest(u, extent), _highest(v, extent)), _highest(w, extent)) >= 0.0
            triangles = simd.bits(inside & (_highest(nearness, extent) > walk.farthest[index]))
            if simd.bit_count(triangles) < simd.bit_count(pixels):
                store_planes(walk.planes, planes)
                dark, pixels = _test_by_triangle(walk, patch, triangles, nearest) & pixels, 0
        while pixels:
            lane = simd.lowest_bit(pixels)
            pixels &= pixels - 1
            x, y = floats(patch.projected[lane]), floats(patch.projected[LANES + lane])
            dark |= (_covers(planes, x, y, floats(patch.nearness[lane]), nearest) != 0) << lane
        patch.testing &= ~dark


@inline
def _set_nearness(walk: Ptr, block: Ptr, patches: int) -> None:
    """Fill in the nearness of the near plane, and of some patches' points and extents."""
    walk.nearest = simd.first_lane(nearness_of(walk.projection, floats(walk.near)))
    for first in (0, LANES):
        simd.store(
            walk.farthest,
            first,
            nearness_of(walk.projection, -simd.load(patch_extent(block, first), 4 * LANES)),
        )
    while patches:
        patch = block.patches[simd.lowest_bit(patches)]
        patches &= patches - 1
        simd.store(patch.nearness, 0, nearness_of(walk.projection, simd.load(patch.projected, 2 * LANES)))


@kernel(WORKSPACE, VIEWPOINT, np.int32, np.int32)
def cast_shadows(work: Ptr, viewpoint: Ptr, index: int, candidates: int) -> None:
    """Take the pixels that a mesh hides from a light out of the `testing` of some patches."""
    walk, geom, patches = on_stack(_WALK), work.scene.geoms[index], work.block.patches
    set_projection(walk.projection, viewpoint, geom, (0.0, 0.0, 1.0, 1.0))
    walk.near, walk.pending[0], walk.pending_patches[0] = work.scene.camera.near, 0, candidates
    _set_nearness(walk, work.block, candidates)
    mesh, count = geom.mesh, 1
    while count:
        count -= 1
        node = walk.pending[count]
        first, children = (
            LANES * node + 1,
            _visit_node(walk, work.block, mesh, node, walk.pending_patches[count]),
        )
        waiting = -1  # a leaf is visited one turn late, while the next one's triangles are being loaded
        while children:
            child = simd.lowest_bit(children)
            children &= children - 1
            if first + child < mesh.first_leaf:
                walk.pending[count], walk.pending_patches[count] = first + child, walk.reached[child]
                count += 1
            elif _find_points_behind(walk, patches, child):
                prefetch_leaf(mesh, first + child - mesh.first_leaf)
                if waiting >= 0:
                    _visit_leaf(walk, work.block, mesh, first + waiting - mesh.first_leaf, waiting)
                waiting = child
        if waiting >= 0:
            _visit_leaf(walk, work.block, mesh, first + waiting - mesh.first_leaf, waiting)
