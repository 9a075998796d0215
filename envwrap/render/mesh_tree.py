"""A mesh as compiled code sees it: a tree whose nodes hold 16 boxes and whose leaves hold 16 triangles.

A whole node or leaf is tested at once, with one box or triangle in each SIMD lane. The tree needs no links.
Its items, which are nodes and leaves, are numbered from the root, and the children of item i are 16 i + 1 to
16 i + 16. All leaves lie at the same depth.
"""

import numpy as np

from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct
from envwrap.render import simd
from envwrap.render.simd_math import floats, maximum, minimum, sqrt, where
from envwrap.render.simd_types import LANES, Ints, Vectors
from envwrap.render.vectors import dot, vector, vector_at

MAX_PENDING = 8 * LANES  # nodes that a walk through a tree has yet to visit: 16 at each level
_MARGIN = 1e-6  # each box grows by this share, so that rounding never hides a triangle that lies in its side

MESH = Struct(
    "Mesh",
    vertices=Pointer(np.float32),  # x, y and z for each
    normals=Pointer(np.float32),  # likewise
    uvs=Pointer(np.float32),  # two texture coordinates for each
    # Indices into those, three for each triangle, in the order of the leaves.
    vertex_corners=Pointer(np.int32),
    normal_corners=Pointer(np.int32),
    uv_corners=Pointer(np.int32),
    boxes=Pointer(np.float32),  # for each node, two `Vectors`: the least and the greatest corners
    triangles=Pointer(np.float32),  # for each leaf, three `Vectors`: a corner, and the two edges from it
    # The addresses of kernels. They are compiled with the first mesh, so a scene of primitives need not wait.
    rasterize=np.uintp,
    cast_shadows=np.uintp,
    first_leaf=np.int32,  # items before this one are nodes
    leaf_count=np.int32,
    loose=np.int32,  # whether each corner has a vertex and a normal of its own, so that those need no indices
    smooth=np.int32,  # whether it has normals
    mapped=np.int32,  # whether it has uvs
    revision=np.int32,  # counts its changes of shape
    center=InlineArray(np.float32, 3),  # of the box around the whole mesh
    size=InlineArray(np.float32, 3),  # half of that box's sides
    # The radius and the half-length of a capsule around the mesh, from `center` along the `longest_axis`.
    capsule=InlineArray(np.float32, 2),
)


@inline
def _rows(values: Ptr, indices: Ints) -> Vectors:
    x, y, z = simd.gather_triples(values, indices * 3)
    return vector(x, y, z)


@noinline
def corner_values(mesh: Ptr, values: Ptr, corners: Ptr, triangles: Ints) -> tuple[Vectors, Vectors, Vectors]:
    """Return a mesh's vertices or normals at the three corners of each lane's triangle."""
    a, b, c = triangles * 3, triangles * 3 + 1, triangles * 3 + 2
    if not mesh.loose:
        a, b, c = simd.gather_triples(corners, a)
    return _rows(values, a), _rows(values, b), _rows(values, c)


@inline
def existing_children(mesh: Ptr, node: int) -> int:
    """Return a bit for each of a node's children that has a place in the mesh's arrays."""
    child, end = simd.lane_indices() + (LANES * node + 1), mesh.first_leaf + mesh.leaf_count
    return int(simd.bits(child < (end if LANES * node + 1 >= mesh.first_leaf else (end - 2) // LANES + 1)))


@inline
def leaf_triangles(triangles: Ptr, leaf: int) -> tuple[Vectors, Vectors, Vectors]:
    """Return a corner of each of a leaf's 16 triangles, and the two edges from it."""
    corner = simd.load_vectors(triangles, 3 * leaf)
    return corner, simd.load_vectors(triangles, 3 * leaf + 1), simd.load_vectors(triangles, 3 * leaf + 2)


@inline
def node_boxes(mesh: Ptr, node: int) -> tuple[Vectors, Vectors]:
    """Return the least and the greatest corners of a node's 16 boxes."""
    return simd.load_vectors(mesh.boxes, 2 * node), simd.load_vectors(mesh.boxes, 2 * node + 1)


@inline
def _set_box(mesh: Ptr, item: int, low: Vectors, high: Vectors) -> None:
    """Give an item the box around 16 others. The root's box is the mesh's `center` and `size`."""
    low, high = simd.min_of_lanes(low), -simd.min_of_lanes(-high)
    if item:
        at = (item - 1) // LANES * 6 * LANES + (item - 1) % LANES
        simd.store_first_lane(mesh.boxes, low, at, LANES)
        simd.store_first_lane(mesh.boxes, high, at + 3 * LANES, LANES)
    else:
        simd.store_first_lane(mesh.center, (high + low) * 0.5, 0, 1)
        simd.store_first_lane(mesh.size, (high - low) * 0.5, 0, 1)


@inline
def longest_axis(x: float, y: float, z: float) -> int:
    """Return which of three sizes is the greatest."""
    return 2 if z >= max(x, y) else 0 if x > y else 1


@inline
def _fit_capsule(mesh: Ptr) -> None:
    """Fill in the mesh's `capsule`, from its leaves' boxes."""
    index = longest_axis(mesh.size[0], mesh.size[1], mesh.size[2])
    along, square, length = vector(index == 0, index == 1, index == 2), floats(0.0), floats(0.0)
    for has_radius in (False, True):
        for node in range(
            (mesh.first_leaf - 1) // LANES, (mesh.first_leaf + mesh.leaf_count - 2) // LANES + 1
        ):
            low, high = node_boxes(mesh, node)
            reach = maximum(high - vector_at(mesh.center, 0), vector_at(mesh.center, 0) - low)
            reach = where(low.x <= high.x, reach, 0.0)
            across = dot(reach * reach, 1.0 - along)
            if has_radius:
                length = maximum(dot(reach, along) - sqrt(maximum(square - across, 0.0)), length)
            else:
                square = maximum(across, square)
        square = -simd.min_of_lanes(-square)
    mesh.capsule[0], mesh.capsule[1] = (
        simd.first_lane(sqrt(square)),
        -simd.first_lane(simd.min_of_lanes(-length)),
    )


@inline
def prefetch_leaf(mesh: Ptr, leaf: int) -> None:
    """Start loading a leaf's triangles. A large mesh does not fit in the processor's nearer caches."""
    for k in range(9):
        simd.prefetch(mesh.triangles, (9 * leaf + k) * LANES)


@kernel(MESH)
def refit_tree(mesh: Ptr) -> None:
    """Refit a mesh's tree to its vertices: the leaves from the vertices, and the boxes from the leaves."""
    for leaf in range(mesh.leaf_count):
        a, b, c = corner_values(mesh, mesh.vertices, mesh.vertex_corners, simd.lane_indices() + leaf * LANES)
        simd.store_vectors(mesh.triangles, 3 * leaf, a)
        simd.store_vectors(mesh.triangles, 3 * leaf + 1, b - a)
        simd.store_vectors(mesh.triangles, 3 * leaf + 2, c - a)
        low, high = minimum(minimum(a, b), c), maximum(maximum(a, b), c)
        margin = (abs(low) + abs(high) + 1.0) * _MARGIN
        _set_box(mesh, mesh.first_leaf + leaf, low - margin, high + margin)
    for node in range((mesh.first_leaf + mesh.leaf_count - 2) // LANES, -1, -1):
        low, high = node_boxes(mesh, node)
        _set_box(mesh, node, low, high)
    _fit_capsule(mesh)
    mesh.revision += 1
