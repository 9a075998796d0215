"""Meshes of size 1 for the shapes that rays cannot meet by a formula: arrows, discs and coarse primitives.

They have the triangles, normals and texture coordinates that MuJoCo gives to OpenGL.
"""

import enum
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.render.meshes import Mesh

DISC_STEPS = 256
"""A disc's inner radius is rounded to a multiple of its outer one over this."""

_HEAD_RADIUS = 1.75  # of an arrow, whose shaft has the radius 1


class Primitive(enum.IntEnum):
    """A mesh of size 1. `DISC + i` is a disc with an inner radius of `i / DISC_STEPS`."""

    SPHERE = 0
    CYLINDER = 1
    BOX = 2
    TUBE = 3  # these three make a capsule
    TOP_DOME = 4
    BOTTOM_DOME = 5
    ARROW = 6
    ARROW1 = 7
    ARROW2 = 8
    TRIANGLE = 9
    DISC = 10


class _Patch(NamedTuple):
    """A grid of vertices. Each array has the shape (rows, columns, 2 or 3).

    Its front is the side from which the columns run to the right when the rows run upwards.
    """

    points: NDArray[np.float64]
    normals: NDArray[np.float64]
    uvs: NDArray[np.float64]

    def placed(self, scale: float | tuple[float, float, float], height: float) -> "_Patch":
        """Return it scaled, and then raised."""
        return _Patch(self.points * scale + (0, 0, height), self.normals / scale, self.uvs)

    def flipped(self) -> "_Patch":
        """Return it facing the other way."""
        return _Patch(self.points[::-1], -self.normals[::-1], self.uvs[::-1])


def _grid(*components: ArrayLike) -> NDArray[np.float64]:
    return np.stack(np.broadcast_arrays(*components), axis=-1).astype(float)


def _revolved(slices: int, *profile: ArrayLike) -> _Patch:
    """Turn a profile around the z axis. It is the radius, z, the normal's two parts, and the texture's v."""
    radius, z, outward, upward, v = (part[:, None] for part in np.broadcast_arrays(*profile))
    u = np.arange(slices + 1) / slices
    cos, sin = np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)
    return _Patch(
        _grid(radius * cos, radius * sin, z), _grid(outward * cos, outward * sin, upward), _grid(u, v)
    )


def _ball_part(slices: int, latitudes: NDArray[np.float64], v: ArrayLike, height: float = 0) -> _Patch:
    """Return the part of a sphere between some latitudes, which are in quarter turns."""
    radius = np.where(abs(latitudes) == 1, 0, np.cos(latitudes * np.pi / 2))
    z = np.sin(latitudes * np.pi / 2)
    return _revolved(slices, radius, z + height, radius, z, v)


def _tube(slices: int, stacks: int) -> _Patch:
    z = np.linspace(-1, 1, stacks + 1)
    return _revolved(slices, 1, z, 1, 0, (1 - z) / 2)


def _disc(slices: int, rings: int, hole: float = 0) -> _Patch:
    """Return a disc that faces up."""
    patch = _revolved(slices, np.linspace(1, hole, rings + 1), 0, 0, 1, 0)
    return patch._replace(uvs=0.5 + 0.5 * patch.points[..., :2])


def _cylinder(slices: int, stacks: int) -> list[_Patch]:
    end = _disc(slices, stacks // 2)
    return [end.flipped().placed(1, -1), _tube(slices, stacks), end.placed(1, 1)]


def _cone(slices: int, stacks: int) -> list[_Patch]:
    """Return a closed cone from z = 0 to 1."""
    radius = np.linspace(1, 0, stacks + 1)
    return [_revolved(slices, radius, 1 - radius, 1, 1, radius), _disc(slices, stacks).flipped()]


def _box(quads: int) -> list[_Patch]:
    across, along = np.meshgrid(*[np.linspace(-1, 1, quads + 1)] * 2)
    uvs, faces = _grid(0.5 + 0.5 * across, 0.5 - 0.5 * along), []
    for axis in range(3):
        for sign in (1, -1):
            points = np.insert(_grid(across, along), axis, sign, axis=-1)
            rows = slice(None, None, -sign if axis == 1 else sign)
            faces.append(
                _Patch(points[rows], np.broadcast_to(sign * np.eye(3)[axis], points.shape), uvs[rows])
            )
    return faces


def _arrow(kind: int, slices: int, stacks: int) -> list[_Patch]:
    """Return an arrow along z. As in MuJoCo, its tip is at half of its size."""
    radius = 1 if kind == Primitive.ARROW1 else _HEAD_RADIUS
    heads = [patch.placed((radius, radius, 1 / 6), 1 / 3) for patch in _cone(slices, stacks)]
    if kind == Primitive.ARROW2:
        return [
            _tube(slices, stacks).placed((1, 1, 1 / 3), 0),
            *heads,
            *(head.placed((1, -1, -1), 0) for head in heads),
        ]
    return [*(patch.placed((1, 1, 1 / 6), 1 / 6) for patch in _cylinder(slices, stacks)), *heads]


def _patches(kind: int, slices: int, stacks: int, quads: int) -> list[_Patch]:
    rising = np.linspace(0, 1, stacks // 2 + 1)
    match kind:
        case Primitive.SPHERE:
            latitudes = np.concatenate([rising[:-1] - 1, rising])
            return [_ball_part(slices, latitudes, 0.5 - 0.5 * latitudes)]
        case Primitive.CYLINDER:
            return _cylinder(slices, stacks)
        case Primitive.BOX:
            return _box(quads)
        case Primitive.TUBE:
            return [_tube(slices, stacks)]
        case Primitive.TOP_DOME:
            return [_ball_part(slices, rising, 1 - rising, 1)]
        case Primitive.BOTTOM_DOME:
            return [_ball_part(slices, rising - 1, 1 - rising, -1)]
        case Primitive.ARROW | Primitive.ARROW1 | Primitive.ARROW2:
            return _arrow(kind, slices, stacks)
        case Primitive.TRIANGLE:
            x, y = np.array([[0, 1], [0, 0]]), np.array([[0, 0], [1, 1]])
            return [_Patch(_grid(x, y, 0), _grid(0 * x, 0, 1), _grid(x, 1 - y))]
    disc = _disc(slices, stacks // 2, (kind - Primitive.DISC) / DISC_STEPS)
    return [disc, disc.flipped()]


@functools.lru_cache(maxsize=64)
def primitive_mesh(kind: int, slices: int, stacks: int, quads: int, mapped: bool) -> Mesh:
    """Return a `Primitive`, cut as `vis.quality` says. It has texture coordinates if it is `mapped`."""
    patches, faces, count = _patches(kind, slices, stacks, quads), [], 0
    for patch in patches:
        index = count + np.arange(patch.points[..., 0].size).reshape(patch.points.shape[:2])
        corners = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1)
        faces.append(corners[..., [0, 1, 3, 1, 2, 3]].reshape(-1, 3))
        count += index.size
    points, normals, uvs = (
        np.concatenate([part.reshape(-1, part.shape[-1]) for part in parts])
        for parts in zip(*patches, strict=True)
    )
    triangles = np.concatenate(faces)
    a, b, c = points[triangles.T]
    triangles = triangles[np.cross(b - a, c - a).any(axis=1)]  # at a pole, half of each cell is empty
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return Mesh(points, triangles, (normals, triangles), (uvs, triangles) if mapped else None)
