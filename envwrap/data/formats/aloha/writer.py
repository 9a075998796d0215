"""Writing files that ACT's loader reads."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.facts import ATTRIBUTES, further_meta
from envwrap.data.formats.aloha.reader import (
    ACTIONS,
    COMPRESSED,
    COMPRESSED_SIZES,
    IMAGES,
    OBSERVATIONS,
    REWARD,
    SIMULATED,
)
from envwrap.data.formats.base import Output
from envwrap.data.formats.shared import hdf5_tree
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.arranging import join_vectors, robot_state_keys, store_nested
from envwrap.data.formats.shared.carrying import as_float32, constant_rows, storable
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.formats.shared.hdf5_writing import open_to_write
from envwrap.data.json_values import to_json
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, key_name

_QPOS, _QVEL = f"{OBSERVATIONS}/qpos", f"{OBSERVATIONS}/qvel"


def _observations(episode: LazyEpisode, notes: Notes) -> tuple[dict[str, LazyArray], key_maps.KeyMap]:
    """Return the observations by their paths. A missing `qpos` joins the robot's vectors, or else all."""
    joined: key_maps.KeyMap = {}
    if ("qpos",) not in episode.columns("observations"):
        episode, joined = join_vectors(episode, "qpos", notes, robot_state_keys(episode))
    columns = episode.columns("observations").items()
    depth_maps = {key[0] for key, rows in columns if not key[1:] and "depth" in key[0] and rows.shape[1:]}

    def name_for(name: str, is_image: bool) -> str:
        """Put a camera in the group `images`, and also a depth map that is named after one."""
        return f"{IMAGES}/{name}" if is_image or name in depth_maps else name

    stored, key_map = store_nested(episode, name_for, (IMAGES,))
    cameras = [entry["names"][0] for entry in key_map["observations"] if entry["split"]]
    if len({stored[name].shape for name in cameras}) > 1:
        notes.add("ACT's loader needs the cameras that it is given to have one size (see the option resize)")
    return {f"{OBSERVATIONS}/{name}": rows for name, rows in stored.items()}, key_map | joined


def _actions(episode: LazyEpisode, notes: Notes) -> tuple[dict[str, LazyArray], key_maps.KeyMap]:
    """Return the actions by their paths: one vector, or Mobile ALOHA's two."""
    columns = episode.columns("actions")
    if list(columns) == [(name,) for name in ACTIONS]:
        return {name: columns[name,] for name in ACTIONS}, {}
    actions, parts = key_maps.store_actions(episode, notes)
    return {ACTIONS[0]: actions}, parts


def _clashes(name: str, taken: Iterable[str]) -> bool:
    return any(f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/") for other in taken)


def _write_episode(path: Path, episode: LazyEpisode, notes: Notes) -> None:
    """Write one episode's file. What ALOHA has no name for goes beside its arrays, or into an attribute."""
    is_own = "aloha" in episode.meta
    (arrays, own), (actions, parts) = _observations(episode, notes), _actions(episode, notes)
    arrays, own = arrays | actions, own | parts | {"derived": [], "extras": []}
    for name, like in ((_QPOS, ACTIONS[0]), (_QVEL, _QPOS)):
        if name not in arrays:
            arrays[name] = constant_rows(len(episode), LazyArray.of(arrays[like].empty.astype(np.float32)))
            own["derived"].append(name)
            notes.add("ACT's loader needs observations that the source lacks, so they are 0", [name])
    if not is_own:  # ACT's model fails on float64
        arrays |= {name: as_float32(arrays[name], name, "aloha", notes) for name in (_QPOS, *actions)}
    if episode.rewards is not None:
        arrays[REWARD] = LazyArray.of(episode.rewards)
    reserved = [*ACTIONS, COMPRESSED_SIZES, *([] if is_own else [OBSERVATIONS, REWARD])]
    for field in ("infos", EXTRAS):
        for key, rows in storable(episode.columns(field), "aloha", field, notes, reserved).items():
            if _clashes(name := hdf5_path(key), arrays):
                notes.add(f"The aloha format cannot hold these {field}", [key_name(key)])
            else:
                arrays[name] = rows
                own["extras"] += [name] * (field == EXTRAS)
    own["ending"] = episode.terminated, episode.truncated
    own["meta"] = {name: episode.meta[name] for name in ("seed", "reset_info")} | further_meta(episode)
    in_source = episode.meta.get(ATTRIBUTES, {})
    attributes = dict(in_source) if is_own else {}
    if SIMULATED not in attributes:
        # Where it is false, ACT's loader pairs an observation with the action before, for a real robot's lag.
        stated = in_source.get(SIMULATED)
        attributes[SIMULATED] = stated if isinstance(stated, bool) else not is_own
        own["derived"].append(SIMULATED)
    with open_to_write(path) as file:
        for name, rows in arrays.items():
            hdf5_tree.write_rows(file, name, rows)
        file.require_group(f"{OBSERVATIONS}/{IMAGES}")
        if is_own:
            own["meta"]["aloha"] = episode.meta["aloha"]
            for name in episode.meta["aloha"].get("values", ()):
                if name in attributes and not _clashes(name, arrays):
                    file[name] = hdf5_tree.plain_value(attributes.pop(name))
        hdf5_tree.write_attributes(file, attributes | {COMPRESSED: False, key_maps.ATTRIBUTE: to_json(own)})


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write `episode_0.hdf5`, `episode_1.hdf5` and so on."""
    lengths = set()
    for index, episode in enumerate(map(as_lazy, episodes)):
        _write_episode(output.path / f"episode_{index}.hdf5", episode, output.notes)
        lengths.add(len(episode))
    if len(lengths) > 1:
        output.notes.add(
            "The episodes differ in length. ACT++ reads such files, but the original ACT does not"
        )
