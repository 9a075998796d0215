"""Writing robomimic's file."""

from collections.abc import Iterable

import h5py
import numpy as np

from envwrap.data.editing import at_last_step, has_final_obs, task_name
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.formats.base import Output
from envwrap.data.formats.robomimic import reader
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.json_values import to_json
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, key_name, object_array

_GYM_ENV = 2  # robomimic's number for the type of a Gym env
_COMPRESSION = {"compression": "gzip", "compression_opts": 1}


def _write_observations(group: h5py.Group, episode: LazyEpisode, stored: dict[str, LazyArray]) -> None:
    """Write `obs`, and also `next_obs` if there is a final observation. Images are compressed."""
    homes = ("obs", "next_obs") if has_final_obs(episode) else ("obs",)
    group.create_group("obs")
    for name, rows in stored.items():
        shape, is_image = (len(episode), *rows.shape), len(rows.shape) >= 3 and rows.row_bytes > 0
        packing = {"chunks": (1, *rows.shape), **_COMPRESSION} if is_image else {}
        datasets = [group.create_dataset(f"{home}/{name}", shape, rows.dtype, **packing) for home in homes]
        written = [0, 0]
        for blocks in rows.transition_blocks(len(episode)):
            for index, dataset in enumerate(datasets):
                dataset[written[index] : written[index] + len(blocks[index])] = blocks[index]
                written[index] += len(blocks[index])


def _write_demo(group: h5py.Group, episode: LazyEpisode, output: Output) -> key_maps.KeyMap:
    """Write one episode into its group, and return its key map."""
    stored, key_map = key_maps.store_observations(episode, image_axis=-1)
    actions, parts = key_maps.store_actions(episode, output.notes)
    _write_observations(group, episode, stored)
    group["actions"] = actions.read()
    if episode.rewards is not None:
        group["rewards"] = episode.rewards
    for key, rows in episode.columns("infos").items():
        values = rows.read()
        if key[0] in reader.CORE_ARRAYS or not (
            rows.numeric or all(isinstance(value, str) for value in values)
        ):
            output.notes.add("robomimic cannot hold these infos", [key_name(key)])
        else:
            group[hdf5_path(key)] = values if rows.numeric else object_array([str(value) for value in values])
    derived = [] if "dones" in group else ["dones"]
    if derived:
        group["dones"] = at_last_step(episode, episode.terminated).astype(int)
        if episode.terminated is None:
            output.notes.add("The source does not say how episodes ended, so dones is 0 throughout")
    kept = {name: episode.meta[name] for name in ("seed", "reset_info")}
    ending = {"terminated": episode.terminated, "truncated": episode.truncated}
    own = to_json({**ending, "derived": derived, "meta": kept})
    group.attrs.update(num_samples=len(episode), envwrap=own)
    group.attrs.update({name: episode.meta[name] for name in reader.TEXT_ATTRIBUTES if name in episode.meta})
    return key_map | parts


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write all episodes, their masks and `env_args` to one file."""
    masks: dict[str, list[str]] = {}
    with h5py.File(output.path, "x") as file:
        data, total = file.create_group("data"), 0
        for index, episode in enumerate(map(as_lazy, episodes)):
            key_map = _write_demo(data.create_group(f"demo_{index}"), episode, output)
            total += len(episode)
            for mask in episode.meta.get("masks", ()):
                masks.setdefault(mask, []).append(f"demo_{index}")
            if index == 0:
                default = {"env_name": task_name(episode) or "unknown", "type": _GYM_ENV, "env_kwargs": {}}
                env_args = episode.meta.get("env_args", default)
                data.attrs.update({"env_args": to_json(env_args), key_maps.ATTRIBUTE: to_json(key_map)})
        data.attrs["total"] = total
        for mask, demos in masks.items():
            file[hdf5_path(("mask", mask))] = np.array(demos, "S")
