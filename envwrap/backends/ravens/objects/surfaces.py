"""Triangle surfaces: extruded, turned on a lathe, or joined."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.backends.arrays import Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Surface:
    """Corners run anticlockwise, seen from outside. `uvs` has a pair for each corner, with v running down."""

    vertices: Floats
    faces: NDArray[np.intp]
    uvs: Floats | None = None
    texture: NDArray[np.uint8] | None = None

    def with_vertices(self, vertices: Floats) -> "Surface":
        return dataclasses.replace(self, vertices=vertices)


def joined(surfaces: Iterable[Surface]) -> Surface:
    listed = list(surfaces)
    if len(listed) == 1:
        return listed[0]
    starts = itertools.accumulate((len(surface.vertices) for surface in listed), initial=0)
    faces = [surface.faces + start for surface, start in zip(listed, starts, strict=False)]
    return Surface(np.concatenate([surface.vertices for surface in listed]), np.concatenate(faces))


def circle(radius: float, corners: int, start: float = 0.0) -> Floats:
    angles = start + np.arange(corners) * math.tau / corners
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _band(lower: int, upper: int, count: int) -> list[tuple[int, int, int]]:
    """The faces between two loops of vertices, given the first of each."""
    pairs = [(k, (k + 1) % count) for k in range(count)]
    return [
        face
        for a, b in pairs
        for face in ((lower + a, lower + b, upper + b), (lower + a, upper + b, upper + a))
    ]


def extruded(polygon: ArrayLike, thickness: float) -> Surface:
    """A convex polygon, whose corners may run either way, centred on z = 0."""
    flat = np.asarray(polygon, np.float64)
    (ax, ay), (bx, by) = flat[1] - flat[0], flat[2] - flat[0]
    flat = flat if ax * by > ay * bx else flat[::-1]
    count = len(flat)
    vertices = [(x, y, z) for z in (-thickness / 2, thickness / 2) for x, y in flat]
    bottom = [(0, k + 1, k) for k in range(1, count - 1)]
    top = [(count, count + k, count + k + 1) for k in range(1, count - 1)]
    return Surface(np.array(vertices), np.array(bottom + top + _band(0, count, count)))


def revolved(profile: Sequence[tuple[float, float]], corners: int = 32) -> Surface:
    """`profile` is (radius, z), with the solid on its left."""
    vertices = np.array([(x, y, z) for radius, z in profile for x, y in circle(radius, corners)])
    bands = (_band(k * corners, (k + 1) * corners, corners) for k in range(len(profile) - 1))
    faces = np.concatenate([np.array(band) for band in bands])
    return Surface(vertices, faces[np.linalg.norm(face_normals(vertices, faces), axis=1) > 0])


def face_normals(vertices: Floats, faces: NDArray[np.intp]) -> Floats:
    """Each as long as twice its face's area."""
    a, b, c = vertices[faces.T]
    return np.asarray(np.cross(b - a, c - a), np.float64)
