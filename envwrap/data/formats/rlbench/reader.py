"""Reading RLBench's and PerAct's demos."""

import collections
import functools
import itertools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.episode import Dataset
from envwrap.data.errors import Caution, error_context
from envwrap.data.facts import ATTRIBUTES
from envwrap.data.files import list_visible
from envwrap.data.formats.rlbench import layout
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.records import stack_values, to_columns
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.images import decode_image
from envwrap.data.json_values import as_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import (
    AnyArray,
    Columns,
    LazyArray,
    concat_features,
    object_array,
)

# From the folder of all episodes up to the folder of all tasks.
EPISODE_PATTERNS = (
    "episode*",
    "episodes/episode*",
    "*variation*/episodes/episode*",
    "*/*variation*/episodes/episode*",
)
_DEMO_NAMES = ("_observations", "variation_number", *layout.DEMO_FACTS, key_maps.ATTRIBUTE)


def episode_folders(path: Path) -> list[Path]:
    """Return the episodes' folders at or under a path.

    One that lacks its pickle is listed too, so that it is reported and not silently skipped.
    """
    if (path / layout.DEMO).is_file():
        return [path]
    for pattern in EPISODE_PATTERNS:
        folders = [each for each in list_visible(path, pattern) if re.fullmatch("episode[0-9]+", each.name)]
        if any((folder / layout.DEMO).is_file() for folder in folders):
            return folders
    return []


def read(path: Path) -> Dataset:
    """Open a dataset, with a note on the gaps in each variation's episodes."""
    folders, notes = episode_folders(path), []
    for parent, members in itertools.groupby(
        [] if folders == [path] else folders, lambda folder: folder.parent
    ):
        place = "/".join(parent.parts[-3:-1])
        numbers = (int(folder.name.removeprefix("episode")) for folder in members)
        notes += [Caution(f"{place}: {note}") for note in messages.missing_episodes(numbers)]
    return Dataset(LazyDataset(folders, _open, notes=notes))


def _check_count(folder: Path, pattern: str, count: int) -> None:
    """Raise ValueError unless a folder has one file for each frame."""
    if (found := len(list_visible(folder, pattern))) != count:
        raise ValueError(f"lengths disagree. {folder.name} has {found} files for {count} frames.")


def _read_images(folder: Path, count: int) -> LazyArray:
    """Return a folder of numbered PNG files as one array."""

    def frame(index: int) -> AnyArray:
        with error_context(path := folder / f"{index}.png"):
            return layout.from_colors(folder.name.rpartition("_")[2], decode_image(path.read_bytes()))

    _check_count(folder, "*.png", count)
    return LazyArray.from_rows(count, frame)


def _read_meshes(folder: Path, count: int) -> Columns:
    """Return each shape's points, from a folder with a pickle for each frame.

    A shape's name may end in its colour, which can change. That goes to a column of its own.
    """

    @functools.lru_cache(maxsize=1)
    def shapes(index: int) -> dict[str, tuple[str, AnyArray]]:
        """Return the colour and the points of each shape in one frame."""
        named = (
            (name.partition("_["), points) for name, points in read_pickle(folder / f"{index}.pkl").items()
        )
        return {name: (bracket[1:] + color, np.asarray(points)) for (name, bracket, color), points in named}

    def points(name: str) -> LazyArray:
        return LazyArray.from_rows(count, lambda index: shapes(index)[name][1])

    def colors(name: str) -> LazyArray:
        return LazyArray(
            count, lambda start, stop: object_array([shapes(index)[name][0] for index in range(start, stop)])
        )

    _check_count(folder, "*.pkl", count)
    columns: Columns = {(layout.MESH_POINTS, name): points(name) for name in shapes(0)}
    return columns | {
        (layout.MESH_COLORS, name): colors(name) for name, (color, _) in shapes(0).items() if color
    }


def _variation_info(folder: Path, demo: dict[str, Any]) -> dict[str, Any]:
    """Return the variation and its descriptions, from the folders and the files beside a demo."""
    home = folder.parent.parent
    number = re.fullmatch("variation([0-9]+)", home.name)
    variation = int(number[1]) if number else demo.get("variation_number")
    if (folder / layout.VARIATION).is_file():
        variation = int(read_pickle(folder / layout.VARIATION))
    files = list(filter(Path.is_file, (folder / layout.DESCRIPTIONS, home / layout.DESCRIPTIONS)))
    # In RLBench's test data, this file holds an Observation.
    stored = read_pickle(files[0], layout.Observation) if files else []
    texts = [text for text in stored if isinstance(text, str)] if isinstance(stored, list | tuple) else []
    info = {"lang_goal": texts[0], "descriptions": texts} if texts else {}
    return info | ({} if variation is None else {"variation_index": variation})


def _pop_actions(
    miscs: list[dict[str, Any]], low_dim: dict[str, LazyArray], meta: dict[str, Any], notes: list[str]
) -> Columns:
    """Take the actions out of the `misc` dicts, or else derive them from the next frame's state."""
    for name in (layout.OTHER_ACTION, layout.JOINT_ACTION):
        if miscs[1:] and all(misc.get(name) is not None for misc in miscs[1:]):
            if name == layout.JOINT_ACTION:
                meta["action_mode"] = layout.JOINT_MODE
            return to_columns([misc.pop(name, None) for misc in miscs][1:])
    for arm in ("joint_positions", "gripper_pose"):
        if arm in low_dim and "gripper_open" in low_dim:
            notes.append(f"Demos that store no actions take the next frame's {arm} and gripper_open")
            return {(): concat_features([low_dim[arm], low_dim["gripper_open"]]).slice(1, len(miscs))}
    return {}


def _open(folder: Path) -> LazyEpisode:
    """Return the episode in one folder."""
    demo = vars(read_pickle(folder / layout.DEMO, layout.Demo, layout.Observation))
    frames = [vars(frame) for frame in demo["_observations"]]
    key_map = json.loads(demo.get(key_maps.ATTRIBUTE, "{}"))
    miscs = [dict(frame.pop("misc", None) or {}) for frame in frames]
    added = key_map.get("added", ())  # what envwrap's writer made up for PerAct
    present = collections.Counter(name for frame in frames for name in frame if frame[name] is not None)
    names = [name for name, count in present.items() if count == len(frames) and name not in added]
    for frame, misc in zip(frames, miscs, strict=True):  # what only some frames have is an info
        misc |= {
            name: value for name, value in frame.items() if value is not None and present[name] < len(frames)
        }
    low_dim = {name: LazyArray.of(stack_values([frame[name] for frame in frames])) for name in names}
    meta = key_map.get("meta", {}) | as_json({name: demo.get(name) for name in layout.DEMO_FACTS})
    if attributes := as_json({name: value for name, value in demo.items() if name not in _DEMO_NAMES}):
        meta |= {ATTRIBUTES: meta.get(ATTRIBUTES, {}) | attributes, "rlbench": {}}
    notes: list[str] = []
    actions = _pop_actions(miscs, low_dim, meta, notes)
    meta["reset_info"] = as_json(miscs[0] if key_map else miscs[0] | _variation_info(folder, demo))
    meta |= {"task": folder.parent.parent.parent.name, "fps": key_map.get("fps"), "seed": key_map.get("seed")}
    named = (path for path in list_visible(folder) if layout.IMAGE_FOLDER.fullmatch(path.name))
    folders = [path for path in named if list_visible(path, "*.png")]
    known = (layout.DEMO, layout.DESCRIPTIONS, layout.VARIATION, layout.MESH_POINTS)
    others = (path for path in list_visible(folder) if path.name not in known and path not in folders)
    notes += messages.left_out(path.name for path in others if path.is_file() or list_visible(path))
    stored = low_dim | {path.name: _read_images(path, len(frames)) for path in folders}
    observations, meta["images"] = key_maps.restore_observations(stored, key_map)
    if (folder / layout.MESH_POINTS).is_dir():
        observations |= _read_meshes(folder / layout.MESH_POINTS, len(frames))
    fields = {"observations": observations, "actions": actions, "infos": to_columns(miscs[1:])}
    return LazyEpisode(len(frames) - 1, fields.get, None, None, meta, notes)
