"""Writing demos that RLBench's and PerAct's loaders read."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.editing import action_mode, instructions, replace_fields, task_name
from envwrap.data.errors import Notes
from envwrap.data.files import safe_name
from envwrap.data.formats.base import Format, Target, matching
from envwrap.data.formats.envwrap_hdf5.encoding import to_json
from envwrap.data.formats.rlbench import layout, reader
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.pickling import write_pickle
from envwrap.data.formats.shared.records import first_record, to_records
from envwrap.data.images import as_png
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, LazyArray, label

_STREAMS = [
    f"{camera}_{kind}" for camera in layout.CAMERAS for kind in ("rgb", "depth", "mask", "point_cloud")
]
_NEEDED = [name for name in _STREAMS if name.endswith(("rgb", "depth"))]


def _is_mesh(key: tuple[str, ...]) -> bool:
    return len(key) == 2 and key[0] in (layout.MESH_POINTS, layout.MESH_COLORS)


def _arrange(episode: LazyEpisode, notes: Notes) -> LazyEpisode:
    columns = episode.columns("observations")
    if clouds := [key for key in columns if label(key) in _STREAMS and label(key).endswith("point_cloud")]:
        notes.add("RLBench works out point clouds from depth, so these are left out", map(label, clouds))
    return replace_fields(
        episode, observations={key: rows for key, rows in columns.items() if key not in clouds}
    )


def _write_pictures(folder: Path, rows: LazyArray, notes: Notes) -> None:
    folder.mkdir(parents=True)
    for index, frame in enumerate(itertools.chain.from_iterable(rows.blocks())):
        colors = layout.to_colors(folder.name, frame)
        if folder.name.endswith("_depth") and not np.array_equal(layout.from_colors("depth", colors), frame):
            notes.add("RLBench holds depth in 24 bits, so these are rounded", [folder.name])
        (folder / f"{index}.png").write_bytes(as_png(colors))


def _write_meshes(folder: Path, meshes: Columns, count: int) -> None:
    for index, record in enumerate(to_records(meshes, count) if meshes else ()):
        colors, shapes = record.get(layout.MESH_COLORS, {}), record.get(layout.MESH_POINTS, {})
        named = {
            f"{name}_{colors[name]}" if name in colors else name: points for name, points in shapes.items()
        }
        write_pickle(folder / f"{index}.pkl", named)


def _miscs(episode: LazyEpisode, notes: Notes) -> Iterator[dict[str, Any]]:
    infos, actions = episode.columns("infos"), episode.columns("actions")
    yield first_record(episode)
    name = layout.JOINT_ACTION if action_mode(episode) == layout.JOINT_MODE else layout.OTHER_ACTION
    if actions and name == layout.OTHER_ACTION:
        notes.add(f"These actions are not known to be joint targets, so they go in misc as {name}")
    if clashes := [label(key) for key in infos if key[0] == name]:
        notes.add("RLBench cannot hold these infos", clashes)
    for info, action in zip(to_records(infos, len(episode)), to_records(actions, len(episode)), strict=True):
        yield info | ({name: action} if actions else {})


def _write_demo(folder: Path, episode: LazyEpisode, peract: bool, notes: Notes) -> None:
    columns, count, meta = episode.columns("observations"), len(episode) + 1, episode.meta
    _write_meshes(
        folder / layout.MESH_POINTS, {key: rows for key, rows in columns.items() if _is_mesh(key)}, count
    )
    pictures = set()

    def name_for(name: str, is_image: bool) -> str:
        name = f"{name.removesuffix('_rgb')}_rgb" if is_image else name
        pictures.update([name] * is_image)
        return name

    rest = replace_fields(
        episode, observations={key: rows for key, rows in columns.items() if not _is_mesh(key)}
    )
    stored, legend = legends.store_observations(rest, name_for, ["misc"], one_camera_each=True)
    for name, rows in list(stored.items()):
        is_map = name.endswith(("_depth", "_mask")) and len(rows.shape) == 2 and rows.numeric
        if is_map or (name in pictures and rows.dtype == np.uint8):
            _write_pictures(folder / name, stored.pop(name), notes)
    if missing := [name for name in _NEEDED if not (folder / name).is_dir()]:
        notes.add("RLBench's own loader needs pictures that the source lacks", missing)
    for name in ("gripper_open", layout.COLLISIONS):  # plain numbers in RLBench
        if name in stored and stored[name].shape == (1,):
            stored[name] = stored[name].map(np.ravel)
    added = {layout.COLLISIONS: 0.0} if peract and layout.COLLISIONS not in stored else {}
    if added:
        notes.add(f"PerAct needs {layout.COLLISIONS}, which the source lacks, so it is 0 throughout")
    blank = dict.fromkeys([*_STREAMS, *layout.LOW_DIM]) | added
    records = to_records({(name,): rows for name, rows in stored.items()}, count)
    frames = (
        layout.Observation(blank | record | {"misc": misc})
        for record, misc in zip(records, _miscs(episode, notes), strict=True)
    )
    state, scene_seed = meta.get("random_seed"), meta["reset_info"].get("scene_seed")
    if state is None and isinstance(scene_seed, int):  # RLBench's `reset_to_demo` needs NumPy's state
        state = np.random.RandomState(scene_seed).get_state()
    attributes = {
        "_observations": frames,
        "random_seed": state and (state[0], np.array(state[1], np.uint32), *state[2:]),
        "num_reset_attempts": meta.get("num_reset_attempts"),
        legends.ATTRIBUTE: to_json(legend | {"seed": meta["seed"], "added": list(added)}),
    }
    write_pickle(
        folder / layout.DEMO,
        layout.Demo(attributes | ({"variation_number": _variation(episode)} if peract else {})),
    )


def _task(episode: LazyEpisode) -> str:
    return safe_name((task_name(episode) or "task").removeprefix("rlbench_").removeprefix("tabletop_"))


def _variation(episode: LazyEpisode) -> int:
    known = (
        episode.meta["reset_info"].get("variation_index"),
        (episode.meta["recipe"] or {}).get("variation"),
        0,
    )
    return next(number for number in known if isinstance(number, int) and number >= 0)


def _descriptions(episode: LazyEpisode) -> list[str]:
    said = instructions(episode)
    return episode.meta["reset_info"].get("descriptions") or (
        [] if said is None else [next(filter(None, said))]
    )


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    peract = target.variant == "peract"
    counts: collections.Counter[Path] = collections.Counter()
    shared: dict[Path, list[str]] = {}
    for episode in episodes:
        variation, descriptions = _variation(episode), _descriptions(episode)
        home = target.path / _task(episode) / ("all_variations" if peract else f"variation{variation}")
        folder = home / "episodes" / f"episode{counts[home]}"
        counts[home] += 1
        _write_demo(folder, episode, peract, target.notes)
        if peract:
            write_pickle(folder / layout.VARIATION, variation)
        elif home not in shared:
            shared[home] = descriptions
            write_pickle(home / layout.DESCRIPTIONS, descriptions)
        if descriptions != shared.get(home):
            write_pickle(folder / layout.DESCRIPTIONS, descriptions)


FORMAT = Format(
    "rlbench",
    lambda path: bool(reader.episode_folders(path)),
    reader.read,
    _write,
    owns=matching(layout.DEMO, *(f"{depth}/{layout.DEMO}" for depth in reader.DEPTHS)),
    holds=("final observation", "infos", "instruction", "text", "seed", "unlike episodes"),
    needs=("final observation",),
    variants=("peract",),
    adds=lambda episode, prefix: [_task(episode)],
    byte_images=True,
    arrange=_arrange,
)
