"""Observations and actions under the names that a format's loaders expect, and the way back.

The legend is a small JSON record, kept with the data, of what each stored array was. It holds no values.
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
from envwrap.data.images import all_cameras, channel_axis, each_camera, guess_images, turned
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, label, side_by_side

Legend: TypeAlias = dict[str, Any]
FILE = "envwrap_keys.json"
ATTRIBUTE = "envwrap_keys"


def store_observations(
    episode: LazyEpisode,
    name_for: Callable[[str, bool], str] = lambda name, is_image: name,
    reserved: Iterable[str] = (),
    image_axis: int | None = None,
    one_camera_each: bool = False,
) -> tuple[dict[str, LazyArray], Legend]:
    """Names are distinct, and safe in a path. Images are turned to `image_axis`, if one is given."""
    stored, entries, taken = {}, [], {name.casefold() for name in reserved}
    for key, rows in episode.columns("observations").items():
        axis = channel_axis(episode, key, rows)
        stored_axis = axis if axis is None or image_axis is None else image_axis
        cameras = each_camera(rows, axis) if one_camera_each else []
        parts = cameras or [rows if axis is None or stored_axis is None else turned(rows, axis, stored_axis)]
        names = []
        for index, part in enumerate(parts):
            plain = safe_name("_".join(key)) + (f"_{index}" if len(parts) > 1 else "")
            is_image = bool(cameras) if one_camera_each else axis is not None
            choices = (name_for(f"{plain}_{n}" if n else plain, is_image) for n in itertools.count())
            names.append(next(name for name in choices if name.casefold() not in taken))
            taken.add(names[-1].casefold())
            stored[names[-1]] = part
        layout = {"shape": rows.shape, "axis": axis, "stored_axis": stored_axis, "split": bool(cameras)}
        entries.append({"key": key, "names": names, **layout})
    return stored, {"observations": entries, "fps": episode.meta["fps"]}


def _reshaped(shape: tuple[int, ...], values: Array) -> Array:
    return values.reshape(len(values), *shape)


def restore_observations(
    stored: Mapping[str, LazyArray], legend: Legend, key_for: Callable[[str], Key] = lambda name: (name,)
) -> tuple[Columns, dict[str, int]]:
    """The observations and their images' axes. `key_for` places what the legend does not mention."""
    columns, known, others = {}, {}, dict(stored)
    for entry in legend.get("observations", ()):
        if not all(name in others for name in entry["names"]):
            continue
        key, shape, axis = tuple(entry["key"]), tuple(entry["shape"]), entry["axis"]
        parts = [others.pop(name) for name in entry["names"]]
        if entry["split"]:
            columns[key] = all_cameras(parts, axis, stacked=len(shape) == 4)
        elif axis is not None:
            columns[key] = turned(parts[0], entry["stored_axis"], axis)
        elif shape in ((), (1,)):  # formats differ on whether one number has an axis
            columns[key] = parts[0].map(functools.partial(_reshaped, shape))
        else:
            columns[key] = parts[0]
        if axis is not None:
            known[label(key)] = axis
    foreign: Columns = {}
    for name, rows in others.items():
        key = key_for(name)
        taken = key in columns or key in foreign or (key[0] != name and key[0] in others)
        foreign[(name,) if taken else key] = rows
    return columns | foreign, known | guess_images(foreign)


def store_actions(episode: LazyEpisode, notes: Notes) -> tuple[LazyArray, Legend]:
    """One vector a step, which is what loaders take."""
    columns = episode.columns("actions")
    if len(columns) > 1:
        notes.add("The action is one vector that joins, in order", map(label, columns))
    parts = [{"key": key, "shape": rows.shape, "dtype": rows.dtype.str} for key, rows in columns.items()]
    return side_by_side(list(columns.values())), {"actions": parts}


def restore_actions(rows: LazyArray, legend: Legend) -> Columns:
    def part(start: int, stop: int, entry: dict[str, Any]) -> LazyArray:
        return rows.map(lambda a: a[:, start:stop].reshape(len(a), *entry["shape"]).astype(entry["dtype"]))

    entries = legend.get("actions", [])
    edges = [0, *itertools.accumulate(math.prod(entry["shape"]) for entry in entries)]
    if not entries or rows.shape != (edges[-1],):
        return {(): rows}
    cuts = zip(entries, itertools.pairwise(edges), strict=True)
    return {tuple(entry["key"]): part(start, stop, entry) for entry, (start, stop) in cuts}


def read_legend(folder: Path) -> Legend:
    return read_json(folder / FILE) if (folder / FILE).is_file() else {}


def write_legend(folder: Path, legend: Legend) -> None:
    (folder / FILE).write_text(json.dumps(legend) + "\n")
