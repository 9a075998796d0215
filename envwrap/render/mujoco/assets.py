"""A model's textures and triangles, in the renderer's form. Envs share them: they take a while to make."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from envwrap.render.meshes import Mesh
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.textures import TextureSet

_Made = TypeVar("_Made")

_CREASE = 0.8  # a corner whose normal is further than this cosine from its face's takes the face's


class _Contents:
    """Arrays as a cache's key, which does not keep them."""

    def __init__(self, arrays: tuple[NDArray[Any], ...]) -> None:
        self.arrays = arrays
        self._digests = tuple((array.shape, zlib.crc32(np.ascontiguousarray(array).data)) for array in arrays)

    def __hash__(self) -> int:
        return hash(self._digests)

    def __eq__(self, other: Any) -> bool:
        return bool(self._digests == other._digests)


def _by_contents(kept: int) -> Callable[[Callable[..., _Made]], Callable[..., _Made]]:
    def decorate(make: Callable[..., _Made]) -> Callable[..., _Made]:
        @functools.lru_cache(kept)
        def cached(key: _Contents) -> _Made:
            arrays, key.arrays = key.arrays, ()
            return make(*arrays)

        return lambda *arrays: cached(_Contents(arrays))

    return decorate


def _rows(model: Any, kind: str, name: str, index: int, counted: str = "") -> NDArray[Any]:
    """One item's part of an array, such as "mesh" and "vert". It is empty if the item has none."""
    start = getattr(model, f"{kind}_{counted or name}adr")[index]
    count = getattr(model, f"{kind}_{counted or name}num")[index] if start >= 0 else 0
    return getattr(model, f"{kind}_{name}")[start : start + count]  # type: ignore[no-any-return]


def textures_of(model: Any) -> TextureSet:
    images = []
    for index in range(model.ntex):
        shape = height, width, _ = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
        image = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)[..., :3]
        flat = model.tex_type[index] == mujoco.mjtTexture.mjTEXTURE_2D
        images.append(image if flat else image.reshape(height // width, width, width, -1))
    return _texture_set(*images)


@_by_contents(kept=4)
def _texture_set(*images: NDArray[np.uint8]) -> TextureSet:
    return TextureSet(images)


def mesh_of(model: Any, index: int) -> Mesh:
    values = [_rows(model, "mesh", name, index) for name in ("vert", "normal", "texcoord")]
    faces = [_rows(model, "mesh", name, index, "face") for name in ("face", "facenormal", "facetexcoord")]
    return _mesh(*values, *faces)


@_by_contents(kept=512)
def _mesh(vertices: Any, normals: Any, uvs: Any, faces: Any, normal_faces: Any, uv_faces: Any) -> Mesh:
    if len(uvs):
        return Mesh(vertices, faces, (normals, normal_faces), (uvs, uv_faces))
    corners, own = vertices[faces].astype(float), normals[normal_faces]
    flat = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None]
    flat /= np.maximum(np.linalg.norm(flat, axis=-1, keepdims=True), 1e-30)
    own = np.where((own * flat).sum(-1, keepdims=True) < _CREASE, flat, own)
    return Mesh(vertices, faces, (own.reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)))


def skin_of(model: Any, index: int) -> Mesh:
    """In the pose that it was bound in, and with normals yet to be set."""
    vertices, start = _rows(model, "skin", "vert", index), model.skin_texcoordadr[index]
    uvs = model.skin_texcoord[start : start + len(vertices) * (start >= 0)]
    return _skin(vertices, uvs, _rows(model, "skin", "face", index))


@_by_contents(kept=16)
def _skin(vertices: Any, uvs: Any, faces: Any) -> Mesh:
    return Mesh(vertices, faces, (np.zeros_like(vertices), faces), (uvs, faces) if len(uvs) else None)


def terrain_of(model: Any, index: int) -> Mesh:
    """A level slab, whose first vertices are the height field's."""
    return _terrain(np.array([model.hfield_nrow[index], model.hfield_ncol[index]]), model.hfield_size[index])


@_by_contents(kept=4)
def _terrain(shape: Any, size: Any) -> Mesh:
    rows, columns = shape
    x, y = np.meshgrid(np.linspace(-size[0], size[0], columns), np.linspace(-size[1], size[1], rows))
    top, grid = np.stack([x, y, 0 * x], axis=-1).reshape(-1, 3), np.arange(x.size).reshape(x.shape)
    rim = np.concatenate([grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]])  # anticlockwise
    base = len(top) + np.arange(len(rim))
    quads: list[Any] = [
        (grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]),
        (base, np.roll(base, -1), np.roll(rim, -1), rim),
        base[[0, 2 * columns + rows - 3, columns + rows - 2, columns - 1], None],
    ]
    corners = np.concatenate([np.reshape(quad, (4, -1)).T for quad in quads])
    faces = corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Mesh(np.concatenate([top, top[rim] - (0, 0, size[3])]), faces)
