"""Reading robomimic's file."""

import json
import re
from pathlib import Path
from typing import Any

import h5py

from envwrap.core.forks import PerProcess
from envwrap.data.errors import error_context, listed
from envwrap.data.files import begins_with
from envwrap.data.formats.envwrap_hdf5.encoding import key_of
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.hdf5 import MAGIC, attribute, dataset_keys, hdf5_rows, names_in, open_file
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, chained, label

OWN = ("obs", "next_obs", "actions", "rewards")  # a demo's other arrays are infos
TEXTS = ("model_file", "ep_meta", "camera_info")
_STATES = "Unlike other infos, states is from before each step"


def recognises(path: Path) -> bool:
    if not begins_with(path, MAGIC):
        return False
    with error_context(path), open_file(path) as file:
        return isinstance(file.get("data"), h5py.Group)


def read(path: Path) -> LazyDataset:
    opener = _Opener(path)
    names = names_in(opener.file()["data"].id)
    demos = sorted(names, key=lambda name: ([int(number) for number in re.findall("[0-9]+", name)], name))
    places, masks, notes = {name: index for index, name in enumerate(demos)}, {}, []
    for mask, members in opener.file().get("mask", {}).items():
        named = set(members.asstr()[()]) if members.size else set()
        masks[key_of(mask)] = sorted(places[name] for name in named & places.keys())
        if absent := sorted(named - places.keys()):
            notes.append(f"Mask {mask} names demos that are not in the file: {listed(absent, 5)}.")
    if demos:
        with error_context(f"Episode 0 ({demos[0]}) in {path}"):
            opener.look_at(demos[0])
    return LazyDataset(demos, opener, masks, notes)


class _Opener:
    """Opening every array of every demo would cost more than reading a few, so one demo shows their kinds."""

    def __init__(self, path: Path) -> None:
        self.file = PerProcess(open_file, path)
        about = self.file()["data"].attrs
        self._legend = json.loads(about.get(legends.ATTRIBUTE, "{}"))
        self._meta = {"fps": self._legend.get("fps")}
        if "env_args" in about:
            self._meta["env_args"] = env_args = json.loads(about["env_args"])
            self._meta["fps"] = self._meta["fps"] or (env_args.get("env_kwargs") or {}).get("control_freq")
        self._arrays: set[Key] = set()
        self._has_states = False

    def _group(self, demo: str) -> Any:
        return h5py.h5g.open(self.file().id, f"data/{demo}".encode())

    def look_at(self, demo: str) -> None:
        group = self._group(demo)
        self._arrays, length = set(dataset_keys(group)), _length(group, names := names_in(group))
        # Other simulators than MuJoCo leave an empty stand-in.
        self._has_states = ("states",) in self._arrays and h5py.h5d.open(group, b"states").shape[:1] == (
            length,
        )
        stored = self._observations(group, names, length)
        self._meta["images"] = legends.restore_observations(stored, self._legend)[1]

    def _keys(self, group: Any, names: list[str], parent: Key) -> list[Key]:
        if all((*parent, name) in self._arrays for name in names):
            return [(name,) for name in names]
        return list(dataset_keys(group, names))

    def _observations(self, group: Any, names: list[str], length: int) -> dict[str, LazyArray]:
        if "obs" not in names:  # a raw file, from before its observations were drawn
            return {"state": hdf5_rows(group, "states", length)} if self._has_states else {}
        now = h5py.h5g.open(group, b"obs")
        stored = {
            label(key): hdf5_rows(now, label(key), length) for key in self._keys(now, names_in(now), ("obs",))
        }
        if not length or "next_obs" not in names:
            return stored
        return {
            name: chained(rows, hdf5_rows(group, f"next_obs/{name}", length).cut(length - 1, length))
            for name, rows in stored.items()
        }

    def _infos(self, group: Any, names: list[str], length: int, derived: list[str]) -> Columns:
        others = [name for name in names if name not in (*OWN, *derived)]
        if not (self._has_states and "obs" in names):
            others = [name for name in others if name != "states"]
        keys = self._keys(group, others, ())
        return {tuple(map(key_of, key)): hdf5_rows(group, label(key), length) for key in keys}

    def __call__(self, demo: str) -> LazyEpisode:
        group, legend = self._group(demo), self._legend
        length = _length(group, names := names_in(group))
        own = json.loads(attribute(group, "envwrap") or "{}") if legend else {}

        def read(field: str) -> Any:
            if field == "observations":
                stored = self._observations(group, names, length)
                return legends.restore_observations(stored, legend)[0] if legend else stored
            if field == "actions":
                return legends.restore_actions(hdf5_rows(group, field, length), legend)
            if field == "rewards" and field in names:
                return hdf5_rows(group, field, length)
            return self._infos(group, names, length, own.get("derived", [])) if field == "infos" else None

        texts = {name: text for name in TEXTS if (text := attribute(group, name)) is not None}
        # `dones` may mark success or the last step, so only envwrap's own attribute tells the ending.
        meta = self._meta | texts | own.get("meta", {})
        notes = [_STATES] if self._has_states and "obs" in names else []
        return LazyEpisode(length, read, own.get("terminated"), own.get("truncated"), meta, notes)


def _length(group: Any, names: list[str]) -> int:
    if "actions" not in names:
        raise ValueError("it has no actions.")
    length: int = h5py.h5d.open(group, b"actions").shape[0]
    if (claimed := attribute(group, "num_samples")) not in (None, length):
        raise ValueError(f"lengths disagree. num_samples is {claimed}, but actions has {length} rows.")
    return length
