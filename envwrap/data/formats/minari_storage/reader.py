"""Reading Minari's datasets."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.episode import Dataset
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.files import NOT_DATA, list_visible, read_json
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared.columns import sort_leftovers
from envwrap.data.formats.shared.hdf5_members import open_arrays
from envwrap.data.formats.shared.messages import left_out, missing_episodes, relative_names
from envwrap.data.images import decode_image, guess_images, guess_key
from envwrap.data.json_values import as_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, SpaceJson, key_name, object_array

METADATA, MAIN_FILE = "metadata.json", "main_data.hdf5"
OWN = "envwrap"
"""The attribute of an episode in which envwrap keeps what Minari has no place for."""
LEFTOVERS = "minari"
"""The entry of `meta` with what only Minari's writer can use."""
FLAGS = ("terminations", "truncations")
TOTALS = ("sum", "mean", "std", "min", "max")
_SPACES = {"observations": "observation_space", "actions": "action_space"}
LAYOUT_METADATA = (
    *("total_episodes", "total_steps", "data_format", "jpeg_encoding", "dataset_size", "dataset_id"),
    *("minari_version", "env_spec", *_SPACES.values()),
)
LAYOUT_ATTRIBUTES = ("id", "seed", "total_steps", OWN, *(f"rewards_{name}" for name in TOTALS))
_KNOWN_FILES = (*NOT_DATA, METADATA, MAIN_FILE)


class _Stored(NamedTuple):
    """An episode's unread arrays by their keys, its attributes, and the notes on what is not read."""

    arrays: dict[Key, LazyArray | AnyArray]
    attributes: dict[str, Any]
    notes: list[str]


def storage_class() -> Any:
    return import_optional("minari.dataset.minari_storage", "minari").MinariStorage


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data" / METADATA).is_file() else path


def detect(path: Path) -> bool:
    file = _data_folder(path) / METADATA
    return file.is_file() and "total_episodes" in read_json(file)


def _leaves(space: SpaceJson, key: Key = (), place: Key = ()) -> Iterator[tuple[Key, Key, SpaceJson]]:
    """Yield each leaf of a space in Minari's JSON: its key, its path in a stored episode, and its space."""
    if space["type"] == "Dict":
        for name, part in space["subspaces"].items():
            yield from _leaves(part, (*key, hdf5.key_of(name)), (*place, name))
    elif space["type"] == "Tuple":
        for index, part in enumerate(space["subspaces"]):
            yield from _leaves(part, (*key, str(index)), (*place, f"_index_{index}"))
    else:
        yield key, place, {**space, "n": space.get("nvec", space.get("n"))}


def _containers(space: SpaceJson, key: Key) -> Iterator[tuple[str, str]]:
    """Yield the name and type of each Tuple in a space, and of each Dict that could pass for one array."""
    parts = space.get("subspaces", {})
    if space["type"] == "Tuple" or (key == ("observations",) and list(parts) in (["state"], ["pixels"])):
        yield key_name(key), space["type"]
    for name, part in enumerate(parts) if isinstance(parts, list) else parts.items():
        yield from _containers(part, (*key, str(name)))


def read(path: Path) -> Dataset:
    """Open a dataset, and report the episodes that it lacks."""
    folder = _data_folder(path)
    metadata = read_json(folder / METADATA)
    if not all(name in metadata for name in _SPACES.values()):
        raise ValueError("it does not state its spaces, and envwrap does not run the env that it names.")
    spaces = {field: json.loads(metadata[name]) for field, name in _SPACES.items()}
    if metadata.get("data_format", "hdf5") == "hdf5":
        handle = PerProcess(hdf5.open_file, folder / MAIN_FILE)
        stored, names = functools.partial(_read_hdf5_episode, handle), hdf5.member_names(handle().id)
        numbers = [int(found[1]) for name in names if (found := re.fullmatch("episode_([0-9]+)", name))]
        unread = [*({*names} - {f"episode_{number}" for number in numbers}), *handle().attrs]
        files = list_visible(folder)
    else:
        stored = functools.partial(_read_arrow_episode, PerProcess(storage_class().read, folder))
        numbers, unread = [int(part.name) for part in folder.iterdir() if part.name.isdigit()], []
        files = [part for part in list_visible(folder) if not part.name.isdigit()]
    count = metadata["total_episodes"]
    if max(numbers, default=-1) >= count:
        raise ValueError(f"{METADATA} gives {count} episodes, but there is one numbered {max(numbers)}.")
    unread += relative_names((file for file in files if not any(map(file.match, _KNOWN_FILES))), folder)
    notes = missing_episodes(numbers, count=count) + left_out(
        sorted(unread), "they are no part of an episode"
    )
    leaves = {field: list(_leaves(space)) for field, space in spaces.items()}
    open_episode = functools.partial(_open, stored, leaves, _common_meta(metadata, spaces))
    return Dataset(LazyDataset(sorted(numbers), open_episode, notes=notes))


def _common_meta(metadata: dict[str, Any], spaces: dict[str, SpaceJson]) -> dict[str, Any]:
    """Return the entries of `meta` that all episodes share."""
    meta = {
        "env_spec": json.loads(metadata.get("env_spec") or "null"),
        DATASET_ATTRIBUTES: {name: value for name, value in metadata.items() if name not in LAYOUT_METADATA},
        LEFTOVERS: dict(found for field, space in spaces.items() for found in _containers(space, (field,))),
    }
    return {name: value for name, value in meta.items() if value}


def _read_hdf5_episode(handle: PerProcess[h5py.File], index: int) -> _Stored:
    """Open an episode's arrays. An observation's rows may be bytes of any length, as for JPEG."""

    def byte_rows(dataset: h5py.Dataset) -> LazyArray:
        shape, _ = hdf5.checked_layout(dataset.name, dataset.id)
        return LazyArray(shape[0], lambda start, stop: object_array(list(dataset[start:stop])))

    group = handle()[f"episode_{index}"]
    keys = list(hdf5.dataset_keys(group.id))
    encoded = {
        key: byte_rows(dataset)
        for key in keys
        if key[0] in _SPACES and h5py.check_vlen_dtype((dataset := group[key_name(key)]).dtype) == np.uint8
    }
    arrays, notes = open_arrays(group.id, (key_name(key) for key in keys if key not in encoded))
    arrays |= {tuple(map(hdf5.key_of, key)): rows for key, rows in encoded.items()}
    return _Stored(arrays, hdf5.attributes(group) | hdf5.member_attributes(group.id), notes)


def _read_arrow_episode(handle: PerProcess[Any], index: int) -> _Stored:
    """Return the same as `_read_hdf5_episode`, read whole through Minari."""

    def named(node: Any) -> Any:
        node = {f"_index_{at}": part for at, part in enumerate(node)} if isinstance(node, tuple) else node
        return {name: named(part) for name, part in node.items()} if isinstance(node, dict) else node

    (episode,), (attributes,) = handle().get_episodes([index]), handle().get_episode_metadata([index])
    if len(episode["rewards"]) != attributes["total_steps"]:
        raise ValueError(
            f"lengths disagree. It claims {attributes['total_steps']} steps, but Minari reads others."
        )
    arrays = flatten_dict(named(episode))
    named_attributes = {key_name(key): value for key, value in flatten_dict(attributes).items()}
    columns = {key: LazyArray.of(values) for key, values in arrays.items() if key != ("id",)}
    return _Stored(dict(columns), as_json(named_attributes), [])


def _with_space(rows: LazyArray, space: SpaceJson) -> LazyArray:
    """Attach a space to an array, and decode it if Minari stored it as JPEG."""
    if len(space.get("shape", ())) >= 2 and len(rows.shape) < 2:  # each row holds the bytes of a JPEG file
        return LazyArray.from_rows(
            len(rows), lambda row: decode_image(rows.read(row, row + 1)[0].tobytes()), space, rows.seekable
        )
    return LazyArray(len(rows), rows.read, seekable=rows.seekable, space=space)


def _open(
    stored_episode: Callable[[int], _Stored],
    leaves: dict[str, list[tuple[Key, Key, SpaceJson]]],
    common: dict[str, Any],
    index: int,
) -> LazyEpisode:
    """Return an episode. Row 0 of the infos becomes its reset info."""
    stored, attributes, notes = stored_episode(index)

    def take(*path: str) -> LazyArray:
        rows = stored.pop(tuple(map(hdf5.key_of, path)))
        return rows if isinstance(rows, LazyArray) else LazyArray.of(rows)

    rewards, own = take("rewards"), json.loads(attributes.get(OWN, "{}"))
    length = len(rewards)
    fields: dict[str, Any] = {
        field: {key: _with_space(take(field, *place), space) for key, place, space in found}
        for field, found in leaves.items()
    }
    if (flat := fields["observations"].pop((), None)) is not None:
        fields["observations"] = {(own["key"],) if own.get("key") else guess_key(flat): flat}
    flags = {name: take(name).read().astype(bool).reshape(length) for name in FLAGS}
    with_reset = {
        key[1:]: rows
        for key, rows in stored.items()
        if key[0] == "infos" and isinstance(rows, LazyArray) and len(rows) == length + 1
    }
    others = sort_leftovers(
        {key: rows for key, rows in stored.items() if key[0] != "infos" or key[1:] not in with_reset}, length
    )
    infos = {key: rows.slice(1, length + 1) for key, rows in with_reset.items()}
    for key, rows in others.infos.items():
        if key_name(key) in own.get("extras", ()) or (name := key[key[0] == "infos" :]) in infos or not name:
            others.extras[key] = rows
        else:
            infos[name] = rows
    infos |= {(name,): LazyArray.of(values) for name, values in flags.items() if values[:-1].any()}
    fields |= {"rewards": rewards, "infos": infos}
    seed = attributes.get("seed")
    meta = own.get("meta") or {
        "seed": seed if isinstance(seed, int) else None,
        "images": guess_images(fields["observations"]),
        "reset_info": as_json(unflatten_dict({key: rows.read(0, 1)[0] for key, rows in with_reset.items()})),
    }
    further = {name: value for name, value in attributes.items() if name not in LAYOUT_ATTRIBUTES}
    meta = common | ({ATTRIBUTES: further} if (further := further | others.attributes) else {}) | meta
    if meta.get("recipe"):  # the spec was made from it, and must not outlive it if the values are changed
        meta.pop("env_spec", None)
    terminated, truncated = (bool(values[-1:].any()) for values in flags.values())
    return LazyEpisode(length, fields.get, terminated, truncated, meta, notes, others.extras)
