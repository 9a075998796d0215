"""Writing demos that RLBench's and PerAct's loaders read."""

import collections
import itertools
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.editing import action_mode, instructions, replace_fields, task_name
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.facts import ATTRIBUTES, further_meta
from envwrap.data.files import safe_name
from envwrap.data.formats.base import Output
from envwrap.data.formats.rlbench import layout
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.pickling import write_pickle
from envwrap.data.formats.shared.records import reset_record, to_records
from envwrap.data.images import encode_png
from envwrap.data.json_values import to_json
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, key_name

_STREAMS = [
    f"{camera}_{kind}" for camera in layout.CAMERAS for kind in ("rgb", "depth", "mask", "point_cloud")
]
_POINT_CLOUDS = [(f"{camera}_point_cloud",) for camera in layout.CAMERAS]
_NEEDED = [name for name in _STREAMS if name.endswith(("rgb", "depth"))]


def _is_mesh(key: Key) -> bool:
    return len(key) == 2 and key[0] in (layout.MESH_POINTS, layout.MESH_COLORS)


def _without_observations(episode: LazyEpisode, keys: Container[Key]) -> LazyEpisode:
    kept = {key: rows for key, rows in episode.columns("observations").items() if key not in keys}
    return replace_fields(episode, observations=kept)


def drop_point_clouds(episode: LazyEpisode, notes: Notes) -> LazyEpisode:
    """Leave out point clouds, which RLBench's loader computes from depth."""
    if clouds := [key for key in episode.columns("observations") if key in _POINT_CLOUDS]:
        notes.add("RLBench computes point clouds from depth, so these are left out", map(key_name, clouds))
    return _without_observations(episode, clouds)


def _write_images(folder: Path, rows: LazyArray, notes: Notes) -> None:
    """Write a PNG file for each frame."""
    folder.mkdir(parents=True)
    for index, frame in enumerate(itertools.chain.from_iterable(rows.blocks())):
        colors = layout.to_colors(folder.name, frame)
        if folder.name.endswith("_depth") and not np.array_equal(layout.from_colors("depth", colors), frame):
            notes.add("RLBench holds depth in 24 bits, so these are rounded", [folder.name])
        (folder / f"{index}.png").write_bytes(encode_png(colors))


def _write_meshes(folder: Path, meshes: Columns, count: int) -> None:
    """Write a pickle of the shapes' points for each frame."""
    for index, record in enumerate(to_records(meshes, count)):
        colors, shapes = record.get(layout.MESH_COLORS, {}), record.get(layout.MESH_POINTS, {})
        named = {
            f"{name}_{colors[name]}" if name in colors else name: points for name, points in shapes.items()
        }
        write_pickle(folder / f"{index}.pkl", named)


def _misc_dicts(episode: LazyEpisode, notes: Notes) -> Iterator[dict[str, Any]]:
    """Yield each frame's `misc`: the info and the action of the step before it."""
    infos, actions = episode.columns("infos"), episode.columns("actions")
    yield reset_record(episode)
    name = layout.JOINT_ACTION if action_mode(episode) == layout.JOINT_MODE else layout.OTHER_ACTION
    if actions and name == layout.OTHER_ACTION:
        notes.add(f"These actions are not known to be joint targets, so they go in misc as {name}")
    if clashes := [key_name(key) for key in infos if key[0] == name]:
        notes.add("RLBench cannot hold these infos", clashes)
    for info, action in zip(to_records(infos, len(episode)), to_records(actions, len(episode)), strict=True):
        yield info | ({name: action} if actions else {})


def _stored_name(name: str, is_image: bool) -> str:
    """Return an observation's name in RLBench, where a camera's ends in `_rgb`."""
    return f"{name.removesuffix('_rgb')}_rgb" if is_image else name


def _ignore_collisions(episode: LazyEpisode, notes: Notes) -> LazyArray:
    """Return PerAct's label for each frame: whether the motion that led to it ignored obstacles."""
    recipe, infos = episode.meta["recipe"] or {}, episode.columns("infos")
    first, checking = (
        episode.meta["reset_info"].get(layout.COLLISIONS, False),
        recipe.get("collision_checking"),
    )
    never_plans = action_mode(episode) not in (None, layout.PLANNING_MODE)
    if checking == "action":
        middle = 0 if recipe.get("normalize_actions") else 0.5
        steps = episode.columns("actions")[()].read(0, len(episode))[:, -1] > middle
    elif (layout.COLLISIONS,) in infos:
        steps = infos[layout.COLLISIONS,].read(0, len(episode))
    elif str(task_name(episode)).startswith("tabletop_") and (recipe or never_plans):
        steps = np.full(len(episode), not checking)  # a tabletop's arm avoids obstacles only if asked to
    else:
        notes.add(f"PerAct needs {layout.COLLISIONS}, which the source lacks, so it is 0 throughout")
        steps = np.zeros(len(episode), bool)
    return LazyArray.of(np.append(first, steps).astype(np.float64))


def _write_demo(folder: Path, episode: LazyEpisode, peract: bool, notes: Notes) -> None:
    """Write one episode's folder: its images, its meshes, and a pickle of all the rest."""
    columns, count, meta = episode.columns("observations"), len(episode) + 1, episode.meta
    if meshes := {key: rows for key, rows in columns.items() if _is_mesh(key)}:
        _write_meshes(folder / layout.MESH_POINTS, meshes, count)
    rest = _without_observations(episode, meshes)
    stored, key_map = key_maps.store_observations(rest, _stored_name, ["misc"], one_camera_each=True)
    cameras = [name for entry in key_map["observations"] if entry["split"] for name in entry["names"]]
    for name, rows in list(stored.items()):
        is_map = name.endswith(("_depth", "_mask")) and len(rows.shape) == 2 and rows.numeric
        if is_map or name in cameras:
            _write_images(folder / name, stored.pop(name), notes)
    if missing := [name for name in _NEEDED if not (folder / name).is_dir()]:
        notes.add("RLBench's own loader needs images that the source lacks", missing)
    for name in ("gripper_open", layout.COLLISIONS):  # plain numbers in RLBench
        if name in stored and stored[name].shape == (1,):
            stored[name] = stored[name].map(np.ravel)
    added = [layout.COLLISIONS] if peract and layout.COLLISIONS not in stored else []
    if added:
        stored[layout.COLLISIONS] = _ignore_collisions(episode, notes)
    blank = dict.fromkeys([*_STREAMS, *layout.LOW_DIM])
    records = to_records({(name,): rows for name, rows in stored.items()}, count)
    frames = (
        layout.Observation(blank | record | {"misc": misc})
        for record, misc in zip(records, _misc_dicts(episode, notes), strict=True)
    )
    state, scene_seed = meta.get("random_seed"), meta["reset_info"].get("scene_seed")
    if state is None and isinstance(scene_seed, int):  # RLBench's `reset_to_demo` needs NumPy's state
        state = np.random.RandomState(scene_seed).get_state()
    facts = {name: value for name, value in further_meta(episode).items() if name not in layout.DEMO_FACTS}
    attributes = {
        **(facts.pop(ATTRIBUTES, {}) if "rlbench" in meta else {}),
        "_observations": frames,
        "random_seed": state and (state[0], np.array(state[1], np.uint32), *state[2:]),
        "num_reset_attempts": meta.get("num_reset_attempts"),
        key_maps.ATTRIBUTE: to_json(key_map | {"seed": meta["seed"], "added": added, "meta": facts}),
    }
    if peract:
        attributes["variation_number"] = _variation(episode)
    write_pickle(folder / layout.DEMO, layout.Demo(attributes))


def task_folder(task: str) -> str:
    """Return the name of a task's folder: RLBench's name for it, without envwrap's prefix."""
    return safe_name((task or "task").removeprefix("rlbench_").removeprefix("tabletop_"))


def _variation(episode: LazyEpisode) -> int:
    """Return an episode's variation, or 0 if it is unknown."""
    recipe = episode.meta["recipe"] or {}
    known = episode.meta["reset_info"].get("variation_index"), recipe.get("variation"), 0
    return next(number for number in known if isinstance(number, int) and number >= 0)


def _descriptions(episode: LazyEpisode) -> list[str]:
    """Return an episode's descriptions, or else its first instruction."""
    texts = instructions(episode)
    first = [] if texts is None else [next(filter(None, texts))]
    return episode.meta["reset_info"].get("descriptions") or first


def write(episodes: Iterable[Episode], output: Output, peract: bool = False) -> None:
    """Write each episode under its task: in its variation's folder, or for PerAct in `all_variations`."""
    counts: collections.Counter[Path] = collections.Counter()
    shared: dict[Path, list[str]] = {}
    for episode in map(as_lazy, episodes):
        variation, descriptions = _variation(episode), _descriptions(episode)
        task = task_folder(task_name(episode) or "")
        home = output.path / task / ("all_variations" if peract else f"variation{variation}")
        folder = home / "episodes" / f"episode{counts[home]}"
        counts[home] += 1
        _write_demo(folder, episode, peract, output.notes)
        if peract:
            write_pickle(folder / layout.VARIATION, variation)
        elif home not in shared:
            shared[home] = descriptions
            write_pickle(home / layout.DESCRIPTIONS, descriptions)
        if descriptions != shared.get(home):
            write_pickle(folder / layout.DESCRIPTIONS, descriptions)
