"""Triangle meshes: sorting their triangles into the tree that `mesh_tree.py` describes."""

import copy
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.jit.structs import aligned_zeros
from envwrap.render.mesh_shadows import cast_shadows
from envwrap.render.mesh_tree import MESH, refit_tree
from envwrap.render.raster import rasterize
from envwrap.render.simd_types import LANES

_Pair: TypeAlias = tuple[ArrayLike, ArrayLike]

_PARTS = {"vertices": "vertex", "normals": "normal", "uvs": "uv"}
_EMPTY = 1e30  # a box from this to its negative holds nothing


class Mesh:
    """Triangles, ready to be rendered. `header` is the `MESH` struct that compiled code reads.

    A face is seen from the side where its corners run anticlockwise. `normals` and `uvs` are each a pair: an
    array of values, and the faces' indices into it. Without normals, faces are shaded flat. A mesh that
    `deforms` keeps its vertices and normals as they are given, so that they can be changed in a `copy`. Any
    other gets them once for each corner, in the order of the leaves, which is quicker to read.

    Raises:
        ValueError: If an index is out of range.
    """

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        normals: _Pair | None = None,
        uvs: _Pair | None = None,
        deforms: bool = False,
    ) -> None:
        if not np.size(faces):  # the tree needs a leaf
            vertices, faces, normals, uvs = np.zeros((1, 3)), np.zeros((1, 3), int), None, None
        with np.errstate(all="ignore"):  # the vertices may be NaN
            order = _leaf_order(rows_at(np.asarray(vertices, np.float32), faces))
        self._arrays: dict[str, NDArray[Any]] = {}
        for (name, singular), part in zip(_PARTS.items(), ((vertices, faces), normals, uvs), strict=True):
            if part:
                values, corners = np.asarray(part[0], np.float32), np.asarray(part[1], np.int32)[order]
                _check_indices(part[1], len(values))
                if deforms or name == "uvs":
                    self._arrays[name], self._arrays[f"{singular}_corners"] = (
                        _padded(values),
                        _padded(corners),
                    )
                else:
                    self._arrays[name] = _padded(values[corners.ravel()])
        self._build_tree()

    @classmethod
    def loose_triangles(cls, count: int) -> "Mesh":
        """Return a mesh of zeros, for compiled code to fill in, with a call to `refit_tree` afterwards.

        Triangle i has the vertices, normals and uvs from 3 i on, and lies in leaf i // 16.
        """
        mesh, corners = cls.__new__(cls), 3 * LANES * math.ceil(count / LANES)
        widths = {"vertices": 3, "normals": 3, "uvs": 2}
        mesh._arrays = {
            name: _padded(np.zeros((corners, width), np.float32)) for name, width in widths.items()
        }
        indices = _padded(np.arange(corners, dtype=np.int32).reshape(-1, 3))
        mesh._arrays["uv_corners"] = indices
        mesh._build_tree()
        return mesh

    @property
    def vertex_count(self) -> int:
        return len(self._arrays["vertices"])

    def corners(self) -> tuple[NDArray[np.float32] | None, ...]:
        """Return the vertices, normals and uvs, or None, at each triangle's corners: (triangles, 3, ...)."""

        def at_corners(name: str, singular: str) -> NDArray[np.float32] | None:
            values, indices = self._arrays.get(name), self._arrays.get(f"{singular}_corners")
            if values is None:
                return None
            return values.reshape(-1, 3, 3) if indices is None else np.asarray(values[indices])

        return tuple(at_corners(*names) for names in _PARTS.items())

    def _build_tree(self) -> None:
        """Allocate the tree and the header, and fit the tree to the vertices."""
        loose = "vertex_corners" not in self._arrays
        leaves = (self.vertex_count // 3 if loose else len(self._arrays["vertex_corners"])) // LANES
        first_leaf = 1
        while 15 * first_leaf + 1 < leaves:
            first_leaf = LANES * first_leaf + 1
        nodes = (first_leaf + leaves - 2) // LANES + 1
        self._arrays["triangles"] = aligned_zeros(leaves * 9 * LANES, np.float32)
        self._arrays["boxes"] = boxes = aligned_zeros(nodes * 6 * LANES, np.float32)
        boxes.reshape(nodes, 2, -1)[:] = [[_EMPTY], [-_EMPTY]]
        has = {"loose": loose, "smooth": "normals" in self._arrays, "mapped": "uvs" in self._arrays}
        kernels = {"rasterize": rasterize.address, "cast_shadows": cast_shadows.address}
        self.header = MESH.new(first_leaf=first_leaf, leaf_count=leaves, **has, **kernels, **self._arrays)
        refit_tree.call(self.header.ctypes.data)

    def copy(self) -> "Mesh":
        """Return a copy whose vertices and normals may be changed, with a call to `refit_tree` afterwards."""
        twin = copy.copy(self)
        changeable = self._arrays.keys() & {"vertices", "normals"}
        twin._arrays = self._arrays | {name: _padded(self._arrays[name]) for name in changeable}
        twin._build_tree()
        return twin


def _padded(rows: NDArray[Any]) -> NDArray[Any]:
    """Return a copy with one spare item after it, which `simd.gather_triples` reads."""
    return np.append(rows, rows.dtype.type(0))[:-1].reshape(rows.shape)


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
