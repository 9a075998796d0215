"""Writing robomimic's file."""

from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np

from envwrap.core.batch import SUCCESS_KEY
from envwrap.data.editing import INSTRUCTION_KEY, at_last_step, has_final_obs, replace_fields, task_name
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES, WHOLE_DATASET, further_meta
from envwrap.data.files import safe_name
from envwrap.data.formats.base import Output
from envwrap.data.formats.robomimic import attributes, reader
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.carrying import CommonExtras
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.formats.shared.hdf5_members import write_arrays
from envwrap.data.formats.shared.hdf5_tree import write_attributes
from envwrap.data.formats.shared.hdf5_writing import checkpoint, open_to_write
from envwrap.data.json_values import to_json
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import Columns, LazyArray

_GYM_ENV = 2  # robomimic's number for the type of a Gym env
_COMPRESSION = {"compression": "gzip", "compression_opts": 1}
_PICTURE_BYTES = 1024  # a smaller matrix is not worth a compressed chunk of its own


def _packing(rows: LazyArray) -> dict[str, Any]:
    """Return h5py's options for an array. Images, depth and masks are compressed, a frame at a time."""
    if len(rows.shape) < 2 or rows.row_bytes < (_PICTURE_BYTES if len(rows.shape) == 2 else 1):
        return {}
    return {"chunks": (1, *rows.shape), "shuffle": rows.dtype.itemsize > 1, **_COMPRESSION}


def _write_observations(group: h5py.Group, episode: LazyEpisode) -> key_maps.KeyMap:
    """Write `obs`, and also `next_obs` if there is a final observation. Return their key map."""
    stored, key_map = key_maps.store_observations(episode, image_axis=-1)
    homes = ("obs", "next_obs") if has_final_obs(episode) else ("obs",)
    group.create_group("obs")
    for entry in key_map["observations"]:
        rows, (path, *deeper) = stored[entry["names"][0]], entry["key"]
        parts = path.split(
            "/"
        )  # the reader gives an array in a group, such as Isaac Lab's, its path as a key
        if parts[1:] and not deeper and parts[0] not in stored and parts == list(map(safe_name, parts)):
            entry["names"] = [path]
        name, shape, packing = entry["names"][0], (len(episode), *rows.shape), _packing(rows)
        datasets = [group.create_dataset(f"{home}/{name}", shape, rows.dtype, **packing) for home in homes]
        written = [0, 0]
        for blocks in rows.transition_blocks(len(episode)):
            checkpoint()
            for index, dataset in enumerate(datasets):
                dataset[written[index] : written[index] + len(blocks[index])] = blocks[index]
                written[index] += len(blocks[index])
    return key_map


def _env_args(episode: LazyEpisode) -> dict[str, Any]:
    """Return the env's name and settings: the source's own, or else from a Gymnasium spec or the recipe."""
    if own := episode.meta.get("env_args"):
        return dict(own)
    spec = episode.meta.get("env_spec") or {}
    options = {name: value for name, value in (episode.meta["recipe"] or {}).items() if name != "name"}
    name = task_name(episode) or spec.get("id") or "unknown"
    return {"env_name": name, "type": _GYM_ENV, "env_kwargs": options or spec.get("kwargs", {})}


class _FileWriter:
    """Adds demos to a file. The first episode gives what the file says of them all."""

    def __init__(self, file: h5py.File, notes: Notes) -> None:
        self._file, self._notes, self._data = file, notes, file.create_group("data")
        self._common_extras = CommonExtras("robomimic", notes)
        self._masks: dict[str, list[str]] = {}
        self._count = self._steps = 0
        self._common: dict[str, Any] = {}  # the entries of `meta` that the file's attributes give

    def add(self, episode: LazyEpisode) -> None:
        """Write one episode as the next demo."""
        notes, group = self._notes, self._data.create_group(name := f"demo_{self._count}")
        key_map = _write_observations(group, episode)
        actions, parts = key_maps.store_actions(episode, notes)
        group["actions"] = actions.read()
        if episode.rewards is not None:
            group["rewards"] = episode.rewards
        write_arrays(group, _infos(episode), "robomimic", "infos", notes, reader.CORE_ARRAYS)
        derived = [] if "dones" in group else ["dones"]
        if derived:
            group["dones"] = at_last_step(episode, episode.terminated).astype(int)
            if episode.terminated is None:
                notes.add("The source does not say how episodes ended, so dones is 0 throughout")
        extras = self._write_extras(group, episode)
        if not self._count:
            self._describe_all(episode, key_map | parts)
        texts = {
            name: episode.meta[name] for name in attributes.TEXTS if isinstance(episode.meta.get(name), str)
        }
        stored = self._common | texts
        if "ep_meta" not in texts and isinstance(
            said := episode.meta["reset_info"].get(INSTRUCTION_KEY), str
        ):
            texts["ep_meta"], derived = to_json({"lang": said}), [*derived, "ep_meta"]  # as RoboCasa has it
        own_attributes = episode.meta.get(ATTRIBUTES) or {}
        if (
            write_attributes(group, own_attributes, (*attributes.OF_DEMO, *attributes.TEXTS))
            and own_attributes
        ):
            stored[ATTRIBUTES] = own_attributes
        ending = {"terminated": episode.terminated, "truncated": episode.truncated}
        own = {**ending, "derived": derived, "extras": extras, "meta": self._other_meta(episode, stored)}
        group.attrs.update({"num_samples": len(episode), attributes.OWN: to_json(own), **texts})
        for mask in episode.meta.get("masks", ()):
            self._masks.setdefault(mask, []).append(name)
        self._count, self._steps = self._count + 1, self._steps + len(episode)

    def _write_extras(self, group: h5py.Group, episode: LazyEpisode) -> list[str]:
        """Write an episode's own extras, and return their names. Those of the whole dataset wait."""
        extras = episode.columns(EXTRAS)
        own = {key: rows for key, rows in extras.items() if key[0] != WHOLE_DATASET or len(key) == 1}
        common = {key: rows for key, rows in extras.items() if key not in own}
        self._common_extras.add(replace_fields(episode, extras=common))
        return write_arrays(group, own, "robomimic", EXTRAS, self._notes, reader.CORE_ARRAYS)

    def _describe_all(self, first: LazyEpisode, key_map: key_maps.KeyMap) -> None:
        env_args = _env_args(first)
        self._data.attrs.update({"env_args": to_json(env_args), key_maps.ATTRIBUTE: to_json(key_map)})
        self._common = attributes.env_facts(env_args) | {
            DATASET_ATTRIBUTES: first.meta.get(DATASET_ATTRIBUTES)
        }
        self._common["fps"] = first.meta["fps"] or self._common.get("fps")

    def _other_meta(self, episode: LazyEpisode, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `meta` that the attributes in `stored` do not give."""
        wanted = dict.fromkeys(self._common) | further_meta(episode) | {"env_args": _env_args(episode)}
        others = {
            name: value for name, value in wanted.items() if (value or None) != (stored.get(name) or None)
        }
        if unlike := [name for name in ("env_args", DATASET_ATTRIBUTES) if name in others]:
            self._notes.add(
                "The episodes differ in these, and robomimic itself sees only the first's", unlike
            )
        others |= {DATASET_ATTRIBUTES: {}} if others.get(DATASET_ATTRIBUTES, {}) is None else {}
        return others | {name: episode.meta[name] for name in ("seed", "recipe", "reset_info")}

    def finish(self) -> None:
        """Write what belongs to the whole file."""
        self._data.attrs["total"] = self._steps
        for mask, demos in self._masks.items():
            self._file[hdf5_path(("mask", mask))] = np.array(demos, "S")
        write_arrays(self._file, self._common_extras.arrays, "robomimic", EXTRAS, self._notes, ())
        about = dict(self._common[DATASET_ATTRIBUTES] or {})
        about |= {"num_demos": self._count} if "num_demos" in about else {}  # LIBERO's
        write_attributes(self._data, about, attributes.OF_DATA)
        if lost := [name for name in about if not name or name in attributes.OF_DATA]:
            self._notes.add("These attributes are left out, since robomimic has its own of that name", lost)


def _infos(episode: LazyEpisode) -> Columns:
    """Return the infos, without a `success` that only repeats the attribute of that name."""
    infos, succeeded = dict(episode.columns("infos")), (episode.meta.get(ATTRIBUTES) or {}).get(SUCCESS_KEY)
    rows = infos.get((SUCCESS_KEY,)) if succeeded in (True, False) else None
    if rows and np.array_equal(rows.read(), at_last_step(episode, succeeded)):
        del infos[SUCCESS_KEY,]
    return infos


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write all episodes, their masks and `env_args` to one file."""
    with open_to_write(output.path) as file:
        writer = _FileWriter(file, output.notes)
        for episode in episodes:
            writer.add(as_lazy(episode))
            checkpoint()
        writer.finish()
