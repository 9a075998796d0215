"""Reading robomimic's file."""

import json
import re
from pathlib import Path
from typing import Any

import h5py

from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset
from envwrap.data.errors import error_context, join_names
from envwrap.data.files import begins_with
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, key_name

CORE_ARRAYS = ("obs", "next_obs", "actions", "rewards")  # a demo's other arrays are infos
TEXT_ATTRIBUTES = ("model_file", "ep_meta", "camera_info")
_STATES = "Unlike other infos, states is from before each step"


def detect(path: Path) -> bool:
    """Return whether a path is an HDF5 file with a group `data`."""
    if not begins_with(path, hdf5.MAGIC):
        return False
    with error_context(path), hdf5.open_file(path) as file:
        return isinstance(file.get("data"), h5py.Group)


def read(path: Path) -> Dataset:
    """Open a file, with its demos in numeric order and its masks."""
    reader = _DemoReader(path)
    names = hdf5.member_names(reader.file()["data"].id)
    demos = sorted(names, key=lambda name: ([int(number) for number in re.findall("[0-9]+", name)], name))
    places, masks, notes = {name: index for index, name in enumerate(demos)}, {}, []
    for mask, members in reader.file().get("mask", {}).items():
        named = set(members.asstr()[()]) if members.size else set()
        masks[hdf5.key_of(mask)] = sorted(places[name] for name in named & places.keys())
        if absent := sorted(named - places.keys()):
            notes.append(f"Mask {mask} names demos that are not in the file: {join_names(absent, 5)}.")
    if demos:
        with error_context(f"Episode 0 ({demos[0]}) in {path}"):
            reader.inspect_first(demos[0])
    return Dataset(LazyDataset(demos, reader, masks, notes))


class _DemoReader:
    """Opens demos by name.

    Opening every array of every demo would cost more than reading a few, so the first demo shows which names
    are arrays.
    """

    def __init__(self, path: Path) -> None:
        self.file = PerProcess(hdf5.open_file, path)
        about = self.file()["data"].attrs
        self._key_map = json.loads(about.get(key_maps.ATTRIBUTE, "{}"))
        self._meta = {"fps": self._key_map.get("fps")}
        if "env_args" in about:
            self._meta["env_args"] = env_args = json.loads(about["env_args"])
            self._meta["fps"] = self._meta["fps"] or (env_args.get("env_kwargs") or {}).get("control_freq")
        self._arrays: set[Key] = set()
        self._has_states = False

    def _group(self, demo: str) -> h5py.h5g.GroupID:
        return h5py.h5g.open(self.file().id, f"data/{demo}".encode())

    def inspect_first(self, demo: str) -> None:
        """Learn from the first demo which arrays there are, and which are images."""
        group = self._group(demo)
        length = _length(group, names := hdf5.member_names(group))
        self._arrays = set(hdf5.dataset_keys(group))
        # Simulators other than MuJoCo leave an empty `states`.
        states_shape = h5py.h5d.open(group, b"states").shape if ("states",) in self._arrays else ()
        self._has_states = states_shape[:1] == (length,)
        stored = self._observations(group, names, length)
        self._meta["images"] = key_maps.restore_observations(stored, self._key_map)[1]

    def _keys(self, group: h5py.h5g.GroupID, names: list[str], parent: Key) -> list[Key]:
        """Return the keys of the arrays under these names. Only names new since the first demo are opened."""
        if all((*parent, name) in self._arrays for name in names):
            return [(name,) for name in names]
        return list(hdf5.dataset_keys(group, names))

    def _observations(self, group: h5py.h5g.GroupID, names: list[str], length: int) -> dict[str, LazyArray]:
        """Return a demo's observations by their stored names, with the final one from `next_obs`."""
        if "obs" not in names:  # a raw file, from before its observations were rendered
            return {"state": hdf5.lazy_rows(group, "states", length)} if self._has_states else {}
        now = h5py.h5g.open(group, b"obs")
        stored = {
            key_name(key): hdf5.lazy_rows(now, key_name(key), length)
            for key in self._keys(now, hdf5.member_names(now), ("obs",))
        }
        if length and "next_obs" in names:
            for name, rows in stored.items():
                later = hdf5.lazy_rows(group, f"next_obs/{name}", length)
                stored[name] = rows.concat(later.slice(length - 1, length))
        return stored

    def _infos(self, group: h5py.h5g.GroupID, names: list[str], length: int, derived: list[str]) -> Columns:
        """Return a demo's other arrays, without those that envwrap's writer `derived`."""
        others = [name for name in names if name not in (*CORE_ARRAYS, *derived)]
        if not (self._has_states and "obs" in names):
            others = [name for name in others if name != "states"]
        keys = self._keys(group, others, ())
        return {tuple(map(hdf5.key_of, key)): hdf5.lazy_rows(group, key_name(key), length) for key in keys}

    def __call__(self, demo: str) -> LazyEpisode:
        group, key_map = self._group(demo), self._key_map
        length = _length(group, names := hdf5.member_names(group))
        own = json.loads(hdf5.read_attribute(group, "envwrap") or "{}") if key_map else {}

        def read(field: str) -> Any:
            """Return one field of the demo as lazy arrays, or None if it has none."""
            if field == "observations":
                stored = self._observations(group, names, length)
                return key_maps.restore_observations(stored, key_map)[0] if key_map else stored
            if field == "actions":
                return key_maps.restore_actions(hdf5.lazy_rows(group, field, length), key_map)
            if field == "rewards" and field in names:
                return hdf5.lazy_rows(group, field, length)
            return self._infos(group, names, length, own.get("derived", [])) if field == "infos" else None

        texts = {
            name: text for name in TEXT_ATTRIBUTES if (text := hdf5.read_attribute(group, name)) is not None
        }
        # `dones` may mark success or the last step, so only envwrap's own attribute tells the ending.
        meta = self._meta | texts | own.get("meta", {})
        notes = [_STATES] if self._has_states and "obs" in names else []
        return LazyEpisode(length, read, own.get("terminated"), own.get("truncated"), meta, notes)


def _length(group: h5py.h5g.GroupID, names: list[str]) -> int:
    """Return a demo's number of steps, checked against `num_samples`."""
    if "actions" not in names:
        raise ValueError("it has no actions.")
    length: int = h5py.h5d.open(group, b"actions").shape[0]
    if (claimed := hdf5.read_attribute(group, "num_samples")) not in (None, length):
        raise ValueError(f"lengths disagree. num_samples is {claimed}, but actions has {length} rows.")
    return length
