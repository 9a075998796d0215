"""Writing datasets that `LeRobotDataset` loads."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.data.editing import action_instructions
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.formats.base import VALID, Output
from envwrap.data.formats.lerobot import layout, tables
from envwrap.data.formats.lerobot.features import KEYFRAME_INTERVAL, EpisodeColumns
from envwrap.data.formats.lerobot.stats import FeatureStats, has_stats
from envwrap.data.formats.lerobot.versions import Version
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.carrying import CommonInfos
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, block_ranges
from envwrap.data.video import write_video

ENV_FACTS = ("task", "env_args", "env_spec")
"""The entries of `meta` that have no place in LeRobot's files, and go into the key map."""
_SHARED_FACTS = (*ENV_FACTS, "robot_type", "names", "fps", DATASET_ATTRIBUTES)
_DEFAULT_FPS = 30


class _LeRobotWriter:
    """Appends episodes to Parquet and video files, and gathers what `meta/` needs."""

    def __init__(self, first: LazyEpisode, output: Output, version: type[Version], as_video: bool) -> None:
        self._notes, self._root, self._as_video = output.notes, output.path, as_video
        self._version, self._meta = version(output.path, output.notes), first.meta
        fps = first.meta["fps"] or _DEFAULT_FPS
        self._fps = int(fps) if fps == int(fps) else fps
        if not first.meta["fps"]:
            self._notes.add(
                f"The source has no frame rate, so LeRobot's is {_DEFAULT_FPS}. See the option fps"
            )
        self._file: Any = None
        self._path: Path | None = None
        self._count = self._steps = 0
        self._tasks: dict[str, int] = {}
        self._masks: dict[str, list[int]] = {}
        self._features: dict[str, layout.Feature] = {}
        self._required: list[str] = []  # the columns that are not infos
        self._infos = CommonInfos(self._notes)
        self._totals: dict[str, FeatureStats] = {}

    def _task_indices(self, texts: Iterable[str]) -> AnyArray:
        return np.array([self._tasks.setdefault(text, len(self._tasks)) for text in texts], np.int64)

    def _columns(self, episode: LazyEpisode) -> tuple[dict[str, LazyArray], list[str]]:
        """Return an episode's columns, as the first episode has them, and the tasks that they refer to."""
        columns = EpisodeColumns(episode, self._notes, self._as_video, self._version.depth_as_images)
        step = np.arange(len(episode), dtype=np.int64)
        if (given := action_instructions(episode)) is None:
            self._notes.add("LeRobot needs a task text, which is empty where the source has no instruction")
        texts = [""] * len(episode) if given is None else given.tolist()
        counters: tuple[AnyArray, ...] = (
            (step / self._fps).astype(np.float32),
            step,
            np.full_like(step, self._count),
            step + self._steps,
        )
        for name, values in zip(layout.COUNTERS, (*counters, self._task_indices(texts)), strict=True):
            columns.add(name, LazyArray.of(values))
        annotated = episode.meta.get(layout.LEFTOVERS, {}).get("tasks", {})
        self._renumber_annotations(columns.arrays, annotated)
        if not self._count:
            self._features, self._key_map = columns.features, columns.key_map
            self._required = [name for name in columns.arrays if name not in columns.optional]
        tasks = list(dict.fromkeys([*texts, *annotated.values()]))
        return self._like_first(columns.arrays, len(episode)), tasks

    def _renumber_annotations(self, arrays: dict[str, LazyArray], texts: Mapping[str, str]) -> None:
        """Make GR00T's annotations refer to the new table of tasks. `texts` is their part of the old one."""
        new = dict(zip(map(int, texts), self._task_indices(texts.values()), strict=True))
        for name, rows in arrays.items():
            if name.startswith(layout.ANNOTATIONS) and rows.dtype.kind in "iu":
                indices = [new.get(index, index) for index in rows.read().ravel().tolist()]
                arrays[name] = LazyArray.of(np.array(indices, rows.dtype).reshape(len(rows), *rows.shape))

    def _like_first(self, arrays: dict[str, LazyArray], length: int) -> dict[str, LazyArray]:
        """Return the first episode's columns. Only those of infos can differ between episodes."""
        if absent := [name for name in self._required if name not in arrays]:
            raise ValueError(f"it has no column {absent[0]}, which the first episode has.")
        infos: Columns = {(name,): rows for name, rows in arrays.items() if name not in self._required}
        arrays |= {name: rows for (name,), rows in self._infos.fit(infos, length).items()}
        return {name: arrays[name] for name in self._features}

    def _append(self, path: Path, blocks: Mapping[str, AnyArray]) -> None:
        """Append rows to a Parquet file, which is the open one or a new one."""
        cells = {name: tables.to_cells(name, self._features[name], block) for name, block in blocks.items()}
        # Hugging Face's `datasets` decodes only the images that the file's own schema declares.
        images = {name: {"_type": "Image"} for name in cells if self._features[name]["dtype"] == "image"}
        table = tables.arrow().table(
            cells, metadata={"huggingface": json.dumps({"info": {"features": images}})}
        )
        if path != self._path:
            self._close_file()
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file, self._path = tables.BufferedWriter(path, table.schema), path
        self._file.write_table(table)

    def add(self, episode: LazyEpisode) -> None:
        """Write an episode, and list it."""
        (columns, tasks), length, index = self._columns(episode), len(episode), self._count
        stats = {
            name: FeatureStats(about) for name, about in self._features.items() if has_stats(name, about)
        }
        self._totals = self._totals or {name: FeatureStats(self._features[name]) for name in stats}

        def counted(name: str, block: AnyArray) -> AnyArray:
            if name in stats:
                stats[name].add(block, self._totals[name])
            return block

        def frames(name: str) -> Iterator[AnyArray]:
            for block in columns.pop(name).blocks():
                yield from counted(name, block)

        for name in self._videos:
            write_video(self._version.video_path(index, name), frames(name), self._fps, KEYFRAME_INTERVAL)
        path = self._version.data_path(index)
        for start, stop in block_ranges(length, columns.values()):
            self._append(
                path, {name: counted(name, rows.read(start, stop)) for name, rows in columns.items()}
            )
        entry = {"episode_index": index, "tasks": tasks, "length": length} | self._attributes(episode)
        figures = {name: own.as_json() for name, own in stats.items()}
        self._version.add_episode(entry, figures, dict.fromkeys(self._videos, length / self._fps))
        for mask in episode.meta.get("masks", ()):
            self._masks.setdefault(mask, []).append(index)
        if differing := [name for name in _SHARED_FACTS if episode.meta.get(name) != self._meta.get(name)]:
            self._notes.add(
                "These differ between episodes, and LeRobot holds only the first one's", differing
            )
        self._count, self._steps = index + 1, self._steps + length

    @property
    def _videos(self) -> list[str]:
        return [name for name, feature in self._features.items() if feature["dtype"] == "video"]

    def _attributes(self, episode: LazyEpisode) -> dict[str, Any]:
        attributes = episode.meta.get(ATTRIBUTES, {})
        return self._without(attributes, list(filter(layout.is_layout_field, attributes)))

    def _without(self, attributes: Mapping[str, Any], reserved: Iterable[str]) -> dict[str, Any]:
        """Return the attributes whose names LeRobot does not use itself, and make a note of the others."""
        if lost := [name for name in reserved if name in attributes]:
            self._notes.add("These attributes are left out, since LeRobot has its own of that name", lost)
        return {name: value for name, value in attributes.items() if name not in lost}

    def _splits(self) -> dict[str, str]:
        """Return the masks that are runs of episodes, if there are several, as LeRobot's splits."""
        runs = {
            "val" if name == VALID else name: f"{members[0]}:{members[-1] + 1}"
            for name, members in self._masks.items()
            if members[-1] - members[0] == len(members) - 1
        }
        return runs if len(runs) == len(self._masks) > 1 else {"train": f"0:{self._count}"}

    def write_meta(self) -> None:
        """Write the rest of the folder `meta/`, after the last episode."""
        root, meta = self._root, self._meta
        for name in self._videos:
            self._features[name]["info"]["video.fps"] = self._fps
        info = self._version.finish(list(self._tasks), len(self._videos)) | {
            "robot_type": meta.get("robot_type"),
            "total_episodes": self._count,
            "total_frames": self._steps,
            "total_tasks": len(self._tasks),
            "chunks_size": layout.FILES_PER_CHUNK,
            "fps": self._fps,
            "splits": self._splits(),
            "features": self._features,
        }
        info |= {} if self._as_video else {"video_path": None}
        info |= self._without(meta.get(DATASET_ATTRIBUTES, {}), layout.INFO_KEYS)
        (root / layout.INFO).write_text(json.dumps(info, indent=2))
        (root / layout.STATS).write_text(
            json.dumps({name: own.as_json() for name, own in self._totals.items()})
        )
        if modality := meta.get(layout.LEFTOVERS, {}).get("modality"):
            self._write_modality(modality)
        facts = {name: meta[name] for name in ENV_FACTS if meta.get(name)}
        key_maps.write_key_map(root / "meta", self._key_map | {"meta": facts})

    def _write_modality(self, modality: Mapping[str, Any]) -> None:
        """Write GR00T's description of the vectors' parts, unless a column that it describes has changed."""
        if all(
            self._features.get(name, {}).get("shape") == tuple(shape)
            for name, shape in modality["of"].items()
        ):
            (self._root / layout.MODALITY).write_text(json.dumps(modality["content"], indent=2))
        else:
            self._notes.add(
                f"{layout.MODALITY} is left out, since the columns that it describes have changed"
            )

    def _close_file(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def close(self) -> None:
        self._close_file()
        self._version.close()


def write(
    episodes: Iterable[Episode], output: Output, version: type[Version], as_video: bool = False
) -> None:
    """Write a dataset, with its images as PNG in the Parquet files, or else as videos."""
    remaining = map(as_lazy, episodes)
    first = next(remaining)
    with contextlib.closing(_LeRobotWriter(first, output, version, as_video)) as writer:
        for episode in itertools.chain([first], remaining):
            writer.add(episode)
        writer.write_meta()
