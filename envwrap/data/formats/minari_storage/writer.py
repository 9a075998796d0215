"""Writing datasets that `minari.load_dataset` loads."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from envwrap.core.extras import import_optional
from envwrap.core.spaces import Space, ordered_dict
from envwrap.core.tree import flatten_dict, unflatten_dict
from envwrap.data.editing import at_last_step
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES, further_meta
from envwrap.data.files import read_json
from envwrap.data.formats.base import Output
from envwrap.data.formats.minari_storage import reader
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared.hdf5_members import write_arrays
from envwrap.data.formats.shared.hdf5_tree import write_attributes
from envwrap.data.formats.shared.hdf5_writing import checkpoint, open_to_write
from envwrap.data.formats.shared.spaces import space_of, without_default_key
from envwrap.data.json_values import to_json
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, block_ranges, key_name


def _escaped(columns: Columns) -> Columns:
    """Return the columns with keys that are safe as HDF5 names."""
    return {tuple(hdf5.hdf5_path([name]) for name in key): rows for key, rows in columns.items()}


def _is_flag(key: Key, rows: LazyArray) -> bool:
    """Return whether an info is one of Minari's flags, which the reader keeps if it is set before the end."""
    is_named = key_name(key) in reader.FLAGS and rows.dtype.kind == "b" and not rows.shape
    return is_named and bool(rows.read()[:-1].any())


def _infos(episode: LazyEpisode, notes: Notes) -> Columns:
    """Return the infos that Minari can hold, with the reset's as row 0."""
    at_reset, columns = flatten_dict(episode.meta["reset_info"]), {}
    for key, rows in episode.columns("infos").items():
        if _is_flag(key, rows):
            continue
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


def _observations(episode: LazyEpisode) -> Columns:
    """Return the observations as the env gives them: a single array has no key."""
    columns = episode.columns("observations")
    return (
        columns if "observations" in episode.meta.get(reader.LEFTOVERS, ()) else without_default_key(columns)
    )


def _with_tuples(node: Any, name: str, containers: Mapping[str, str]) -> Any:
    """Return a space, or a dict of arrays, with a tuple wherever Minari's dataset had one."""
    if not isinstance(node, dict | spaces.Dict):
        return node
    parts = {key: _with_tuples(part, f"{name}/{key}", containers) for key, part in node.items()}
    is_tuple = containers.get(name) == "Tuple" and list(parts) == list(map(str, range(len(parts))))
    if isinstance(node, dict):
        return tuple(parts.values()) if is_tuple else parts
    return spaces.Tuple(parts.values()) if is_tuple else ordered_dict(parts)


def _env_spec(episode: LazyEpisode) -> dict[str, Any] | None:
    """Return the Gymnasium spec, as JSON values, from which `recover_environment` makes the env."""
    spec: dict[str, Any] | None = episode.meta.get("env_spec")
    if recipe := episode.meta["recipe"]:
        name = re.sub(r"[^\w.-]", "_", str(recipe.get("name")))
        made = EnvSpec(
            f"{name}-v0", "envwrap.gym:make", order_enforce=False, disable_env_checker=True, kwargs=recipe
        )
        spec = json.loads(made.to_json())
    return spec


def _append(group: h5py.Group, name: str, node: Any) -> None:
    """Append an array's rows, or those of a dict or tuple of arrays, laid out as Minari's storage does it."""
    if isinstance(node, tuple):
        node = {f"_index_{index}": part for index, part in enumerate(node)}
    if isinstance(node, dict):
        members = group.require_group(name)
        for key, part in node.items():
            _append(members, key, part)
    elif name in group:
        dataset = group[name]
        dataset.resize(len(dataset) + len(node), 0)
        dataset[-len(node) :] = node
    else:
        dtype = h5py.string_dtype() if node.dtype.kind in "OU" else None
        group.create_dataset(name, data=node, dtype=dtype, chunks=True, maxshape=(None, *node.shape[1:]))


class _MinariWriter:
    """Writes the episodes, and has Minari's storage describe them.

    The storage would open the HDF5 file itself, and so hide failed writes.
    """

    def __init__(self, first: LazyEpisode, output: Output) -> None:
        self._path, self._notes = output.path, output.notes
        self._containers = first.meta.get(reader.LEFTOVERS, {})
        about = first.meta.get(DATASET_ATTRIBUTES) or {}
        self._about = {name: value for name, value in about.items() if name not in reader.LAYOUT_METADATA}
        self._spec = _env_spec(first)
        observed, acted = (
            self._space("observations", _observations(first)),
            self._space("actions", first.columns("actions")),
        )
        self._storage = reader.storage_class().new(output.path / "data", observed, acted, jpeg_encoding=False)

    def _space(self, field: str, columns: Columns) -> Space:
        space: Space = _with_tuples(space_of(_escaped(columns)), field, self._containers)
        return space

    def write_episodes(self, episodes: Iterable[LazyEpisode]) -> None:
        """Write the HDF5 file, and give the storage its totals."""
        path, count, steps = self._path / "data" / reader.MAIN_FILE, 0, 0
        path.unlink()  # the storage leaves an empty one
        with open_to_write(path, track_order=True) as file:
            for episode in episodes:
                group = file.create_group(f"episode_{count}")
                group.attrs["id"] = count
                self._write_steps(group, episode)
                self._complete(group, episode)
                count, steps = count + 1, steps + len(episode)
        totals = {"total_steps": steps, "total_episodes": count, "dataset_size": self._storage.get_size()}
        self._storage.update_metadata(totals)

    def _write_steps(self, group: h5py.Group, episode: LazyEpisode) -> None:
        """Write an episode's seed, and its arrays a block of steps at a time."""
        assert episode.rewards is not None
        length, seed, observations = len(episode), episode.meta["seed"], _observations(episode)
        if isinstance(seed, int) and seed.bit_length() < 64:
            group.attrs["seed"] = seed
        with_final = {"observations": observations, "infos": _infos(episode, self._notes)}
        fields = with_final | {"actions": episode.columns("actions")}
        fields["rewards"] = {(): LazyArray.of(episode.rewards)}
        for name, flag in zip(reader.FLAGS, (episode.terminated, episode.truncated), strict=True):
            flags = at_last_step(episode, flag)
            if (rows := episode.columns("infos").get((name,))) and _is_flag((name,), rows):
                flags[:-1] = rows.read()[:-1]
            fields[name] = {(): LazyArray.of(flags)}
        for start, stop in block_ranges(length, observations.values()):
            checkpoint()
            for field, columns in fields.items():
                end = stop + (stop == length and field in with_final)
                arrays = {key: rows.read(start, end) for key, rows in _escaped(columns).items()}
                _append(group, field, _with_tuples(unflatten_dict(arrays), field, self._containers))

    def _complete(self, group: h5py.Group, episode: LazyEpisode) -> None:
        """Add an episode's extras and attributes, Minari's totals, and what envwrap needs to read it back."""
        assert episode.rewards is not None
        meta, reserved = episode.meta, ("observations", "actions", "rewards", *reader.FLAGS)
        extras = write_arrays(group, episode.columns(EXTRAS), "minari", EXTRAS, self._notes, reserved)
        stored = {DATASET_ATTRIBUTES: self._about, "env_spec": self._spec}
        if write_attributes(group, meta.get(ATTRIBUTES) or {}, reader.LAYOUT_ATTRIBUTES):
            stored[ATTRIBUTES] = meta.get(ATTRIBUTES)
        if _env_spec(episode) != self._spec:
            self._notes.add("The episodes differ in their env, and recover_environment() gives the first's")
        kept = {name: value for name, value in further_meta(episode).items() if value != stored.get(name)}
        kept |= {name: meta[name] for name in ("seed", "recipe", "fps", "images", "reset_info")}
        own = {
            "meta": kept,
            "key": next(map(key_name, episode.columns("observations")), None),
            "extras": extras,
        }
        totals = {f"rewards_{name}": float(getattr(np, name)(episode.rewards)) for name in reader.TOTALS}
        group.attrs.update({"total_steps": len(episode), reader.OWN: to_json(own), **totals})

    def finish(self) -> None:
        """Complete `metadata.json`, with an id made from the folder's name."""
        name = re.sub(r"[^\w-]", "_", self._path.name)
        name += "" if re.search(r".-v\d+$", name) else "-v0"
        about = self._about | {
            "dataset_id": name,
            "minari_version": import_optional("minari", "minari").__version__,
        }
        if self._spec:
            about["env_spec"] = json.dumps(self._spec)
        else:
            self._notes.add(
                "There is no recipe or Gymnasium spec, so recover_environment() cannot make the env"
            )
        path = self._path / "data" / reader.METADATA
        path.write_text(json.dumps(read_json(path) | about))


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write a dataset, with its images stored without loss."""
    remaining = map(as_lazy, episodes)
    first = next(remaining)
    writer = _MinariWriter(first, output)
    writer.write_episodes(itertools.chain([first], remaining))
    writer.finish()
