"""Copies of a model's textures and meshes, which are converted to the renderer's form when they first show.

Converting is slow, so models with the same assets share the results.
"""

import functools
import math
import zlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from envwrap.render.meshes import Mesh, rows_at
from envwrap.render.mujoco.differences import SKY_NEEDS_A_MATERIAL
from envwrap.render.mujoco.imports import MjModel, mujoco
from envwrap.render.mujoco.limits import warn_once
from envwrap.render.textures import Texture

_Made = TypeVar("_Made")
_Floats = NDArray[np.floating[Any]]

_CREASE_COSINE = 0.8  # a corner whose normal is further than this cosine from its face's takes the face's
_SRGB = int(mujoco.mjtColorSpace.mjCOLORSPACE_SRGB) if hasattr(mujoco, "mjtColorSpace") else None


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


class Asset:
    """A copy of some of a model's arrays, which never changes."""

    def __init__(self, *arrays: NDArray[Any]) -> None:
        self._bytes = [array.tobytes() for array in arrays]
        pairs = zip(self._bytes, arrays, strict=True)
        self._arrays = [np.frombuffer(data, array.dtype).reshape(array.shape) for data, array in pairs]

    def holds(self, arrays: Sequence[NDArray[Any]]) -> bool:
        """Return whether it is a copy of these arrays."""
        # `startswith` compares memory, with no temporary copy.
        return all(
            own.shape == array.shape and data.startswith(np.ascontiguousarray(array).data)
            for data, own, array in zip(self._bytes, self._arrays, arrays, strict=True)
        )


class TextureAsset(Asset):
    """A copy of `texture_arrays`."""

    @functools.cached_property
    def layers(self) -> tuple[Texture, Texture | None]:
        """Its colours, and its alpha as a grey image unless it is opaque."""
        pixels, (cube, srgb) = self._arrays
        if not pixels.size:  # OpenGL draws the geom as if it had no texture
            return Texture(np.full((1, 1, 1, 3) if cube else (1, 1, 3), 255, np.uint8)), None
        if cube:
            return Texture(pixels), None
        alpha = pixels[..., 3:]
        return Texture(pixels[..., :3], srgb), Texture(alpha.repeat(3, -1)) if (alpha < 255).any() else None


class MeshAsset(Asset):
    """A copy of `mesh_arrays`."""

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The mesh. If it has no texture coordinates, its sharp edges get flat normals, as in MuJoCo."""
        vertices, normals, uvs, faces, normal_faces, uv_faces, _ = self._arrays
        with np.errstate(all="ignore"):  # the values may be NaN
            if len(uvs):
                return Mesh(vertices, faces, (_unit_length(normals), normal_faces), (uvs, uv_faces))
            corners, own = rows_at(vertices, faces).astype(float), rows_at(normals, normal_faces)
            flat = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None]
            flat /= np.maximum(np.linalg.norm(flat, axis=-1, keepdims=True), 1e-30)
            own = _unit_length(np.where((own * flat).sum(-1, keepdims=True) < _CREASE_COSINE, flat, own))
            return Mesh(vertices, faces, (own.reshape(-1, 3), np.arange(faces.size).reshape(-1, 3)))

    @functools.cached_property
    def hull(self) -> Mesh:
        """Its convex hull."""
        vertices, _, uvs, *_, faces = self._arrays
        return Mesh(vertices, faces, uvs=(uvs, np.minimum(faces, len(uvs) - 1)) if len(uvs) else None)


class SkinAsset(Asset):
    """A copy of `skin_arrays`."""

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The skin in its bind pose, with zero normals."""
        vertices, uvs, faces = self._arrays
        return Mesh(
            vertices,
            faces,
            (np.zeros_like(vertices), faces),
            (uvs, faces) if len(uvs) else None,
            deforms=True,
        )


shared_texture = _cache_by_contents(maxsize=64)(TextureAsset)
shared_mesh = _cache_by_contents(maxsize=512)(MeshAsset)
shared_skin = _cache_by_contents(maxsize=16)(SkinAsset)


def _unit_length(normals: _Floats) -> _Floats:
    """Scale the normals that a user has given another length."""
    lengths = np.linalg.norm(normals, axis=-1, keepdims=True)
    return np.where(abs(lengths - 1) > 1e-3, normals / np.maximum(lengths, 1e-30), normals)


def _rows_of(model: MjModel, kind: str, name: str, index: int, counter: str = "") -> NDArray[Any]:
    """Return one item's rows of a model array: "mesh" and "vert" select from `mesh_vert`.

    The rows are found by the `adr` and `num` arrays of `counter`, or else of `name`. There may be none.
    """
    start = getattr(model, f"{kind}_{counter or name}adr")[index]
    count = getattr(model, f"{kind}_{counter or name}num")[index] if start >= 0 else 0
    return getattr(model, f"{kind}_{name}")[start : start + count]  # type: ignore[no-any-return]


def texture_arrays(model: MjModel, index: int) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return a texture's pixels, and whether it is a cube map and whether it is sRGB.

    A texture that OpenGL cannot show gives a warning and no pixels.
    """
    cube = bool(model.tex_type[index] != int(mujoco.mjtTexture.mjTEXTURE_2D))
    if SKY_NEEDS_A_MATERIAL and not model.nmat:
        return np.empty((0, 0, 3), np.uint8), np.array([cube, False])
    try:
        pixels, color_space = _read_texture(model, index)
        if cube:  # MuJoCo reads these as linear RGB, whatever they are
            height, width = pixels.shape[:2]
            shape = (1 if height == width else 6, width, width, 3)
            pixels = pixels.reshape(-1)[: math.prod(shape)].reshape(shape)
    except (ValueError, mujoco.FatalError) as error:
        warn_once(f"envwrap's renderer leaves out texture {index}, which OpenGL cannot show either: {error}")
        pixels, color_space = np.empty((0, 0, 3), np.uint8), 0
    return pixels, np.array([cube, color_space == _SRGB])


def _read_texture(model: MjModel, index: int) -> tuple[NDArray[np.uint8], int]:
    """Return a texture's pixels and colour space, from the model, or from its file if it is not embedded."""
    start, channels = int(model.tex_adr[index]), int(model.tex_nchannel[index])
    if channels not in (3, 4):
        raise ValueError(f"its nchannel is {channels}, not 3 or 4")
    if start < 0 and hasattr(mujoco, "mj_loadTexture"):
        return mujoco.mj_loadTexture(model, index)  # type: ignore[no-any-return]
    shape = int(model.tex_height[index]), int(model.tex_width[index]), channels
    if min(shape) < 1 or not 0 <= start <= len(model.tex_data) - math.prod(shape):
        raise ValueError("it lies outside tex_data")
    color_space = int(model.tex_colorspace[index]) if hasattr(model, "tex_colorspace") else 0
    return model.tex_data[start : start + math.prod(shape)].reshape(shape), color_space


def mesh_arrays(model: MjModel, index: int) -> list[NDArray[Any]]:
    """Return a mesh's vertices, normals and uvs, its faces' indices into each, and its hull's faces."""
    values = [_rows_of(model, "mesh", name, index) for name in ("vert", "normal", "texcoord")]
    faces = [_rows_of(model, "mesh", name, index, "face") for name in ("face", "facenormal", "facetexcoord")]
    hull = np.empty((0, 3), np.int32)
    if 0 <= (start := model.mesh_graphadr[index]) < len(model.mesh_graph) - 1:
        vertex_count, face_count = model.mesh_graph[start : start + 2].tolist()
        hull = model.mesh_graph[start + 2 + 3 * (vertex_count + face_count) :][: 3 * face_count].reshape(
            -1, 3
        )
    return [*values, *faces, hull]


def skin_arrays(model: MjModel, index: int) -> list[NDArray[Any]]:
    """Return a skin's vertices, uvs and faces."""
    vertices, start = _rows_of(model, "skin", "vert", index), model.skin_texcoordadr[index]
    uvs = model.skin_texcoord[start : start + len(vertices)] if start >= 0 else np.empty((0, 2))
    return [vertices, uvs, _rows_of(model, "skin", "face", index)]


@functools.lru_cache(maxsize=4)
def height_field_mesh(rows: int, columns: int, half_x: float, half_y: float, depth: float) -> Mesh:
    """Return a height field as a level slab. Its first vertices are the field's grid."""
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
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
    return Mesh(np.concatenate([top, top[rim] - (0, 0, depth)]), faces, deforms=True)
