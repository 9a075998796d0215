"""robomimic's HDF5 file. Row t holds o[t], a[t] and r[t]; the final observation is only in `next_obs`."""

import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from envwrap.data.editing import has_final, task_name
from envwrap.data.episode import Dataset, Episode
from envwrap.data.files import begins_with
from envwrap.data.formats.native.encoding import hdf5_path, key_of, to_json
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.contract import Format, Target
from envwrap.data.formats.shared.hdf5 import MAGIC, dataset_keys, hdf5_rows, open_file
from envwrap.data.handles import PerProcess
from envwrap.data.problems import blaming, listed
from envwrap.data.rows import Columns, Rows, chained, label, objects

_OWN = ("obs", "next_obs", "actions", "rewards")  # a demo's other arrays are infos
_TEXTS = ("model_file", "ep_meta", "camera_info")
_GYM_ENV = 2


def _recognises(path: Path) -> bool:
    if not begins_with(path, MAGIC):
        return False
    with blaming(path), open_file(path) as file:
        return isinstance(file.get("data"), h5py.Group)


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read(path: Path) -> Dataset:
    handle = PerProcess(open_file, path)
    data = handle()["data"]
    demos = sorted(data, key=lambda name: ([int(number) for number in re.findall("[0-9]+", name)], name))
    places, masks, notes = {name: index for index, name in enumerate(demos)}, {}, []
    for mask, members in handle().get("mask", {}).items():
        names = set(map(_text, members[()]))
        masks[key_of(mask)] = sorted(places[name] for name in names & places.keys())
        if absent := sorted(names - places.keys()):
            notes.append(f"Mask {mask} names demos that are not in the file: {listed(absent, 5)}.")
    legend = json.loads(data.attrs.get(legends.ATTRIBUTE, "{}"))
    meta = {"fps": legend.get("fps")}
    if "env_args" in data.attrs:
        meta["env_args"] = json.loads(data.attrs["env_args"])
        meta["fps"] = meta["fps"] or (meta["env_args"].get("env_kwargs") or {}).get("control_freq")
    if demos:  # once, since opening every array of every demo would cost more than reading a few
        with blaming(f"Episode 0 ({demos[0]}) in {path}"):
            stored = _observations(handle(), demos[0], _length(handle(), demos[0]))
            meta["images"] = legends.restore_observations(stored, legend)[1]
    return Dataset(demos, functools.partial(_open, handle, legend, meta), masks, notes)


def _length(file: Any, demo: str) -> int:
    group = h5py.h5g.open(file.id, f"data/{demo}".encode())
    if b"actions" not in group:
        raise ValueError("it has no actions.")
    length: int = h5py.h5d.open(group, b"actions").shape[0]
    if h5py.h5a.exists(group, b"num_samples"):
        claimed = np.zeros((), np.int64)
        h5py.h5a.open(group, b"num_samples").read(claimed)
        if claimed != length:
            raise ValueError(f"lengths disagree. num_samples is {claimed}, but actions has {length} rows.")
    return length


def _observations(file: Any, demo: str, length: int) -> dict[str, Rows]:
    home = f"data/{demo}"
    group = h5py.h5g.open(file.id, home.encode())
    if b"obs" not in group:  # a raw file, from before its observations were drawn
        return {"state": hdf5_rows(file, f"{home}/states", length)} if b"states" in group else {}
    names = map(label, dataset_keys(h5py.h5g.open(group, b"obs")))
    stored = {name: hdf5_rows(file, f"{home}/obs/{name}", length) for name in names}
    if length and b"next_obs" in group:
        for name, rows in stored.items():
            stored[name] = chained(
                rows, hdf5_rows(file, f"{home}/next_obs/{name}", length).cut(length - 1, length)
            )
    return stored


def _open(handle: PerProcess[Any], legend: legends.Legend, meta: dict[str, Any], demo: str) -> Episode:
    file, home = handle(), f"data/{demo}"
    length, group = _length(file, demo), h5py.Group(h5py.h5g.open(file.id, home.encode()))
    names = [name.decode() for name in group.id]
    own = json.loads(group.attrs.get("envwrap", "{}")) if legend else {}

    def infos() -> Columns:
        others = [name for name in names if name not in (*_OWN, *own.get("derived", ()))]
        keys = dataset_keys(group.id, only=others)
        found = {tuple(map(key_of, key)): hdf5_rows(file, f"{home}/{label(key)}", length) for key in keys}
        if "states" in others and (
            "obs" not in names or h5py.h5d.open(group.id, b"states").shape[0] != length
        ):
            del found["states",]  # it is the observation, or another simulator's empty stand-in
        return found

    def read(field: str) -> Any:
        if field == "observations":
            stored = _observations(file, demo, length)
            return legends.restore_observations(stored, legend)[0] if legend else stored
        if field == "actions":
            return legends.restore_actions(hdf5_rows(file, f"{home}/actions", length), legend)
        if field == "rewards" and field in names:
            return hdf5_rows(file, f"{home}/rewards", length)
        return infos() if field == "infos" else None

    texts = {name: _text(group.attrs[name]) for name in _TEXTS if h5py.h5a.exists(group.id, name.encode())}
    # `dones` may mark success or the last step, so only the attribute that envwrap writes tells the ending.
    return Episode(
        length, read, own.get("terminated"), own.get("truncated"), meta | texts | own.get("meta", {})
    )


def _create(group: Any, name: str, length: int, rows: Rows, image: bool) -> Any:
    packing = {"chunks": (1, *rows.shape), "compression": "gzip", "compression_opts": 1} if image else {}
    return group.create_dataset(name, (length, *rows.shape), rows.dtype, **packing)


def _write_observations(group: Any, episode: Episode, stored: dict[str, Rows]) -> None:
    length, final = len(episode), has_final(episode)
    group.create_group("obs")
    for name, rows in stored.items():
        image = len(rows.shape) >= 3 and rows.row_bytes > 0
        now = _create(group, f"obs/{name}", length, rows, image)
        later = _create(group, f"next_obs/{name}", length, rows, image) if final else None
        start = 0
        for block in rows.blocks():
            stop = start + len(block)
            now[start : min(stop, length)] = block[: length - start]
            if later is not None:
                later[max(start - 1, 0) : stop - 1] = block[start == 0 :]
            start = stop


def _write_demo(group: Any, episode: Episode, target: Target) -> legends.Legend:
    stored, legend = legends.store_observations(episode, image_axis=-1)
    actions, parts = legends.store_actions(episode, target.notes)
    _write_observations(group, episode, stored)
    group["actions"] = actions.read()
    if episode.rewards is not None:
        group["rewards"] = episode.rewards
    for key, rows in episode.columns("infos").items():
        values = rows.read()
        if key[0] in _OWN or not (rows.numeric or all(isinstance(value, str) for value in values)):
            target.notes.add("robomimic cannot hold these infos", [label(key)])
        else:
            group[hdf5_path(key)] = values if rows.numeric else objects([str(value) for value in values])
    derived = [] if "dones" in group else ["dones"]
    if derived:
        group["dones"] = (np.arange(len(episode)) == len(episode) - 1) * int(bool(episode.terminated))
        if episode.terminated is None:
            target.notes.add("The source does not say how episodes ended, so dones is 0 throughout")
    kept = {name: episode.meta[name] for name in ("seed", "reset_info")}
    ending = {"terminated": episode.terminated, "truncated": episode.truncated}
    group.attrs.update(
        num_samples=len(episode), envwrap=to_json({**ending, "derived": derived, "meta": kept})
    )
    group.attrs.update({name: episode.meta[name] for name in _TEXTS if name in episode.meta})
    return legend | parts


def _write(episodes: Iterable[Episode], target: Target) -> None:
    masks: dict[str, list[str]] = {}
    with h5py.File(target.path, "x") as file:
        data, total = file.create_group("data"), 0
        for index, episode in enumerate(episodes):
            legend = _write_demo(data.create_group(f"demo_{index}"), episode, target)
            total += len(episode)
            for mask in episode.meta.get("masks", ()):
                masks.setdefault(mask, []).append(f"demo_{index}")
            if index == 0:
                name = task_name(episode) or "unknown"
                env_args = episode.meta.get(
                    "env_args", {"env_name": name, "type": _GYM_ENV, "env_kwargs": {}}
                )
                data.attrs.update({"env_args": to_json(env_args), legends.ATTRIBUTE: to_json(legend)})
        data.attrs["total"] = total
        for mask, demos in masks.items():
            file[hdf5_path(("mask", mask))] = np.array(demos, "S")


FORMAT = Format(
    "robomimic",
    _recognises,
    _read,
    _write,
    owns=lambda folder: (),
    holds=(
        "final observation",
        "rewards",
        "terminated",
        "truncated",
        "infos",
        "instruction",
        "seed",
        "masks",
        "any mask",
    ),
    is_file=lambda name: True,
)
