"""Storing observations and actions under the names that a format's loaders expect, and undoing that.

The key map is a small JSON record, kept with the data, of what each stored array was. It holds no values.
"""

import functools
import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from envwrap.data.errors import Notes
from envwrap.data.files import read_json, safe_name
from envwrap.data.images import camera_axis, guess_images, join_cameras, move_channels, split_cameras
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, concat_features, key_name

KeyMap: TypeAlias = dict[str, Any]
FILE_NAME = "envwrap_keys.json"
ATTRIBUTE = "envwrap_keys"


def store_observations(
    episode: LazyEpisode,
    name_for: Callable[[str, bool], str] = lambda name, is_image: name,
    reserved: Iterable[str] = (),
    image_axis: int | None = None,
    one_camera_each: bool = False,
) -> tuple[dict[str, LazyArray], KeyMap]:
    """Return the observations by the names to store them under, and their key map.

    `name_for(name, is_image)` proposes a name. The names are distinct, safe in a path, and none of
    `reserved`. Channels are moved to `image_axis` if it is given. With `one_camera_each`, an array of several
    cameras is split.
    """
    stored, entries, taken = {}, [], {name.casefold() for name in reserved}
    for key, rows in episode.columns("observations").items():
        axis = camera_axis(episode, key, rows)
        stored_axis = axis if axis is None or image_axis is None else image_axis
        cameras = split_cameras(rows, axis) if one_camera_each else []
        moved = rows if axis is None or stored_axis is None else move_channels(rows, axis, stored_axis)
        parts = cameras or [moved]
        names = []
        for index, part in enumerate(parts):
            plain = safe_name("_".join(key)) + (f"_{index}" if len(parts) > 1 else "")
            is_image = bool(cameras) if one_camera_each else axis is not None
            choices = (name_for(f"{plain}_{n}" if n else plain, is_image) for n in itertools.count())
            names.append(next(name for name in choices if name.casefold() not in taken))
            taken.add(names[-1].casefold())
            stored[names[-1]] = part
        layout = {"shape": rows.shape, "axis": axis, "stored_axis": stored_axis, "split": bool(cameras)}
        if axis is not None and key_name(key) not in episode.meta["images"]:
            layout["is_image"] = False  # a stack of cameras that the env did not mark as an image
        entries.append({"key": key, "names": names, **layout})
    return stored, {"observations": entries, "fps": episode.meta["fps"]}


def _reshaped(shape: tuple[int, ...], values: AnyArray) -> AnyArray:
    return values.reshape(len(values), *shape)


def restore_observations(
    stored: Mapping[str, LazyArray], key_map: KeyMap, key_for: Callable[[str], Key] = lambda name: (name,)
) -> tuple[Columns, dict[str, int]]:
    """Return the observations and their images' channel axes: the reverse of `store_observations`.

    `key_for(name)` gives the key of an array that the key map does not mention.
    """
    columns, known, others = {}, {}, dict(stored)
    for entry in key_map.get("observations", ()):
        if not all(name in others for name in entry["names"]):
            continue
        key, shape, axis = tuple(entry["key"]), tuple(entry["shape"]), entry["axis"]
        parts = [others.pop(name) for name in entry["names"]]
        if entry["split"]:
            columns[key] = join_cameras(parts, axis, stacked=len(shape) == 4)
        elif axis is not None:
            columns[key] = move_channels(parts[0], entry["stored_axis"], axis)
        elif shape in ((), (1,)):  # formats differ on whether one number has an axis
            columns[key] = parts[0].map(functools.partial(_reshaped, shape))
        else:
            columns[key] = parts[0]
        if axis is not None and entry.get("is_image", True):
            known[key_name(key)] = axis
    foreign: Columns = {}
    for name, rows in others.items():
        key = key_for(name)
        taken = key in columns or key in foreign or (key[0] != name and key[0] in others)
        foreign[(name,) if taken else key] = rows
    return columns | foreign, known | guess_images(foreign)


def store_actions(episode: LazyEpisode, notes: Notes) -> tuple[LazyArray, KeyMap]:
    """Return the actions joined into one vector a step, as loaders expect, and their key map."""
    columns = episode.columns("actions")
    if len(columns) > 1:
        notes.add("The action is one vector that joins, in order", map(key_name, columns))
    parts = [{"key": key, "shape": rows.shape, "dtype": rows.dtype.str} for key, rows in columns.items()]
    return concat_features(list(columns.values())), {"actions": parts}


def restore_actions(rows: LazyArray, key_map: KeyMap) -> Columns:
    """Split the action vector into its parts: the reverse of `store_actions`."""

    def part(start: int, stop: int, entry: dict[str, Any]) -> LazyArray:
        return rows.map(lambda a: a[:, start:stop].reshape(len(a), *entry["shape"]).astype(entry["dtype"]))

    entries = key_map.get("actions", [])
    edges = [0, *itertools.accumulate(math.prod(entry["shape"]) for entry in entries)]
    if not entries or rows.shape != (edges[-1],):
        return {(): rows}
    cuts = zip(entries, itertools.pairwise(edges), strict=True)
    return {tuple(entry["key"]): part(start, stop, entry) for entry, (start, stop) in cuts}


def read_actions(arrays: Mapping[str, LazyArray], group: str, key_map: KeyMap) -> Columns:
    """Return the columns that are actions by their keys. The format's usual one, `group`, is restored."""
    if list(arrays) == [group]:
        return restore_actions(arrays[group], key_map)
    if len(arrays) == 1 and not next(iter(arrays)).startswith(f"{group}/"):
        return {(): next(iter(arrays.values()))}
    return {key_within(name, group) or (name,): rows for name, rows in arrays.items()}


def key_within(name: str, group: str) -> Key:
    """Return the key of a column such as "group/a/b". One outside the group keeps its whole path."""
    key = tuple(name.split("/"))
    return key[1:] if key[0] == group else key


def stored_names(key_map: KeyMap) -> list[str]:
    """Return the names under which the observations were stored."""
    return [name for entry in key_map.get("observations", ()) for name in entry["names"]]


def read_key_map(folder: Path) -> KeyMap:
    return read_json(folder / FILE_NAME) if (folder / FILE_NAME).is_file() else {}


def write_key_map(folder: Path, key_map: KeyMap) -> None:
    (folder / FILE_NAME).write_text(json.dumps(key_map) + "\n")
