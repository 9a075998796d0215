"""Resizing an episode's pictures, together with the camera matrices that describe them."""

import contextlib
import json
import re
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from envwrap.data.editing import replace_fields, without_recipe
from envwrap.data.errors import Notes, join_names
from envwrap.data.facts import picture_kind
from envwrap.data.images import camera_axis, is_image_like, picture_axis
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, allocate, key_name

Size = tuple[int, int]
"""Height and width."""

_INTRINSICS = re.compile("intrinsic|camera_matrix", re.IGNORECASE)
_MATRIX_SHAPES = ((3, 3), (3, 4), (4, 4))
_POINT_CLOUD = re.compile("point_?cloud|xyz", re.IGNORECASE)
_PICTURE_ENDING = re.compile(r"[_./]?(rgb|image|img|colou?r|depth|mask|segmentation|point_cloud)s?$")


class _Picture(NamedTuple):
    """An observation that has pixels."""

    axis: int
    """Where its height is, within a row. The width follows."""
    size: Size
    is_color: bool


def _pictures(episode: LazyEpisode, notes: Notes) -> dict[Key, _Picture]:
    """Return the images, depth maps, masks and point clouds, and all else that has the size of one."""
    pictures, others = {}, {}
    for key, rows in episode.columns("observations").items():
        if not rows.numeric or len(rows.shape) < 2:
            continue
        axis, kind = picture_axis(episode, key, rows), picture_kind(episode, key, rows)
        is_color = kind is None and camera_axis(episode, key, rows) is not None
        picture = _Picture(axis, (rows.shape[axis], rows.shape[axis + 1]), is_color)
        is_marked = any(key_name(key) in episode.meta.get(name, ()) for name in ("depth", "segmentation"))
        is_named = kind or (len(rows.shape) > 2 and _POINT_CLOUD.search(key_name(key)))
        if is_color or is_marked or (is_named and is_image_like(episode, key, rows)):
            pictures[key] = picture
        elif is_named or is_image_like(episode, key, rows):
            others[key] = picture
    sizes = {picture.size for picture in pictures.values()}
    if unknown := [key_name(key) for key, picture in others.items() if picture.size not in sizes]:
        notes.add("These are not known to be pictures, so they keep their size", unknown)
    return pictures | {key: picture for key, picture in others.items() if picture.size in sizes}


def _nearest(frames: AnyArray, axis: int, size: Size) -> AnyArray:
    """Give each new pixel the value under its centre. A mean would invent depths and objects at edges."""
    for at, side in enumerate(size, axis):
        frames = frames.take((2 * np.arange(side) + 1) * frames.shape[at] // (2 * side), at)
    return frames


def _filtered(frames: AnyArray, axis: int, size: Size) -> AnyArray:
    """Resize colours with a bilinear filter that is widened against aliasing, one channel at a time."""
    planes = np.moveaxis(frames, (axis, axis + 1), (-2, -1))
    out = np.empty((*planes.shape[:-2], *size), frames.dtype)
    for index in np.ndindex(planes.shape[:-2]):
        plane = np.ascontiguousarray(planes[index], np.uint8 if frames.dtype == np.uint8 else np.float32)
        resized = np.asarray(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR))
        out[index] = resized if frames.dtype == np.uint8 or frames.dtype.kind == "f" else resized.round()
    return np.moveaxis(out, (-2, -1), (axis, axis + 1))


def _resized(rows: LazyArray, picture: _Picture, size: Size) -> LazyArray:
    shape = (*rows.shape[: picture.axis], *size, *rows.shape[picture.axis + 2 :])
    resize = _filtered if picture.is_color else _nearest

    def read(start: int, stop: int) -> AnyArray:
        """Resize some rows. The source is read in its own blocks, since its frames may be far larger."""
        out, done = allocate(stop - start, shape, rows.dtype), 0
        for block in rows.slice(start, stop).blocks():
            out[done : done + len(block)] = resize(block, picture.axis + 1, size)
            done += len(block)
        return out

    return LazyArray(len(rows), read, empty=np.empty((0, *shape), rows.dtype), seekable=rows.seekable)


class _Intrinsics:
    """Scales camera matrices, in which whole numbers are the centres of pixels."""

    def __init__(self, pictures: dict[Key, _Picture], size: Size, notes: Notes) -> None:
        self._sizes = {key_name(key): picture.size for key, picture in pictures.items()}
        self._size, self._notes = size, notes

    def _old_size(self, name: str) -> Size | None:
        """Return the size that a matrix is for: that of all pictures, or of the camera in its name."""
        if len(sizes := set(self._sizes.values())) > 1:
            cameras = {key: _PICTURE_ENDING.sub("", key.rpartition("/")[2]) for key in self._sizes}
            named = {key: camera for key, camera in cameras.items() if camera and camera in name}
            longest = max(named.values(), key=len, default=None)
            sizes = {self._sizes[key] for key, camera in named.items() if camera == longest}
        return sizes.pop() if len(sizes) == 1 else None

    def _transform(self, name: str, shape: tuple[int, ...]) -> AnyArray | None:
        """Return the matrix to multiply these intrinsics by, or make a note and return None."""
        old = self._old_size(name)
        if old is None or not (shape[-2:] in _MATRIX_SHAPES or shape[-1:] == (9,)):
            self._notes.add(
                "These intrinsics are still for the old size, since their form or their camera is unknown",
                [name],
            )
            return None
        transform = np.eye(3 if shape[-1] == 9 else shape[-2])
        for row, (before, after) in enumerate(zip(old[::-1], self._size[::-1], strict=True)):
            transform[row, row], transform[row, 2] = after / before, (after / before - 1) / 2
        return transform

    @staticmethod
    def _apply(transform: AnyArray, values: AnyArray) -> AnyArray:
        matrices = values.reshape(*values.shape[:-1], 3, 3) if values.shape[-1] == 9 else values
        scaled: AnyArray = (transform @ matrices).reshape(values.shape)
        return scaled.astype(values.dtype) if values.dtype.kind == "f" else scaled

    def in_array(self, key: Key, rows: LazyArray, is_one_value: bool) -> LazyArray:
        """Return an array, scaled if it holds intrinsics. With `is_one_value` it may be a single matrix."""
        name = key_name(key)
        if not (_INTRINSICS.search(name) and rows.dtype.kind in "iuf"):
            return rows
        transform = self._transform(name, (len(rows), *rows.shape) if is_one_value else rows.shape)
        if transform is None:
            return rows
        if is_one_value:
            return LazyArray.of(self._apply(transform, rows.read()))
        return rows.map(lambda values: self._apply(transform, values))

    def in_meta(self, name: str, value: Any) -> Any:
        """Return a value of `meta` with the intrinsics in it scaled. robomimic keeps them in JSON text."""
        if isinstance(value, dict):
            return {key: self.in_meta(f"{name}/{key}".lstrip("/"), part) for key, part in value.items()}
        if isinstance(value, str) and value.startswith("{") and _INTRINSICS.search(value):
            with contextlib.suppress(json.JSONDecodeError):
                return json.dumps(self.in_meta(name, json.loads(value)))
        if not (_INTRINSICS.search(name) and isinstance(value, list | int | float)):
            return value
        try:
            array = np.array(value, np.float64)
        except (ValueError, TypeError):  # such as the names of its dimensions
            return value
        transform = self._transform(name, array.shape)
        return value if transform is None else self._apply(transform, array).tolist()


def _with_camera_size(env_args: dict[str, Any], size: Size) -> dict[str, Any]:
    """Return robosuite's settings with the new size, so that an env made from them gives such pictures."""
    settings = dict(env_args.get("env_kwargs") or {})
    for name, side in zip(("camera_heights", "camera_widths"), size, strict=True):
        if name in settings:
            settings[name] = [side] * len(settings[name]) if isinstance(settings[name], list) else side
    return {**env_args, "env_kwargs": settings} if settings else env_args


def resize_pictures(episode: LazyEpisode, size: Size, notes: Notes) -> LazyEpisode:
    """Return the episode with all its pictures at `size`, and its intrinsics scaled to fit."""
    columns, pictures = episode.columns("observations"), _pictures(episode, notes)
    if not pictures:
        raise ValueError(f"it has no images to resize. It has {join_names(map(key_name, columns))}.")
    changed = {key: picture for key, picture in pictures.items() if picture.size != size}
    if not changed:
        return episode
    for key, picture in changed.items():
        if picture.size[0] * size[1] != picture.size[1] * size[0]:
            notes.add("The new size has other proportions, so these are stretched", [key_name(key)])
    intrinsics = _Intrinsics(pictures, size, notes)
    fields: dict[str, Any] = {
        field: {
            key: intrinsics.in_array(key, rows, field == EXTRAS)
            for key, rows in episode.columns(field).items()
        }
        for field in ("observations", "infos", EXTRAS)
    }
    fields["observations"] |= {key: _resized(columns[key], picture, size) for key, picture in changed.items()}
    episode = without_recipe(episode)
    meta = intrinsics.in_meta("", episode.meta)
    if "env_args" in meta:
        meta["env_args"] = _with_camera_size(meta["env_args"], size)
    return replace_fields(episode, **fields, meta=meta)
