"""Reading one episode's file, or a folder of them."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.episode import Dataset
from envwrap.data.errors import error_context, is_lfs_pointer
from envwrap.data.facts import ATTRIBUTES
from envwrap.data.files import list_files
from envwrap.data.formats.shared import hdf5, messages
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.arranging import split_vectors
from envwrap.data.formats.shared.columns import Roles, assign_roles, sort_leftovers
from envwrap.data.formats.shared.hdf5_tree import Tree, read_tree, top_level
from envwrap.data.formats.shared.key_map import key_within, read_actions
from envwrap.data.images import decode_image
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray

OBSERVATIONS, IMAGES, REWARD = "observations", "images", "reward"
ACTIONS = ("action", "base_action")
COMPRESSED, COMPRESSED_SIZES = "compress", "compress_len"
SIMULATED = "sim"

_NAME = re.compile(r"(.*episode_?)([0-9]+)\.(hdf5|h5)")
_IMAGE_MAGIC = (b"\xff\xd8\xff", b"\x89PNG")


def _files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in list_files(path) if _NAME.fullmatch(file.name)]


def detect(path: Path) -> bool:
    """Return whether a file, or a folder's first one, has `qpos` or `images` under `observations`."""
    first = next((file for file in _files(path) if not is_lfs_pointer(file)), None)
    names = top_level(first) if first else {}
    is_flat = "terminals" in names and ACTIONS[0] not in names  # D4RL's, with many episodes in it
    return not is_flat and not {"qpos", IMAGES}.isdisjoint(names.get(OBSERVATIONS) or ())


def read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset, with notes on gaps in the episodes' numbers and on other HDF5 files."""
    files, notes = _files(path), []
    with error_context(files[0]):
        _roles(_with_frames(read_tree(files[0])), actions, observations)
    if path.is_dir():
        numbers: dict[str, list[int]] = {}
        for found in filter(None, (_NAME.fullmatch(file.name) for file in files)):
            numbers.setdefault(found[1], []).append(int(found[2]))
        notes += [note for series in numbers.values() for note in messages.missing_episodes(series)]
        others = [
            file.name for file in list_files(path) if file.suffix in (".hdf5", ".h5") and file not in files
        ]
        notes += messages.left_out(others, "they are not named as episodes are")
    return Dataset(LazyDataset(files, functools.partial(_open, actions, observations), notes=notes))


def _as_bytes(row: Any) -> bytes:
    return row if isinstance(row, bytes) else np.asarray(row).tobytes()


def _decoded(rows: LazyArray) -> LazyArray:
    """Return the frames of an array of image files, as OpenCV decodes them.

    ALOHA gives RGB frames to OpenCV, which takes them for BGR. So red and blue are swapped in the files.
    """

    def decode(block: AnyArray) -> AnyArray:
        frames = [decode_image(_as_bytes(row)) for row in block]
        if len({frame.shape for frame in frames}) > 1:
            raise ValueError("the frames of a camera differ in size.")
        stacked = np.stack(frames)
        return (
            stacked[..., [2, 1, 0, 3][: stacked.shape[3]]] if stacked.shape[3:] in ((3,), (4,)) else stacked
        )

    return LazyArray(
        len(rows), lambda start, stop: decode(rows.read(start, max(stop, start + 1)))[: stop - start]
    )


def _with_frames(tree: Tree) -> Tree:
    """Decode the observations that hold an image file in each row, which may be padded with zeros."""
    padded = {
        name: rows for name, rows in tree.arrays.items() if rows.dtype == np.uint8 and len(rows.shape) == 1
    }
    for name, rows in (padded | tree.others).items():
        is_observed = name.startswith(f"{OBSERVATIONS}/") and len(rows)
        if is_observed and _as_bytes(rows.read(0, 1)[0]).startswith(_IMAGE_MAGIC):
            tree.others.pop(name, None)
            tree.arrays[name] = _decoded(rows)
        elif name in padded and name.startswith(f"{OBSERVATIONS}/{IMAGES}/") and len(rows):
            raise ValueError(f"{name} holds neither frames nor JPEG or PNG files.")
    tree.arrays.pop(COMPRESSED_SIZES, None)  # an image file marks its own end
    tree.attributes.pop(COMPRESSED, None)
    return tree


def _roles(tree: Tree, actions: Sequence[str] | None, observations: Sequence[str] | None) -> Roles:
    return assign_roles(
        tree.arrays,
        actions,
        observations,
        usual_actions=[name for name in tree.arrays if name.partition("/")[0] in ACTIONS],
        usual_observations=[name for name in tree.arrays if name.startswith(f"{OBSERVATIONS}/")],
    )


def _key_for(name: str) -> Key:
    """Return an observation's key. A camera has its own name, without the group `images`."""
    return key_within(name, IMAGES) or (name,)


def _open(actions: Sequence[str] | None, observations: Sequence[str] | None, path: Path) -> LazyEpisode:
    """Return the episode in one file."""
    with error_context(path):
        arrays, others, values, attributes = tree = _with_frames(read_tree(path))
    roles = _roles(tree, actions, observations)
    own = json.loads(attributes.pop(key_maps.ATTRIBUTE, "{}"))
    length = len(arrays[next(iter((*roles.actions, *roles.observations)))])
    # An array beside the observations with another length, such as a camera's matrix, is an extra.
    seen = [
        name
        for name in roles.observations
        if len(arrays[name]) == length or not _may_be_extra(name, observations)
    ]
    stored = {
        name.removeprefix(f"{OBSERVATIONS}/"): arrays[name]
        for name in seen
        if name not in own.get("derived", ())
    }
    observed, images = key_maps.restore_observations(stored, own, _key_for)
    rest = {name: rows for name, rows in arrays.items() if name not in (*roles.actions, *seen)}
    is_reward = (
        REWARD in rest
        and rest[REWARD].numeric
        and (len(rest[REWARD]), rest[REWARD].shape) in ((length, ()), (length, (1,)))
    )
    rewards = rest.pop(REWARD) if is_reward else None
    keyed = {name: tuple(map(hdf5.key_of, name.split("/"))) for name in rest}
    infos, extras, _ = sort_leftovers({keyed[name]: rows for name, rows in rest.items()}, length)
    extras |= {
        keyed[name]: infos.pop(keyed[name]) for name in own.get("extras", ()) if keyed.get(name) in infos
    }
    fields = {
        "observations": split_vectors(observed, own),
        "actions": read_actions({name: arrays[name] for name in roles.actions}, ACTIONS[0], own),
        "rewards": rewards,
        "infos": infos,
    }
    meta = own["meta"] if own else {ATTRIBUTES: {}, "aloha": {"values": list(values)} if values else {}}
    if SIMULATED in own.get("derived", ()):
        attributes.pop(SIMULATED, None)
    if values or attributes:
        meta[ATTRIBUTES] = values | attributes | meta.get(ATTRIBUTES, {})
    notes = messages.left_out(others, "they hold neither numbers nor one text a row")
    terminated, truncated = own.get("ending", (None, None))
    return LazyEpisode(
        length, fields.get, terminated, truncated, meta | {"images": images}, notes, extras=extras
    )


def _may_be_extra(name: str, chosen: Sequence[str] | None) -> bool:
    """Return whether an array among the observations may have another length than the actions."""
    usual = name.split("/")[1:2] in (["qpos"], ["qvel"], ["effort"], [IMAGES])
    return chosen is None and not usual
