"""Minari's datasets. Observations and infos have T+1 rows, the first from the reset.

Minari reads whole episodes only, so its HDF5 files are read directly. It reads its other files, and writes.
"""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.errors import Notes
from envwrap.data.files import read_json
from envwrap.data.formats.base import Format, Target, matching
from envwrap.data.formats.envwrap_hdf5.encoding import as_json, hdf5_path, key_of, to_json
from envwrap.data.formats.shared.hdf5 import checked_layout, dataset_keys, hdf5_rows, open_file
from envwrap.data.formats.shared.spaces import as_the_env_gave, joined, leaf_space
from envwrap.data.images import decoded, guess_axis, guess_images
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, Space, label, objects, one_by_one, spans

_METADATA = "metadata.json"
_OWN = "envwrap"
_SPACES = {"observations": "observation_space", "actions": "action_space"}
_FLAGS = ("terminations", "truncations")


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data" / _METADATA).is_file() else path


def _recognises(path: Path) -> bool:
    file = _data_folder(path) / _METADATA
    return file.is_file() and "total_episodes" in read_json(file)


def _leaves(space: Space, key: Key = (), place: Key = ()) -> Iterator[tuple[Key, Key, Space]]:
    """Each leaf's key, its place in an episode, and its space."""
    if space["type"] == "Dict":
        for name, part in space["subspaces"].items():
            yield from _leaves(part, (*key, key_of(name)), (*place, name))
    elif space["type"] == "Tuple":
        for index, part in enumerate(space["subspaces"]):
            yield from _leaves(part, (*key, str(index)), (*place, f"_index_{index}"))
    else:
        yield key, place, {**space, "n": space.get("nvec", space.get("n"))}


def _read(path: Path) -> LazyDataset:
    folder = _data_folder(path)
    metadata = read_json(folder / _METADATA)
    if not all(name in metadata for name in _SPACES.values()):
        raise ValueError("it does not state its spaces, and envwrap does not run the env that it names.")
    leaves = {field: list(_leaves(json.loads(metadata[name]))) for field, name in _SPACES.items()}
    if metadata.get("data_format", "hdf5") == "hdf5":
        handle = PerProcess(open_file, folder / "main_data.hdf5")
        stored, count = functools.partial(_in_hdf5, handle), len(handle())
    else:
        handle = PerProcess(
            import_optional("minari.dataset.minari_storage", "minari").MinariStorage.read, folder
        )
        stored, count = (
            functools.partial(_in_arrow, handle),
            sum(part.name.isdigit() for part in folder.iterdir()),
        )
    if count != metadata["total_episodes"]:
        raise ValueError(f"{_METADATA} gives {metadata['total_episodes']} episodes, but there are {count}.")
    return LazyDataset(range(count), functools.partial(_open, stored, leaves))


def _in_hdf5(handle: PerProcess[Any], index: int) -> tuple[Columns, dict[str, Any]]:
    def rows(dataset: Any) -> LazyArray:
        shape, _ = checked_layout(dataset.name, dataset.id)
        plain = hdf5_rows(handle().id, dataset.name, shape[0])
        if dataset.dtype.metadata and dataset.dtype.metadata.get("vlen") == np.uint8:
            return LazyArray(shape[0], lambda start, stop: objects(list(dataset[start:stop])))
        return plain

    group = handle()[f"episode_{index}"]
    datasets = {key: group[label(key)] for key in dataset_keys(group.id)}
    return {key: rows(dataset) for key, dataset in datasets.items() if dataset.shape}, dict(group.attrs)


def _in_arrow(handle: PerProcess[Any], index: int) -> tuple[Columns, dict[str, Any]]:
    def named(node: Any) -> Any:
        node = {f"_index_{at}": part for at, part in enumerate(node)} if isinstance(node, tuple) else node
        return {name: named(part) for name, part in node.items()} if isinstance(node, dict) else node

    (episode,), (attributes,) = handle().get_episodes([index]), handle().get_episode_metadata([index])
    if len(episode["rewards"]) != attributes["total_steps"]:
        raise ValueError(
            f"lengths disagree. It claims {attributes['total_steps']} steps, but Minari reads others."
        )
    return {
        key: LazyArray.of(values) for key, values in flatten_dict(named(episode)).items() if key != ("id",)
    }, attributes


def _with_space(rows: LazyArray, space: Space) -> LazyArray:
    def picture(index: int) -> Array:
        return decoded(rows.read(index, index + 1)[0].tobytes())

    if len(space.get("shape", ())) >= 2 and len(rows.shape) < 2:  # JPEG, one file a row
        return one_by_one(len(rows), picture, space, rows.seekable)
    return LazyArray(len(rows), rows.read, seekable=rows.seekable, space=space)


def _open(
    stored_episode: Callable[[int], tuple[Columns, dict[str, Any]]],
    leaves: dict[str, list[tuple[Key, Key, Space]]],
    index: int,
) -> LazyEpisode:
    stored, attributes = stored_episode(index)
    length, own = len(stored["rewards",]), json.loads(attributes.get(_OWN, "{}"))
    fields: dict[str, Any] = {
        field: {key: _with_space(stored[field, *place], space) for key, place, space in found}
        for field, found in leaves.items()
    }
    if (flat := fields["observations"].pop((), None)) is not None:
        fields["observations"] = {
            (own.get("key") or ("state" if guess_axis("", flat) is None else "pixels"),): flat
        }
    infos = {tuple(map(key_of, key[1:])): rows for key, rows in stored.items() if key[0] == "infos"}
    with_reset = {key: rows for key, rows in infos.items() if len(rows) == length + 1}
    infos |= {key: rows.cut(1, length + 1) for key, rows in with_reset.items()}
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
    return {tuple(hdf5_path([name]) for name in key): rows for key, rows in columns.items()}


def _infos(episode: LazyEpisode, notes: Notes) -> Columns:
    at_reset, columns = flatten_dict(episode.meta["reset_info"]), {}
    for key, rows in episode.columns("infos").items():
        values = rows.read()
        if not rows.row_bytes or not (rows.numeric or all(isinstance(value, str) for value in values)):
            notes.add("Minari cannot hold these infos", [label(key)])
            continue
        first = np.asarray(at_reset.get(key))
        if first.shape != rows.shape or first.dtype.kind not in ("biuf" if rows.numeric else "U"):
            notes.add("Minari's infos begin with the reset's, so row 0 is blank in these", [label(key)])
            first = np.full(rows.shape, 0 if rows.numeric else "")
        columns[key] = LazyArray.of(np.concatenate([first[None].astype(rows.dtype), values]))
    return columns


def _buffers(episode: LazyEpisode, index: int, notes: Notes) -> Iterator[Any]:
    """Minari appends the buffers that share an id, so a long episode goes in pieces."""
    length, seed = len(episode), episode.meta["seed"]
    last = np.arange(length) == length - 1
    each_frame = {
        "observations": as_the_env_gave(episode.columns("observations")),
        "infos": _infos(episode, notes),
    }
    flags = last & bool(episode.terminated), last & bool(episode.truncated)
    numbers = {"rewards": episode.rewards, **dict(zip(_FLAGS, flags, strict=True))}
    fields: dict[str, Any] = (
        each_frame
        | {"actions": episode.columns("actions")}
        | {name: {(): LazyArray.of(values)} for name, values in numbers.items()}
    )
    for start, stop in spans(length, sum(rows.row_bytes for rows in each_frame["observations"].values())):
        blocks = {}
        for field, columns in fields.items():
            end = stop + (stop == length and field in each_frame)
            blocks[field] = unflatten_dict(
                {key: rows.read(start, end) for key, rows in _escaped(columns).items()}
            )
        fits = start == 0 and isinstance(seed, int) and seed.bit_length() < 64
        yield import_optional("minari.data_collector", "minari").EpisodeBuffer(
            id=index, seed=seed if fits else None, **blocks
        )


def _attributes(episode: LazyEpisode) -> dict[str, Any]:
    assert episode.rewards is not None
    own = {
        "meta": {name: episode.meta[name] for name in ("seed", "recipe", "fps", "images", "reset_info")},
        "key": next(map(label, episode.columns("observations")), None),
    }
    totals = {
        f"rewards_{name}": float(getattr(episode.rewards, name)())
        for name in ("sum", "mean", "std", "min", "max")
    }
    return {"total_steps": len(episode), _OWN: to_json(own), **totals}


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    minari, remaining, attributes = import_optional("minari", "minari"), iter(episodes), []
    first = next(remaining)
    fields = as_the_env_gave(first.columns("observations")), first.columns("actions")
    spaces = [
        joined({key: leaf_space(rows) for key, rows in _escaped(columns).items()}) for columns in fields
    ]
    target.path.mkdir()
    storage = minari.dataset.minari_storage.MinariStorage.new(
        target.path / "data", *spaces, jpeg_encoding=False
    )

    def buffers() -> Iterator[Any]:
        for index, episode in enumerate(itertools.chain([first], remaining)):
            yield from _buffers(episode, index, target.notes)
            attributes.append(_attributes(episode))

    storage.update_episodes(buffers())
    storage.update_episode_metadata(attributes)
    name = re.sub(r"[^\w-]", "_", target.path.name)
    name += "" if re.search(r".-v\d+$", name) else "-v0"
    storage.update_metadata({"dataset_id": name, "minari_version": minari.__version__})


FORMAT = Format(
    "minari",
    _recognises,
    _read,
    _write,
    owns=matching("data/metadata.json", _METADATA, "main_data.hdf5"),
    holds=(
        "final observation",
        "rewards",
        "terminated",
        "truncated",
        "infos",
        "instruction",
        "text",
        "seed",
        "recipe",
    ),
    libraries={"minari": "minari"},
    needs=("actions", "final observation", "rewards", "terminated"),
)
