"""Triangle meshes, made by extruding, revolving or joining."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.core.arrays import Floats


@dataclasses.dataclass(frozen=True, eq=False)
class TriangleMesh:
    """Vertices and faces, with an optional texture.

    A face's corners run anticlockwise, seen from outside. `uvs` has a pair for each corner, with v running
    down.
    """

    vertices: Floats
    faces: NDArray[np.intp]
    uvs: Floats | None = None
    texture: NDArray[np.uint8] | None = None

    def with_vertices(self, vertices: Floats) -> "TriangleMesh":
        return dataclasses.replace(self, vertices=vertices)


def join_meshes(meshes: Iterable[TriangleMesh]) -> TriangleMesh:
    """Return one mesh that holds several. A texture is kept only if there is just one mesh."""
    listed = list(meshes)
    if len(listed) == 1:
        return listed[0]
    starts = itertools.accumulate((len(mesh.vertices) for mesh in listed), initial=0)
    faces = [mesh.faces + start for mesh, start in zip(listed, starts, strict=False)]
    return TriangleMesh(np.concatenate([mesh.vertices for mesh in listed]), np.concatenate(faces))


def circle(radius: float, corners: int, start: float = 0.0) -> Floats:
    """Return the corners of a regular polygon, the first at the angle `start`."""
    angles = start + np.arange(corners) * math.tau / corners
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _band(lower: int, upper: int, count: int) -> list[tuple[int, int, int]]:
    """Return the faces between two loops of `count` vertices, given the first index of each."""
    faces = []
    for a, b in itertools.pairwise([*range(count), 0]):
        faces += [(lower + a, lower + b, upper + b), (lower + a, upper + b, upper + a)]
    return faces


def extrude(polygon: ArrayLike, thickness: float) -> TriangleMesh:
    """Return the prism of a convex polygon, centred on z = 0. The corners may run either way."""
    flat = np.asarray(polygon, np.float64)
    (ax, ay), (bx, by) = flat[1] - flat[0], flat[2] - flat[0]
    flat = flat if ax * by > ay * bx else flat[::-1]
    count = len(flat)
    vertices = [(x, y, z) for z in (-thickness / 2, thickness / 2) for x, y in flat]
    bottom = [(0, k + 1, k) for k in range(1, count - 1)]
    top = [(count, count + k, count + k + 1) for k in range(1, count - 1)]
    return TriangleMesh(np.array(vertices), np.array(bottom + top + _band(0, count, count)))


def revolve(profile: Sequence[tuple[float, float]], corners: int = 32) -> TriangleMesh:
    """Return the surface that a profile of (radius, z) sweeps around z. The solid is on its left."""
    vertices = np.array([(x, y, z) for radius, z in profile for x, y in circle(radius, corners)])
    bands = (_band(k * corners, (k + 1) * corners, corners) for k in range(len(profile) - 1))
    faces = np.concatenate([np.array(band) for band in bands])
    return TriangleMesh(vertices, faces[np.linalg.norm(face_normals(vertices, faces), axis=1) > 0])


def face_normals(vertices: Floats, faces: NDArray[np.intp]) -> Floats:
    """Return each face's normal, whose length is twice the face's area."""
    a, b, c = vertices[faces.T]
    return np.asarray(np.cross(b - a, c - a), np.float64)
