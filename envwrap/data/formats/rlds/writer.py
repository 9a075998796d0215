"""Writing an RLDS dataset that TensorFlow Datasets loads from its folder."""

import dataclasses
import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.editing import INSTRUCTION_KEY, at_last_step, has_final_obs, instructions
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES, further_meta
from envwrap.data.files import safe_name
from envwrap.data.formats.base import TRAIN, VALID, Output
from envwrap.data.formats.rlds import arrays, features, layout
from envwrap.data.formats.rlds.example import ExampleWriter
from envwrap.data.formats.rlds.features import STEPS, TEXT, UNKNOWN, Feature
from envwrap.data.formats.shared.arranging import store_nested
from envwrap.data.formats.shared.carrying import CommonInfos, as_float32, constant_rows, storable
from envwrap.data.json_values import to_json
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import Columns, Key, LazyArray, key_name, object_array

VERSION = "1.0.0"
SHARD_BYTES = 256 << 20
_COMPRESSED_FROM = 4096  # numbers in a row, as in a depth map; vectors stay plain, as trainers need them
_PNG_CHANNELS = {"uint8": (1, 2, 3, 4), "uint16": (1,), "float32": (1,)}
_OTHER_BUILDER = ("moduleName", "configName", "configDescription", layout.METADATA)


def _source_features(episode: LazyEpisode) -> dict[str, Feature]:
    """Return the features by name of an episode that came from RLDS."""
    stored = episode.meta.get("rlds", {}).get("features", {})
    return {name: Feature(**(entry | {"shape": tuple(entry["shape"])})) for name, entry in stored.items()}


def _feature(rows: LazyArray, earlier: Feature | None, is_image: bool = False) -> Feature:
    """Describe an array. One from RLDS keeps its description, and its encoding unless that is lossy."""
    description, dtype = earlier.description if earlier else "", rows.dtype.name
    if not rows.numeric:
        return Feature("text", description=description)
    is_same = earlier is not None and earlier.dtype == dtype
    fits_png = len(rows.shape) == 3 and rows.shape[-1] in _PNG_CHANNELS.get(dtype, ())
    if fits_png and (earlier.kind == "image" if earlier and is_same else is_image):
        return Feature("image", rows.shape, dtype, "png", description)
    if earlier and is_same and earlier.kind == "tensor":
        return Feature("tensor", rows.shape, dtype, earlier.encoding, description)
    if len(rows.shape) > 1 and np.prod(rows.shape) >= _COMPRESSED_FROM:
        return Feature("tensor", rows.shape, dtype, "zlib", description)
    return Feature("tensor", rows.shape, "float32" if dtype == "float64" else dtype, "none", description)


def _safe_keys(columns: Columns, notes: Notes) -> Columns:
    """Return arrays under keys without the slash that joins an example's names."""
    safe = {tuple(part.replace("/", "_") or "_" for part in key): rows for key, rows in columns.items()}
    if len(safe) < len(columns):
        raise ValueError("two of its keys differ only by a slash, which RLDS's names cannot hold.")
    if changed := [key_name(key) for key in columns if key not in safe]:
        notes.add("A slash becomes an underscore in these names", changed)
    return safe


class _ExampleBuilder:
    """Turns episodes into examples. The first sets the features.

    Attributes:
        features: The description of each array, by its key in the example.
    """

    def __init__(self, notes: Notes) -> None:
        self._notes, self._infos = notes, CommonInfos(notes)
        self.features: dict[Key, Feature] = {}

    def _observations(self, episode: LazyEpisode, own: dict[str, Any]) -> tuple[Columns, list[Key]]:
        """Return the observations by their keys in a step, and the keys of those that are images."""
        stored, key_map = store_nested(episode, lambda name, is_image: "image" if name == "pixels" else name)
        if len(stored) == 1 and f"{STEPS}/{layout.OBSERVATION}" in _source_features(episode):
            key_map["observations"][0]["names"], stored = [""], {"": next(iter(stored.values()))}
        own["keys"] = key_map
        keys = {name: (layout.OBSERVATION, *filter(None, name.split("/"))) for name in stored}
        entries = [entry for entry in key_map["observations"] if entry["axis"] is not None]
        images = [
            keys[name] for entry in entries for name in entry["names"] if stored[name].dtype == np.uint8
        ]
        return {keys[name]: rows for name, rows in stored.items()}, images

    def _step_arrays(self, episode: LazyEpisode, own: dict[str, Any]) -> Columns:
        """Return all of the steps' arrays but the observations. A final observation adds a blank row."""
        length, count = len(episode), len(episode) + own["final_observation"]
        actions = _safe_keys(episode.columns("actions"), self._notes)
        reserved = [layout.ACTION, layout.INSTRUCTION, INSTRUCTION_KEY]
        if "rlds" not in episode.meta:  # in RLDS's own episodes, infos of these names are irregular columns
            reserved += [layout.OBSERVATION, layout.REWARD, layout.DISCOUNT, *layout.FLAGS]
        infos = {key: rows for key, rows in episode.columns("infos").items() if key != (INSTRUCTION_KEY,)}
        infos = self._infos.fit(
            _safe_keys(storable(infos, "rlds", "infos", self._notes, reserved), self._notes), length
        )
        columns = {(layout.ACTION, *key): rows for key, rows in actions.items()} | infos
        own["actions"], own["derived"] = list(actions), []
        discounts = 1 - at_last_step(episode, episode.terminated).astype(np.float32)
        for name, default in ((layout.REWARD, np.zeros(length, np.float32)), (layout.DISCOUNT, discounts)):
            if all(key[0] != name for key in infos):
                values = getattr(episode, f"{name}s")
                own["derived"] += [name] * (values is None)
                columns[name,] = LazyArray.of(default if values is None else values)
        if layout.REWARD in own["derived"]:
            self._notes.add("The source has no rewards, so RLDS's are 0")
        if count > length:
            self._notes.add(
                "The last row of an episode holds its final observation, and an action of 0 as a filler. "
                "A trainer that learns from every row must leave out those with is_last"
            )
            extras = episode.columns(EXTRAS)
            for key, rows in columns.items():
                last = extras.get((layout.FINAL_ROW, *key))
                fits = last is not None and (len(last), last.shape, last.dtype) == (1, rows.shape, rows.dtype)
                columns[key] = rows.concat(last if last and fits else constant_rows(1, rows))
        elif "rlds" not in episode.meta:
            self._notes.add(
                "The source has no final observation, so the last row of an episode is a step. "
                "A loader that keeps to RLDS's rule ignores that row's action and reward"
            )
        index, texts = np.arange(count), instructions(episode)
        is_last = (index == count - 1) & (not episode.meta.get("rlds", {}).get("cut_off"))
        flags = index == 0, is_last, (index == count - 1) & bool(episode.terminated)
        plain = {(name,): LazyArray.of(values) for name, values in zip(layout.FLAGS, flags, strict=True)}
        said = object_array([""] * count) if texts is None else texts[:count]
        return plain | {(layout.INSTRUCTION,): LazyArray.of(said)} | columns

    def _episode_arrays(self, episode: LazyEpisode, source: dict[str, Feature]) -> Columns:
        """Return what lies beside the steps, as one row each: extras, and the attributes that RLDS gave."""
        extras = {key: rows for key, rows in episode.columns(EXTRAS).items() if key[0] != layout.FINAL_ROW}
        extras = _safe_keys(storable(extras, "rlds", EXTRAS, self._notes, (STEPS, layout.OWN)), self._notes)
        columns = {}
        for key, rows in extras.items():
            if rows.numeric and len(rows):
                columns[key] = LazyArray.of(rows.read()[None])
            else:
                self._notes.add("The rlds format cannot hold these extras", [key_name(key)])
        for name, value in episode.meta.get(ATTRIBUTES, {}).items():
            if name in source:
                dtype = object if source[name].dtype == TEXT else source[name].dtype
                columns[tuple(name.split("/"))] = LazyArray.of(np.array([value], dtype))
        return columns

    def _fit_episode_arrays(self, columns: Columns) -> Columns:
        """Return the features that lie beside the steps, blank where the episode lacks one."""
        fitted = {}
        for key, feature in self.features.items():
            if key[0] in (STEPS, layout.OWN):
                continue
            rows, dtype = columns.get(key), object if feature.dtype == TEXT else feature.dtype
            shape = tuple(max(side, 0) for side in feature.shape)
            skip = int(UNKNOWN in feature.shape)
            if rows is None or (rows.dtype, rows.shape[skip:]) != (np.dtype(dtype), shape[skip:]):
                self._notes.add("These are blank where an episode's are unlike the first's", [key_name(key)])
                rows = constant_rows(1, LazyArray.of(np.empty((0, *shape), dtype)))
            fitted[key] = rows
        if lost := [key_name(key) for key in columns if key not in fitted]:
            self._notes.add("These are left out, since the first episode lacks them", lost)
        return fitted

    def _describe(
        self, steps: Columns, images: list[Key], others: Columns, source: dict[str, Feature]
    ) -> None:
        """Set the features from the first episode's arrays."""
        for key, rows in steps.items():
            self.features[key] = _feature(rows, source.get(key_name(key)), key[1:] in images)
        for key, rows in others.items():
            earlier = source.get(key_name(key))
            feature = _feature(rows, earlier)
            if rows.shape and not (earlier and earlier.shape == rows.shape):  # its length may vary
                shape, dtype = (UNKNOWN, *rows.shape[1:]), rows.dtype.name
                feature = dataclasses.replace(
                    feature, kind="tensor", shape=shape, dtype=dtype, encoding="zlib"
                )
            self.features[key] = feature
        self.features[layout.OWN,] = Feature(
            "text", description="What envwrap knows of the episode, as JSON."
        )

    def add(self, episode: LazyEpisode, example: ExampleWriter) -> None:
        """Add all of an episode's arrays to an example."""
        source = _source_features(episode)
        meta = {name: episode.meta[name] for name in ("seed", "reset_info")} | further_meta(episode)
        meta.pop("rlds", None)
        own = {"final_observation": has_final_obs(episode), "from_rlds": bool(source), "meta": meta}
        own["ending"] = episode.terminated, episode.truncated
        if episode.terminated is None:
            self._notes.add("The source does not say how episodes ended, so is_terminal is False throughout")
        observations, images = self._observations(episode, own)
        steps = {
            (STEPS, *key): rows for key, rows in (observations | self._step_arrays(episode, own)).items()
        }
        others = self._episode_arrays(episode, source)
        if not self.features:
            self._describe(steps, images, others, source)
        columns = steps | self._fit_episode_arrays(others) | {(layout.OWN,): LazyArray.of([to_json(own)])}
        if columns.keys() != self.features.keys():
            raise ValueError("it is unlike the first episode, and all of RLDS's must have the same arrays.")
        for key, rows in columns.items():
            if self.features[key].encoding == "none":
                rows = as_float32(rows, key_name(key), "rlds", self._notes)
            arrays.write_array(example, key_name(key), self.features[key], rows)


class _Split:
    """The shards of one split. They are named at the end, when their number is known."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._lengths: list[int] = []
        self._bytes = 0

    def _path(self, index: int) -> Path:
        return self._folder / f"{self._name}.{index}"

    def append(self, example: ExampleWriter) -> None:
        if not self._lengths or self._path(len(self._lengths) - 1).stat().st_size >= SHARD_BYTES:
            self._lengths.append(0)
        with self._path(len(self._lengths) - 1).open("ab") as file:
            self._bytes += example.write(file)
        self._lengths[-1] += 1

    def finish(self, dataset: str) -> dict[str, Any]:
        """Name the shards, and return the split's entry in `dataset_info.json`."""
        for index in range(count := len(self._lengths)):
            self._path(index).rename(self._folder / layout.shard_name(dataset, self._name, index, count))
        return {
            "name": self._name,
            "numBytes": str(self._bytes),
            "shardLengths": list(map(str, self._lengths)),
        }


def _split_name(episode: LazyEpisode, notes: Notes) -> str:
    """Return the split that an episode goes to, and make a note of its masks that are not that split."""
    masks, earlier = episode.meta["masks"], episode.meta.get("rlds", {}).get("split")
    mask = VALID if VALID in masks else earlier if earlier in masks and TRAIN not in masks else TRAIN
    if lost := [name for name in masks if name != mask]:
        notes.add("The rlds format cannot hold these masks (see the option mask)", lost)
    return ("validation" if earlier == "validation" else "val") if mask == VALID else safe_name(mask)


def _dataset_name(output: Output) -> str:
    """Return the folder's name as TensorFlow Datasets allows it."""
    name = re.sub("^(?![a-z])", "data_", re.sub("[^a-z0-9_]", "_", output.path.name.lower()))
    if name != output.path.name:
        output.notes.add(f"tfds.load finds this dataset only in a folder called {name}, which is its name")
    return name


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write the folder of one version: its shards, `features.json` and `dataset_info.json`."""
    (folder := output.path / VERSION).mkdir()
    builder, name = _ExampleBuilder(output.notes), _dataset_name(output)
    splits: dict[str, _Split] = {}
    about: dict[str, Any] = {}
    for episode in map(as_lazy, episodes):
        if not splits and "rlds" in episode.meta:
            about = episode.meta.get(DATASET_ATTRIBUTES, {})
        split = _split_name(episode, output.notes)
        with tempfile.TemporaryFile(dir=folder) as scratch:
            builder.add(episode, example := ExampleWriter(scratch))
            splits.setdefault(split, _Split(folder, split)).append(example)
    info = {entry: value for entry, value in about.items() if entry not in _OTHER_BUILDER}
    info |= {"name": name, "version": VERSION, "fileFormat": "tfrecord"}
    info["splits"] = [split.finish(name) for split in splits.values()]
    files = {features.FILE_NAME: features.describe(builder.features), layout.INFO: info}
    if layout.METADATA in about:
        files[layout.METADATA] = about[layout.METADATA]
    for file, content in files.items():
        (folder / file).write_text(json.dumps(content, indent=2) + "\n")
