"""Triangle meshes, each in a tree whose nodes hold 16 boxes and whose leaves hold 16 triangles.

A ray is tested against a whole node or leaf at once, with one box or triangle in each SIMD lane. The tree
needs no links. Its items, which are nodes and leaves, are numbered from the root, and the children of item i
are 16 i + 1 to 16 i + 16.
"""

import copy
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, aligned_zeros
from envwrap.render import simd
from envwrap.render.simd_math import maximum, minimum
from envwrap.render.simd_types import LANES, Vectors

_Pair: TypeAlias = tuple[ArrayLike, ArrayLike]

_EMPTY = 1e30  # a box from this to its negative holds nothing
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
    first_leaf=np.int32,  # items before this one are nodes
    leaf_count=np.int32,
    smooth=np.int32,  # whether it has normals
    mapped=np.int32,  # whether it has uvs
    revision=np.int32,  # counts its changes of shape
    center=InlineArray(np.float32, 3),  # of the box around the whole mesh
    size=InlineArray(np.float32, 3),  # half of that box's sides
)


class Mesh:
    """Triangles, ready to be rendered. `header` is the `MESH` struct that compiled code reads.

    A face is seen from the side where its corners run anticlockwise. `normals` and `uvs` are each a pair: an
    array of values, and the faces' indices into it. Without normals, faces are shaded flat.

    Raises:
        ValueError: If an index is out of range.
    """

    def __init__(
        self, vertices: ArrayLike, faces: ArrayLike, normals: _Pair | None = None, uvs: _Pair | None = None
    ) -> None:
        if not np.size(faces):  # the tree needs a leaf
            vertices, faces, normals, uvs = np.zeros((1, 3)), np.zeros((1, 3), int), None, None
        with np.errstate(all="ignore"):  # the vertices may be NaN
            order = _leaf_order(rows_at(np.asarray(vertices, np.float32), faces))
        self._arrays: dict[str, NDArray[Any]] = {}
        parts = {"vertices": (vertices, faces), "normals": normals, "uvs": uvs}
        for (name, part), singular in zip(parts.items(), ("vertex", "normal", "uv"), strict=True):
            if part:
                self._arrays[name] = np.array(part[0], np.float32, order="C")
                _check_indices(part[1], len(self._arrays[name]))
                self._arrays[f"{singular}_corners"] = np.asarray(part[1], np.int32)[order]
        self._build_tree()

    @classmethod
    def loose_triangles(cls, count: int) -> "Mesh":
        """Return a mesh of zeros, for compiled code to fill in, with a call to `refit_tree` afterwards.

        Triangle i has the vertices, normals and uvs from 3 i on, and lies in leaf i // 16.
        """
        mesh, corners = cls.__new__(cls), 3 * LANES * math.ceil(count / LANES)
        widths = {"vertices": 3, "normals": 3, "uvs": 2}
        mesh._arrays = {name: np.zeros((corners, width), np.float32) for name, width in widths.items()}
        indices = np.arange(corners, dtype=np.int32).reshape(-1, 3)
        mesh._arrays |= dict.fromkeys(("vertex_corners", "normal_corners", "uv_corners"), indices)
        mesh._build_tree()
        return mesh

    @property
    def vertex_count(self) -> int:
        return len(self._arrays["vertices"])

    def _build_tree(self) -> None:
        """Allocate the tree and the header, and fit the tree to the vertices."""
        leaves, first_leaf = len(self._arrays["vertex_corners"]) // LANES, 1
        while 15 * first_leaf + 1 < leaves:
            first_leaf = LANES * first_leaf + 1
        nodes = (first_leaf + leaves - 2) // LANES + 1
        self._arrays["triangles"] = aligned_zeros(leaves * 9 * LANES, np.float32)
        self._arrays["boxes"] = boxes = aligned_zeros(nodes * 6 * LANES, np.float32)
        boxes.reshape(nodes, 2, -1)[:] = [[_EMPTY], [-_EMPTY]]
        has = {"smooth": "normals" in self._arrays, "mapped": "uvs" in self._arrays}
        self.header = MESH.new(first_leaf=first_leaf, leaf_count=leaves, **has, **self._arrays)
        refit_tree.call(self.header.ctypes.data)

    def copy(self) -> "Mesh":
        """Return a copy whose vertices and normals may be changed, with a call to `refit_tree` afterwards."""
        twin = copy.copy(self)
        changeable = self._arrays.keys() & {"vertices", "normals"}
        twin._arrays = self._arrays | {name: self._arrays[name].copy() for name in changeable}
        twin._build_tree()
        return twin


def _check_indices(indices: ArrayLike, count: int) -> None:
    if np.size(indices) and not 0 <= np.min(indices) <= np.max(indices) < count:
        raise ValueError("A face of a mesh refers to a vertex, normal or texture coordinate that it lacks.")


def rows_at(values: NDArray[Any], indices: ArrayLike) -> NDArray[Any]:
    """Return `values[indices]` for a mesh's faces, and raise ValueError for an index that is out of range."""
    _check_indices(indices, len(values))
    return np.asarray(values[np.asarray(indices)])


def _leaf_order(corners: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return an order of triangles in which each aligned run of 2^k lie near each other.

    `corners` has the shape (triangles, 3, 3). Some triangles repeat, to fill the last leaf.
    """
    count = math.ceil(len(corners) / LANES) * LANES
    order = np.arange(count) * len(corners) // count
    extents = np.concatenate([corners.min(axis=1), -corners.max(axis=1)], axis=1).T.copy()
    run = 1 << (count - 1).bit_length()
    while run > LANES:
        whole = count - count % run
        for groups in (order[:whole].reshape(-1, run), order[None, whole:]):
            if groups.size and groups.shape[1] > run // 2:
                groups[:] = _split(groups, extents, run // 2)
        run //= 2
    return order


def _split(groups: NDArray[np.intp], extents: NDArray[np.float32], cut: int) -> NDArray[np.intp]:
    """Reorder each row of triangles so that it parts in two at `cut`.

    The cut is across the axis that leaves the two parts' boxes the least area for rays to hit.
    """
    options, areas = [], []
    for axis in range(3):
        middles = (extents[axis] - extents[axis + 3])[groups]
        options.append(np.take_along_axis(groups, np.argpartition(middles, cut), axis=1))
        bounds = np.minimum.reduceat(extents[:, options[-1]], [0, cut], axis=2)
        x, y, z = bounds[:3] + bounds[3:]
        areas.append((x * y + y * z + z * x).sum(axis=1))
    return np.asarray(np.array(options)[np.argmin(areas, axis=0), np.arange(len(groups))])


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


@kernel(MESH)
def refit_tree(mesh: Ptr) -> None:
    """Refit a mesh's tree to its vertices: the leaves from the vertices, and the boxes from the leaves."""
    triangles, vertices, corners = mesh.triangles, mesh.vertices, mesh.vertex_corners
    for leaf in range(mesh.leaf_count):
        for lane in range(LANES):
            for corner in range(3):
                vertex = corners[3 * (leaf * LANES + lane) + corner]
                for k in range(3):
                    triangles[(9 * leaf + 3 * corner + k) * LANES + lane] = vertices[3 * vertex + k]
        a, b, c = leaf_triangles(triangles, leaf)  # for the moment, the three corners
        simd.store_vectors(triangles, 3 * leaf + 1, b - a)
        simd.store_vectors(triangles, 3 * leaf + 2, c - a)
        low, high = minimum(minimum(a, b), c), maximum(maximum(a, b), c)
        margin = (abs(low) + abs(high) + 1.0) * _MARGIN
        _set_box(mesh, mesh.first_leaf + leaf, low - margin, high + margin)
    for node in range((mesh.first_leaf + mesh.leaf_count - 2) // LANES, -1, -1):
        low, high = node_boxes(mesh, node)
        _set_box(mesh, node, low, high)
    mesh.revision += 1
