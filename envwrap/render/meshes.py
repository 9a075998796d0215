"""Triangle meshes, each in a tree whose nodes hold 16 boxes and whose leaves hold 16 triangles.

A ray is tested against a whole node or leaf at once, one box or triangle a SIMD lane. The tree needs no
links: the children of item i are 16 i + 1 to 16 i + 16.
"""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr, kernel
from envwrap.jit.structs import Array, Pointer, Struct, aligned_zeros
from envwrap.render.simd import Vectors, keep, least, load_vectors, maximum, minimum, store_vectors, vector
from envwrap.render.simd_types import WIDTH

_EMPTY = 1e30
_MARGIN = 1e-6  # of a box, so that rounding never hides a triangle that lies in its side

MESH = Struct(
    "Mesh",
    vertices=Pointer(np.float32),
    normals=Pointer(np.float32),
    uvs=Pointer(np.float32),
    # Indices into those, three for each triangle, in the order of the leaves.
    vertex_corners=Pointer(np.int32),
    normal_corners=Pointer(np.int32),
    uv_corners=Pointer(np.int32),
    boxes=Pointer(np.float32),  # for each node, two vectors: the least and the greatest corners
    triangles=Pointer(np.float32),  # for each leaf, three vectors: a corner, and the edges from it
    first_leaf=np.int32,
    leaf_count=np.int32,
    smooth=np.int32,  # whether it has normals
    mapped=np.int32,  # whether it has uvs
    revision=np.int32,  # counts its changes of shape
    center=Array(np.float32, 3),
    size=Array(np.float32, 3),
)


class Mesh:
    """Faces are seen from the side where their corners run anticlockwise. Without normals they are flat.

    `normals` and `uvs` are each a pair of an array of values and the faces' indices into it.
    """

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        normals: tuple[ArrayLike, ArrayLike] | None = None,
        uvs: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> None:
        order = _leaf_order(np.asarray(vertices, np.float32)[np.asarray(faces)])
        self._arrays: dict[str, NDArray[Any]] = {}
        parts = {"vertices": (vertices, faces), "normals": normals, "uvs": uvs}
        for (name, part), corner in zip(parts.items(), ("vertex", "normal", "uv"), strict=True):
            if part:
                self._arrays[name] = np.array(part[0], np.float32, order="C")
                self._arrays[f"{corner}_corners"] = np.asarray(part[1], np.int32)[order]
        self._grow_tree()

    def _grow_tree(self) -> None:
        leaves, first_leaf = len(self._arrays["vertex_corners"]) // WIDTH, 1
        while 15 * first_leaf + 1 < leaves:
            first_leaf = WIDTH * first_leaf + 1
        nodes = (first_leaf + leaves - 2) // WIDTH + 1
        self._arrays["triangles"] = aligned_zeros(leaves * 9 * WIDTH, np.float32)
        self._arrays["boxes"] = boxes = aligned_zeros(nodes * 6 * WIDTH, np.float32)
        boxes.reshape(nodes, 2, -1)[:] = [[_EMPTY], [-_EMPTY]]
        has = {"smooth": "normals" in self._arrays, "mapped": "uvs" in self._arrays}
        self.header = MESH.new(first_leaf=first_leaf, leaf_count=leaves, **has, **self._arrays)
        fit.call(self.header.ctypes.data)

    def copy(self) -> "Mesh":
        """One whose vertices and normals may be changed, with a call to `fit` afterwards."""
        twin = copy.copy(self)
        twin._arrays = {
            name: array.copy() if name in ("vertices", "normals") else array
            for name, array in self._arrays.items()
        }
        twin._grow_tree()
        return twin


def _leaf_order(corners: NDArray[np.float32]) -> NDArray[np.intp]:
    """Orders triangles so that each aligned run of 2^k lie together. Some repeat, to fill the last leaf."""
    count = -(-len(corners) // WIDTH) * WIDTH
    order = np.arange(count) * len(corners) // count
    extents = np.concatenate([corners.min(axis=1), -corners.max(axis=1)], axis=1).T.copy()
    run = 1 << (count - 1).bit_length()
    while run > WIDTH:
        whole = count - count % run
        for groups in (order[:whole].reshape(-1, run), order[None, whole:]):
            if groups.size and groups.shape[1] > run // 2:
                groups[:] = _split(groups, extents, run // 2)
        run //= 2
    return order


def _split(groups: NDArray[np.intp], extents: NDArray[np.float32], cut: int) -> NDArray[np.intp]:
    """Part each row at `cut`, along the axis that leaves the two boxes least area for rays to meet."""
    options, areas = [], []
    for axis in range(3):
        middles = (extents[axis] - extents[axis + 3])[groups]
        options.append(np.take_along_axis(groups, np.argpartition(middles, cut), axis=1))
        bounds = np.minimum.reduceat(extents[:, options[-1]], [0, cut], axis=2)
        x, y, z = bounds[:3] + bounds[3:]
        areas.append((x * y + y * z + z * x).sum(axis=1))
    return np.array(options)[np.argmin(areas, axis=0), np.arange(len(groups))]  # type: ignore[no-any-return]


@inline
def _least_of_lanes(values: Vectors) -> Vectors:
    return vector(least(values.x), least(values.y), least(values.z))


@inline
def _enclose(mesh: Ptr, item: int, low: Vectors, high: Vectors) -> None:
    """Give an item the box around 16 others."""
    low, high = _least_of_lanes(low), -_least_of_lanes(-high)
    if item:
        at = (item - 1) // WIDTH * 6 * WIDTH + (item - 1) % WIDTH
        keep(mesh.boxes, at, WIDTH, low)
        keep(mesh.boxes, at + 3 * WIDTH, WIDTH, high)
    else:
        keep(mesh.center, 0, 1, (high + low) * 0.5)
        keep(mesh.size, 0, 1, (high - low) * 0.5)


@kernel(MESH)
def fit(mesh: Ptr) -> None:
    """Fill the leaves from the vertices, and the boxes from the leaves."""
    triangles, vertices, corners = mesh.triangles, mesh.vertices, mesh.vertex_corners
    for leaf in range(mesh.leaf_count):
        for lane in range(WIDTH):
            for corner in range(3):
                vertex = corners[3 * (leaf * WIDTH + lane) + corner]
                for k in range(3):
                    triangles[(9 * leaf + 3 * corner + k) * WIDTH + lane] = vertices[3 * vertex + k]
        a = load_vectors(triangles, 3 * leaf)
        b, c = load_vectors(triangles, 3 * leaf + 1), load_vectors(triangles, 3 * leaf + 2)
        store_vectors(triangles, 3 * leaf + 1, b - a)
        store_vectors(triangles, 3 * leaf + 2, c - a)
        low, high = minimum(minimum(a, b), c), maximum(maximum(a, b), c)
        margin = (abs(low) + abs(high) + 1.0) * _MARGIN
        _enclose(mesh, mesh.first_leaf + leaf, low - margin, high + margin)
    for node in range((mesh.first_leaf + mesh.leaf_count - 2) // WIDTH, -1, -1):
        _enclose(mesh, node, load_vectors(mesh.boxes, 2 * node), load_vectors(mesh.boxes, 2 * node + 1))
    mesh.revision += 1
