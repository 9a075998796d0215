"""Converts a model's textures and meshes to the renderer's form. That is slow, so envs share the results."""

import zlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from envwrap.render.meshes import Mesh
from envwrap.render.mujoco.imports import MjModel, mujoco
from envwrap.render.textures import TextureSet

_Made = TypeVar("_Made")
_Floats = NDArray[np.floating[Any]]
_Indices = NDArray[np.integer[Any]]

_CREASE_COSINE = 0.8  # a corner whose normal is further than this cosine from its face's takes the face's


def _cache_by_contents(maxsize: int) -> Callable[[Callable[..., _Made]], Callable[..., _Made]]:
    """Return a decorator like `functools.lru_cache` for a function of arrays. Its keys are checksums."""

    def decorate(make: Callable[..., _Made]) -> Callable[..., _Made]:
        cache: OrderedDict[object, _Made] = OrderedDict()  # the least recently used comes first

        def cached(*arrays: NDArray[Any]) -> _Made:
            """Return the earlier result for arrays with these contents, or make it."""
            key = tuple((array.shape, zlib.crc32(np.ascontiguousarray(array).data)) for array in arrays)
            found = cache.pop(key, None)
            cache[key] = made = make(*arrays) if found is None else found
            if len(cache) > maxsize:
                cache.popitem(last=False)
            return made

        return cached

    return decorate


def _rows_of(model: MjModel, kind: str, name: str, index: int, counter: str = "") -> NDArray[Any]:
    """Return one item's rows of a model array: "mesh" and "vert" select from `mesh_vert`.

    The rows are found by the `adr` and `num` arrays of `counter`, or else of `name`. There may be none.
    """
    start = getattr(model, f"{kind}_{counter or name}adr")[index]
    count = getattr(model, f"{kind}_{counter or name}num")[index] if start >= 0 else 0
    return getattr(model, f"{kind}_{name}")[start : start + count]  # type: ignore[no-any-return]


def model_textures(model: MjModel) -> TextureSet:
    """Return all the textures of a model."""
    images = []
    for index in range(model.ntex):
        shape = height, width, _ = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
        image = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)[..., :3]
        is_2d = model.tex_type[index] == mujoco.mjtTexture.mjTEXTURE_2D  # or else the faces of a cube
        images.append(image if is_2d else image.reshape(height // width, width, width, -1))
    return _texture_set(*images)


@_cache_by_contents(maxsize=4)
def _texture_set(*images: NDArray[np.uint8]) -> TextureSet:
    return TextureSet(images)


def model_mesh(model: MjModel, index: int) -> Mesh:
    """Return one of a model's meshes."""
    values = [_rows_of(model, "mesh", name, index) for name in ("vert", "normal", "texcoord")]
    faces = [_rows_of(model, "mesh", name, index, "face") for name in ("face", "facenormal", "facetexcoord")]
    return _model_mesh(*values, *faces)


@_cache_by_contents(maxsize=512)
def _model_mesh(vertices: _Floats, normals: _Floats, uvs: _Floats, *indices: _Indices) -> Mesh:
    """Build a mesh. If it has no texture coordinates, its sharp edges get flat normals, as in MuJoCo."""
    faces, normal_faces, uv_faces = indices
    if len(uvs):
        return Mesh(vertices, faces, (normals, normal_faces), (uvs, uv_faces))
    corners, own = vertices[faces].astype(float), normals[normal_faces]
    flat = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None]
    flat /= np.maximum(np.linalg.norm(flat, axis=-1, keepdims=True), 1e-30)
    own = np.where((own * flat).sum(-1, keepdims=True) < _CREASE_COSINE, flat, own)
    return Mesh(vertices, faces, (own.reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)))


def skin_mesh(model: MjModel, index: int) -> Mesh:
    """Return one of a model's skins, in its bind pose and with zero normals."""
    vertices, start = _rows_of(model, "skin", "vert", index), model.skin_texcoordadr[index]
    uvs = model.skin_texcoord[start : start + len(vertices)] if start >= 0 else np.empty((0, 2))
    return _skin_mesh(vertices, uvs, _rows_of(model, "skin", "face", index))


@_cache_by_contents(maxsize=16)
def _skin_mesh(vertices: _Floats, uvs: _Floats, faces: _Indices) -> Mesh:
    return Mesh(vertices, faces, (np.zeros_like(vertices), faces), (uvs, faces) if len(uvs) else None)


def height_field_mesh(model: MjModel, index: int) -> Mesh:
    """Return one of a model's height fields as a level slab. Its first vertices are the field's grid."""
    shape = np.array([model.hfield_nrow[index], model.hfield_ncol[index]])
    return _height_field_mesh(shape, model.hfield_size[index])


@_cache_by_contents(maxsize=4)
def _height_field_mesh(shape: _Indices, size: _Floats) -> Mesh:
    """Build a slab from a height field's (rows, columns) and its `hfield_size`."""
    rows, columns = shape
    x, y = np.meshgrid(np.linspace(-size[0], size[0], columns), np.linspace(-size[1], size[1], rows))
    top, grid = np.stack([x, y, 0 * x], axis=-1).reshape(-1, 3), np.arange(x.size).reshape(x.shape)
    rim = np.concatenate([grid[0, :-1], grid[:-1, -1], grid[-1, :0:-1], grid[:0:-1, 0]])  # anticlockwise
    base = len(top) + np.arange(len(rim))
    quads: list[Any] = [  # the top, the sides and the bottom
        (grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]),
        (base, np.roll(base, -1), np.roll(rim, -1), rim),
        base[[0, 2 * columns + rows - 3, columns + rows - 2, columns - 1], None],
    ]
    corners = np.concatenate([np.reshape(quad, (4, -1)).T for quad in quads])
    faces = corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Mesh(np.concatenate([top, top[rim] - (0, 0, size[3])]), faces)
