"""Reading RLBench's and PerAct's demos."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.errors import error_context
from envwrap.data.files import list_visible
from envwrap.data.formats.envwrap_hdf5.encoding import as_json
from envwrap.data.formats.rlbench import layout
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.records import stacked, to_columns
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.images import decoded
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, LazyArray, objects, one_by_one, side_by_side

# From the folder of all episodes up to the folder of all tasks.
DEPTHS = ("episode*", "episodes/episode*", "*variation*/episodes/episode*", "*/*variation*/episodes/episode*")


def episode_folders(path: Path) -> list[Path]:
    """One that lacks its pickle is listed too, so that it is reported and not passed over."""
    if (path / layout.DEMO).is_file():
        return [path]
    for pattern in DEPTHS:
        folders = [
            folder for folder in list_visible(path, pattern) if re.fullmatch("episode[0-9]+", folder.name)
        ]
        if any((folder / layout.DEMO).is_file() for folder in folders):
            return folders
    return []


def read(path: Path) -> LazyDataset:
    return LazyDataset(episode_folders(path), _open)


def _check_count(folder: Path, pattern: str, count: int) -> None:
    if (found := len(list_visible(folder, pattern))) != count:
        raise ValueError(
            f"lengths disagree. {folder.name} has {found} files, but the demo has {count} frames."
        )


def _pictures(folder: Path, count: int) -> LazyArray:
    def frame(index: int) -> Array:
        with error_context(path := folder / f"{index}.png"):
            return layout.from_colors(folder.name.rpartition("_")[2], decoded(path.read_bytes()))

    _check_count(folder, "*.png", count)
    return one_by_one(count, frame)


def _meshes(folder: Path, count: int) -> Columns:
    """A shape's name may end in its colour, which can change. That goes to a column of its own."""

    @functools.lru_cache(maxsize=1)
    def shapes(index: int) -> dict[str, tuple[str, Array]]:
        named = (
            (name.partition("_["), points) for name, points in read_pickle(folder / f"{index}.pkl").items()
        )
        return {name: (bracket[1:] + color, np.asarray(points)) for (name, bracket, color), points in named}

    def points(name: str) -> LazyArray:
        return one_by_one(count, lambda index: shapes(index)[name][1])

    def colors(name: str) -> LazyArray:
        return LazyArray(
            count, lambda start, stop: objects([shapes(index)[name][0] for index in range(start, stop)])
        )

    _check_count(folder, "*.pkl", count)
    columns: Columns = {(layout.MESH_POINTS, name): points(name) for name in shapes(0)}
    return columns | {
        (layout.MESH_COLORS, name): colors(name) for name, (color, _) in shapes(0).items() if color
    }


def _labels(folder: Path, demo: dict[str, Any]) -> dict[str, Any]:
    """What the folders and the files beside a demo add to its reset's info."""
    home = folder.parent.parent
    number = re.fullmatch("variation([0-9]+)", home.name)
    variation = int(number[1]) if number else demo.get("variation_number")
    if (folder / layout.VARIATION).is_file():
        variation = int(read_pickle(folder / layout.VARIATION))
    files = [
        place / layout.DESCRIPTIONS for place in (folder, home) if (place / layout.DESCRIPTIONS).is_file()
    ]
    texts = (
        read_pickle(files[0], layout.Observation) if files else []
    )  # RLBench's test data has an Observation
    descriptions = (
        [text for text in texts if isinstance(text, str)] if isinstance(texts, list | tuple) else []
    )
    labels = {"lang_goal": descriptions[0], "descriptions": descriptions} if descriptions else {}
    return labels | ({} if variation is None else {"variation_index": variation})


def _actions(
    miscs: list[dict[str, Any]], low_dim: dict[str, LazyArray], meta: dict[str, Any], notes: list[str]
) -> Columns:
    """Takes them out of `miscs`."""
    for name in (layout.OTHER_ACTION, layout.JOINT_ACTION):
        if miscs[1:] and all(misc.get(name) is not None for misc in miscs[1:]):
            if name == layout.JOINT_ACTION:
                meta["action_mode"] = layout.JOINT_MODE
            return to_columns([misc.pop(name, None) for misc in miscs][1:])
    for arm in ("joint_positions", "gripper_pose"):
        if arm in low_dim and "gripper_open" in low_dim:
            notes.append(
                f"Demos that store no actions take the next frame's {arm} and gripper_open as theirs"
            )
            return {(): side_by_side([low_dim[arm], low_dim["gripper_open"]]).cut(1, len(miscs))}
    return {}


def _open(folder: Path) -> LazyEpisode:
    demo = vars(read_pickle(folder / layout.DEMO, layout.Demo, layout.Observation))
    frames = [vars(frame) for frame in demo["_observations"]]
    legend = json.loads(demo.get(legends.ATTRIBUTE, "{}"))
    miscs = [dict(frame.pop("misc", None) or {}) for frame in frames]
    names = [
        name for name, value in frames[0].items() if value is not None and name not in legend.get("added", ())
    ]
    low_dim = {name: LazyArray.of(stacked([frame[name] for frame in frames])) for name in names}
    meta = as_json({name: demo.get(name) for name in ("random_seed", "num_reset_attempts")})
    notes: list[str] = []
    actions = _actions(miscs, low_dim, meta, notes)
    meta["reset_info"] = as_json(miscs[0] if legend else miscs[0] | _labels(folder, demo))
    meta |= {"task": folder.parent.parent.parent.name, "fps": legend.get("fps"), "seed": legend.get("seed")}
    folders = [
        path
        for path in list_visible(folder)
        if layout.PICTURES.fullmatch(path.name) and list_visible(path, "*.png")
    ]
    stored = low_dim | {path.name: _pictures(path, len(frames)) for path in folders}
    observations, meta["images"] = legends.restore_observations(stored, legend)
    if (folder / layout.MESH_POINTS).is_dir():
        observations |= _meshes(folder / layout.MESH_POINTS, len(frames))
    fields = {"observations": observations, "actions": actions, "infos": to_columns(miscs[1:])}
    return LazyEpisode(len(frames) - 1, fields.get, None, None, meta, notes)
