"""Writing robomimic's file."""

from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from envwrap.data.editing import has_final, task_name
from envwrap.data.formats.base import Format, Target
from envwrap.data.formats.envwrap_hdf5.encoding import hdf5_path, to_json
from envwrap.data.formats.robomimic import reader
from envwrap.data.formats.shared import legend as legends
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, label, objects

_GYM_ENV = 2


def _create(group: Any, name: str, length: int, rows: LazyArray, image: bool) -> Any:
    packing = {"chunks": (1, *rows.shape), "compression": "gzip", "compression_opts": 1} if image else {}
    return group.create_dataset(name, (length, *rows.shape), rows.dtype, **packing)


def _write_observations(group: Any, episode: LazyEpisode, stored: dict[str, LazyArray]) -> None:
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


def _write_demo(group: Any, episode: LazyEpisode, target: Target) -> legends.Legend:
    stored, legend = legends.store_observations(episode, image_axis=-1)
    actions, parts = legends.store_actions(episode, target.notes)
    _write_observations(group, episode, stored)
    group["actions"] = actions.read()
    if episode.rewards is not None:
        group["rewards"] = episode.rewards
    for key, rows in episode.columns("infos").items():
        values = rows.read()
        if key[0] in reader.OWN or not (rows.numeric or all(isinstance(value, str) for value in values)):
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
    group.attrs.update({name: episode.meta[name] for name in reader.TEXTS if name in episode.meta})
    return legend | parts


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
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
    reader.recognises,
    reader.read,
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
