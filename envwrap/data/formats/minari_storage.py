"""Minari's datasets. Observations and infos have T+1 rows, the first from the reset.

Minari reads only whole episodes, so envwrap reads its HDF5 files directly. Minari itself is used to read its
other files, and to write.
"""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.editing import at_last_step
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.files import read_json
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared.spaces import space_of, without_default_key
from envwrap.data.images import decode_image, guess_images, guess_key
from envwrap.data.json_values import as_json, to_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import (
    Columns,
    Key,
    LazyArray,
    SpaceJson,
    block_ranges,
    key_name,
    object_array,
)

_METADATA = "metadata.json"
_ENVWRAP_ATTRIBUTE = "envwrap"
_SPACES = {"observations": "observation_space", "actions": "action_space"}
_FLAGS = ("terminations", "truncations")
_TOTALS = ("sum", "mean", "std", "min", "max")


def _storage_class() -> Any:
    return import_optional("minari.dataset.minari_storage", "minari").MinariStorage


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data" / _METADATA).is_file() else path


def _detect(path: Path) -> bool:
    file = _data_folder(path) / _METADATA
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


def _read(path: Path) -> Dataset:
    """Open a dataset, and check its number of episodes."""
    folder = _data_folder(path)
    metadata = read_json(folder / _METADATA)
    if not all(name in metadata for name in _SPACES.values()):
        raise ValueError("it does not state its spaces, and envwrap does not run the env that it names.")
    leaves = {field: list(_leaves(json.loads(metadata[name]))) for field, name in _SPACES.items()}
    if metadata.get("data_format", "hdf5") == "hdf5":
        handle = PerProcess(hdf5.open_file, folder / "main_data.hdf5")
        stored, count = functools.partial(_read_hdf5_episode, handle), len(handle())
    else:
        handle = PerProcess(_storage_class().read, folder)
        stored = functools.partial(_read_arrow_episode, handle)
        count = sum(part.name.isdigit() for part in folder.iterdir())
    if count != metadata["total_episodes"]:
        raise ValueError(f"{_METADATA} gives {metadata['total_episodes']} episodes, but there are {count}.")
    return Dataset(LazyDataset(range(count), functools.partial(_open, stored, leaves)))


def _read_hdf5_episode(handle: PerProcess[h5py.File], index: int) -> tuple[Columns, dict[str, Any]]:
    """Return an episode's unread arrays by their paths, and its attributes."""

    def rows(dataset: h5py.Dataset) -> LazyArray:
        """Wrap an h5py dataset. Its rows may be byte strings of any length, as for JPEG."""
        shape, _ = hdf5.checked_layout(dataset.name, dataset.id)
        if dataset.dtype.metadata and dataset.dtype.metadata.get("vlen") == np.uint8:
            return LazyArray(shape[0], lambda start, stop: object_array(list(dataset[start:stop])))
        return hdf5.lazy_rows(handle().id, dataset.name, shape[0])

    group = handle()[f"episode_{index}"]
    datasets = {key: group[key_name(key)] for key in hdf5.dataset_keys(group.id)}
    return {key: rows(dataset) for key, dataset in datasets.items() if dataset.shape}, dict(group.attrs)


def _read_arrow_episode(handle: PerProcess[Any], index: int) -> tuple[Columns, dict[str, Any]]:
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
    return {key: LazyArray.of(values) for key, values in arrays.items() if key != ("id",)}, attributes


def _with_space(rows: LazyArray, space: SpaceJson) -> LazyArray:
    """Attach a space to an array, and decode it if Minari stored it as JPEG."""
    if len(space.get("shape", ())) >= 2 and len(rows.shape) < 2:  # each row holds the bytes of a JPEG file
        return LazyArray.from_rows(
            len(rows), lambda row: decode_image(rows.read(row, row + 1)[0].tobytes()), space, rows.seekable
        )
    return LazyArray(len(rows), rows.read, seekable=rows.seekable, space=space)


def _open(
    stored_episode: Callable[[int], tuple[Columns, dict[str, Any]]],
    leaves: dict[str, list[tuple[Key, Key, SpaceJson]]],
    index: int,
) -> LazyEpisode:
    """Return an episode. Row 0 of the infos becomes its reset info."""
    stored, attributes = stored_episode(index)
    length, own = len(stored["rewards",]), json.loads(attributes.get(_ENVWRAP_ATTRIBUTE, "{}"))
    fields: dict[str, Any] = {
        field: {key: _with_space(stored[field, *place], space) for key, place, space in found}
        for field, found in leaves.items()
    }
    if (flat := fields["observations"].pop((), None)) is not None:
        fields["observations"] = {(own["key"],) if own.get("key") else guess_key(flat): flat}
    infos = {tuple(map(hdf5.key_of, key[1:])): rows for key, rows in stored.items() if key[0] == "infos"}
    with_reset = {key: rows for key, rows in infos.items() if len(rows) == length + 1}
    infos |= {key: rows.slice(1, length + 1) for key, rows in with_reset.items()}
    flags = {name: stored[name,].read().astype(bool).reshape(length) for name in _FLAGS}
    infos |= {(name,): LazyArray.of(values) for name, values in flags.items() if values[:-1].any()}
    fields |= {"rewards": stored["rewards",], "infos": infos}
    seed = attributes.get("seed")
    meta = own.get("meta") or {
        "seed": int(seed) if isinstance(seed, int | np.integer) else None,
        "images": guess_images(fields["observations"]),
        "reset_info": as_json(unflatten_dict({key: rows.read(0, 1)[0] for key, rows in with_reset.items()})),
    }
    terminated, truncated = (bool(values[-1:].any()) for values in flags.values())
    return LazyEpisode(length, fields.get, terminated, truncated, meta)


def _escaped(columns: Columns) -> Columns:
    """Return the columns with keys that are safe as HDF5 names."""
    return {tuple(hdf5.hdf5_path([name]) for name in key): rows for key, rows in columns.items()}


def _infos(episode: LazyEpisode, notes: Notes) -> Columns:
    """Return the infos that Minari can hold, with the reset's as row 0."""
    at_reset, columns = flatten_dict(episode.meta["reset_info"]), {}
    for key, rows in episode.columns("infos").items():
        values = rows.read()
        if not rows.row_bytes or not (rows.numeric or all(isinstance(value, str) for value in values)):
            notes.add("Minari cannot hold these infos", [key_name(key)])
            continue
        first = np.asarray(at_reset.get(key))
        if first.shape != rows.shape or first.dtype.kind not in ("biuf" if rows.numeric else "U"):
            notes.add("Minari's infos begin with the reset's, so row 0 is blank in these", [key_name(key)])
            first = np.full(rows.shape, 0 if rows.numeric else "")
        columns[key] = LazyArray.of(np.concatenate([first[None].astype(rows.dtype), values]))
    return columns


def _buffers(episode: LazyEpisode, index: int, notes: Notes) -> Iterator[Any]:
    """Yield an episode as Minari's buffers, a block of steps each. It joins those that share an id."""
    assert episode.rewards is not None
    length, seed = len(episode), episode.meta["seed"]
    buffer_class = import_optional("minari.data_collector", "minari").EpisodeBuffer
    observations = without_default_key(episode.columns("observations"))
    with_final = {"observations": observations, "infos": _infos(episode, notes)}
    fields = with_final | {"actions": episode.columns("actions")}
    fields["rewards"] = {(): LazyArray.of(episode.rewards)}
    for name, flag in zip(_FLAGS, (episode.terminated, episode.truncated), strict=True):
        fields[name] = {(): LazyArray.of(at_last_step(episode, flag))}
    for start, stop in block_ranges(length, observations.values()):
        blocks = {}
        for field, columns in fields.items():
            end = stop + (stop == length and field in with_final)
            arrays = {key: rows.read(start, end) for key, rows in _escaped(columns).items()}
            blocks[field] = unflatten_dict(arrays)
        fits = start == 0 and isinstance(seed, int) and seed.bit_length() < 64
        yield buffer_class(id=index, seed=seed if fits else None, **blocks)


def _attributes(episode: LazyEpisode) -> dict[str, Any]:
    """Return an episode's attributes: Minari's totals, and what envwrap needs to read it back."""
    assert episode.rewards is not None
    own = {
        "meta": {name: episode.meta[name] for name in ("seed", "recipe", "fps", "images", "reset_info")},
        "key": next(map(key_name, episode.columns("observations")), None),
    }
    totals = {f"rewards_{name}": float(getattr(np, name)(episode.rewards)) for name in _TOTALS}
    return {"total_steps": len(episode), _ENVWRAP_ATTRIBUTE: to_json(own), **totals}


def _write(episodes: Iterable[Episode], output: Output) -> None:
    """Write a dataset through Minari's storage, with an id made from the folder's name."""
    minari, remaining, attributes = import_optional("minari", "minari"), map(as_lazy, episodes), []
    first = next(remaining)
    fields = without_default_key(first.columns("observations")), first.columns("actions")
    spaces = [space_of(_escaped(columns)) for columns in fields]
    storage = _storage_class().new(output.path / "data", *spaces, jpeg_encoding=False)

    def buffers() -> Iterator[Any]:
        for index, episode in enumerate(itertools.chain([first], remaining)):
            yield from _buffers(episode, index, output.notes)
            attributes.append(_attributes(episode))

    storage.update_episodes(buffers())
    storage.update_episode_metadata(attributes)
    name = re.sub(r"[^\w-]", "_", output.path.name)
    name += "" if re.search(r".-v\d+$", name) else "-v0"
    storage.update_metadata({"dataset_id": name, "minari_version": minari.__version__})


FORMAT = FormatSpec(
    "minari",
    detect=_detect,
    read=_read,
    write=_write,
    holds=("truncated", "infos", "text_observations", "seed", "recipe"),
    needs=("final_observation", "rewards", "terminated"),
    files=("data/metadata.json", _METADATA, "main_data.hdf5"),
    libraries={"minari": "minari"},
)
