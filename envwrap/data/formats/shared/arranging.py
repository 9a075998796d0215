"""Observations that are stored joined into one vector or in nested groups."""

import re
from collections.abc import Callable, Sequence

from envwrap.data.editing import replace_fields
from envwrap.data.errors import Notes
from envwrap.data.files import safe_name
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.images import is_image_like
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, concat_features, key_name

_JOINED = "joined"
_ROBOT_STATES = (
    ("joint_positions", "gripper_open"),  # RLBench and the tabletop tasks
    (r"robot\d_eef_pos", r"robot\d_eef_quat", r"robot\d_gripper_qpos"),  # robosuite
    ("ee_states", "gripper_states"),  # LIBERO
    ("eef_pos", "eef_quat", "gripper_pos"),  # Isaac Lab
)


def robot_state_keys(episode: LazyEpisode) -> list[Key]:
    """Return the robot's own vectors, if the episode has cameras and their names are known.

    A policy that learns from cameras takes only these, since the other vectors would give away the scene.
    """
    columns = episode.columns("observations")
    vectors = [key for key, rows in columns.items() if len(rows.shape) <= 1 and rows.row_bytes]
    has_cameras = any(is_image_like(episode, key, rows) for key, rows in columns.items())
    for patterns in _ROBOT_STATES if has_cameras else ():
        found = [[key for key in vectors if re.fullmatch(pattern, key_name(key))] for pattern in patterns]
        if all(found) and len(set(map(len, found))) == 1:
            return [key for arm in zip(*found, strict=True) for key in arm]
    return []


def join_vectors(
    episode: LazyEpisode, name: str, notes: Notes, keys: Sequence[Key] = ()
) -> tuple[LazyEpisode, key_maps.KeyMap]:
    """Join observations, by default all but the images, into the vector `name`. Also return the key map."""
    columns = episode.columns("observations")
    keys = keys or [key for key, rows in columns.items() if not is_image_like(episode, key, rows)]
    vectors = {key: columns[key] for key in keys}
    if not vectors:
        return episode, {}
    if len(vectors) > 1:
        notes.add(f"The array {name} is one vector that joins, in order", map(key_name, vectors))
    others = {key: rows for key, rows in columns.items() if key not in vectors}
    if any(key[0] == name for key in others):
        raise ValueError(f"the name {name} is needed for the state vector. Use rename=...")
    parts = [{"key": key, "shape": rows.shape, "dtype": rows.dtype.str} for key, rows in vectors.items()]
    joined = replace_fields(
        episode, observations={(name,): concat_features(list(vectors.values())), **others}
    )
    return joined, {_JOINED: {"name": name, "parts": parts, "order": list(columns)}}


def split_vectors(columns: Columns, key_map: key_maps.KeyMap) -> Columns:
    """Return the observations with the joined vector taken apart: the reverse of `join_vectors`."""
    if not (entry := key_map.get(_JOINED)) or (key := (entry["name"],)) not in columns:
        return columns
    if () in (parts := key_maps.restore_actions(columns[key], {"actions": entry["parts"]})):
        return columns  # the array was changed after it was written
    split = {other: rows for other, rows in columns.items() if other != key} | parts
    return {key: split[key] for key in map(tuple, entry["order"]) if key in split} | split


def store_nested(
    episode: LazyEpisode, name_for: Callable[[str, bool], str], reserved: tuple[str, ...] = ()
) -> tuple[dict[str, LazyArray], key_maps.KeyMap]:
    """As `store_observations`, with an array for each camera. A nested key is stored under its path, a/b."""
    flat, key_map = key_maps.store_observations(episode, name_for, reserved, -1, one_camera_each=True)
    taken, stored = {*reserved, *flat}, dict[str, LazyArray]()
    for entry in key_map["observations"]:
        key: Key = entry["key"]
        arrays = [flat[name] for name in entry["names"]]
        if len(key) > 1 and len(arrays) == 1 and key[0] not in taken and key == tuple(map(safe_name, key)):
            entry["names"] = [key_name(key)]
        stored |= dict(zip(entry["names"], arrays, strict=True))
    return stored, key_map
