"""Writing datasets that `LeRobotDataset` loads."""

import collections
import contextlib
import itertools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.data.editing import at_last_step, instructions, success_flags
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.formats.base import Output
from envwrap.data.formats.lerobot import reader
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.images import encode_png
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray, block_ranges
from envwrap.data.statistics import ColumnStats
from envwrap.data.video import write_video

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_PER_CHUNK, _FILE_MB = 1000, 100
_DEFAULT_FPS = 30
_IMAGES = "observation.images."
_PIXELS_COUNTED = 1 << 16  # of a block, for the mean and deviation of each colour


def _file_indices(number: int) -> dict[str, int]:
    """Return the chunk and the place within it of the file with this number."""
    return dict(zip(("chunk_index", "file_index"), divmod(number, _FILES_PER_CHUNK), strict=True))


def _feature_name(name: str, is_image: bool) -> str:
    return _IMAGES + name if is_image else "observation." + name.replace("images.", "images_")


def _to_arrow(values: AnyArray) -> reader.ArrowArray:
    """Return rows as an Arrow column: a vector as a list of fixed size, more axes as nested lists."""
    pa = import_optional("pyarrow", "lerobot")
    array = pa.array(values.ravel())
    if values.ndim == 2:
        return array if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(array, values.shape[1])
    for side in values.shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, side, dtype=np.int32), array)
    return array


def _sample_colors(frames: AnyArray) -> AnyArray:
    """Return a sample of the pixels, scaled to [0, 1], that includes each colour's extremes."""
    pixels = frames.reshape(-1, 3)
    sample = pixels[:: len(pixels) // _PIXELS_COUNTED | 1]
    if len(sample) < len(pixels):
        extremes = [[pick(pixels[:, color]) for color in range(3)] for pick in (np.min, np.max)]
        sample = np.concatenate([sample, extremes])
    return sample / 255


class _LeRobotWriter:
    """Appends episodes to Parquet and video files, and gathers what `meta/` needs."""

    def __init__(self, output: Output, as_video: bool) -> None:
        self._notes, self._root, self._as_video = output.notes, output.path, as_video
        self._pa = import_optional("pyarrow", "lerobot")
        self._parquet = import_optional("pyarrow.parquet", "lerobot")
        self._file: Any = None
        self._files = self._steps = 0
        self._tasks: dict[str, int] = {}
        self._episodes: list[dict[str, Any]] = []
        self._features: dict[str, dict[str, Any]] = {}
        self._totals: dict[str, ColumnStats] = collections.defaultdict(ColumnStats)

    def _columns(self, episode: LazyEpisode) -> dict[str, LazyArray]:
        """Return an episode's arrays under LeRobot's names, with its counters."""
        length, notes = len(episode), self._notes
        stored, key_map = key_maps.store_observations(episode, _feature_name, one_camera_each=True)
        stored["action"], parts = key_maps.store_actions(episode, notes)
        if not self._episodes:
            self._key_map, self._fps = key_map | parts, episode.meta["fps"] or _DEFAULT_FPS
            self._fps = int(self._fps) if self._fps == int(self._fps) else self._fps
            if not episode.meta["fps"]:
                notes.add(f"The source has no frame rate, so LeRobot's is {_DEFAULT_FPS}. See the option fps")
        if (given := instructions(episode)) is None:
            notes.add("LeRobot needs a task text, which is empty where the source has no instruction")
        texts = [""] * length if given is None else given[:length]
        tasks = [self._tasks.setdefault(text, len(self._tasks)) for text in texts]
        step = np.arange(length, dtype=np.int64)
        known = episode.terminated is not None
        numbers = {
            "next.reward": episode.rewards,
            "next.discount": episode.discounts,
            "next.done": at_last_step(episode, True),
            "next.terminated": at_last_step(episode, episode.terminated) if known else None,
            "next.truncated": at_last_step(episode, episode.truncated) if known else None,
            "next.success": success_flags(episode),
            "timestamp": (step / self._fps).astype(np.float32),
            "frame_index": step,
            "episode_index": np.full(length, len(self._episodes), np.int64),
            "index": step + self._steps,
            "task_index": np.array(tasks, np.int64),
        }
        return stored | {name: LazyArray.of(values) for name, values in numbers.items() if values is not None}

    def _feature(self, name: str, rows: LazyArray) -> dict[str, Any]:
        """Return a column's entry in `info.json`."""
        if not name.startswith(_IMAGES):
            return {"dtype": str(rows.dtype), "shape": rows.shape or (1,), "names": None}
        kind = "video" if self._as_video else "image"
        if kind == "video" and (rows.shape[0] % 2 or rows.shape[1] % 2):
            raise ValueError(f"a video needs even sides, and {name} has shape {rows.shape}.")
        return {"dtype": kind, "shape": rows.shape, "names": ["height", "width", "channels"]}

    def _stats_json(self, name: str, statistics: ColumnStats, count: int) -> dict[str, Any]:
        """Return a column's statistics in the shape that LeRobot expects."""
        shape = (3, 1, 1) if name.startswith(_IMAGES) else self._features[name]["shape"]
        if np.prod(shape) != len(statistics.mean):
            shape = (1,)
        figures = {kind: values.reshape(shape).tolist() for kind, values in statistics.arrays().items()}
        return figures | {"count": [count]}

    def _append(self, columns: dict[str, reader.ArrowArray]) -> None:
        """Append rows to the current Parquet file, or start the next one."""
        table = self._pa.table(columns)
        if self._file is None:
            self._path = self._root / _DATA.format(**_file_indices(self._files))
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._parquet.ParquetWriter(self._path, table.schema)
        self._file.write_table(table)

    def _cells(self, name: str, block: AnyArray) -> reader.ArrowArray:
        """Return a block as an Arrow column, with images as PNG."""
        if not name.startswith(_IMAGES):
            return _to_arrow(block)
        kind = self._pa.struct([("bytes", self._pa.binary()), ("path", self._pa.string())])
        return self._pa.array([{"bytes": encode_png(frame), "path": None} for frame in block], kind)

    def add(self, episode: LazyEpisode) -> None:
        """Write an episode, and remember its row for the episodes' table."""
        columns, length = self._columns(episode), len(episode)
        self._features = self._features or {name: self._feature(name, rows) for name, rows in columns.items()}
        own: dict[str, ColumnStats] = collections.defaultdict(ColumnStats)

        def counted(name: str, block: AnyArray) -> AnyArray:
            """Add a block to the episode's statistics, and return it."""
            if name.startswith(_IMAGES):
                own[name].add(_sample_colors(block))
            else:  # a large array, such as a depth map, gets one figure for all its values
                own[name].add(block.ravel() if block[0].size > _PIXELS_COUNTED else block)
            return block

        index, tasks = len(self._episodes), list(self._tasks)
        texts = [tasks[task] for task in np.unique(columns["task_index"].read())]
        entry = {"episode_index": index, "tasks": texts, "length": length}
        for name in [name for name, feature in self._features.items() if feature["dtype"] == "video"]:
            self._notes.add("Video is lossy, so these change a little", [name])
            path = self._root / _VIDEO.format(video_key=name, **_file_indices(index))
            blocks = (counted(name, block) for block in columns.pop(name).blocks())
            write_video(path, itertools.chain.from_iterable(blocks), self._fps)
            where = {**_file_indices(index), "from_timestamp": 0.0, "to_timestamp": length / self._fps}
            entry |= {f"videos/{name}/{part}": value for part, value in where.items()}
        for start, stop in block_ranges(length, columns.values()):
            parts = ((name, counted(name, rows.read(start, stop))) for name, rows in columns.items())
            self._append({name: self._cells(name, block) for name, block in parts})
        for home, number in (("data", self._files), (reader.EPISODES, 0)):
            entry |= {f"{home}/{part}": value for part, value in _file_indices(number).items()}
        entry |= {"dataset_from_index": self._steps, "dataset_to_index": self._steps + length}
        for name, statistics in own.items():
            figures = self._stats_json(name, statistics, length)
            entry |= {f"stats/{name}/{kind}": values for kind, values in figures.items()}
            self._totals[name].merge(statistics)
        self._episodes.append(entry)
        self._steps += length
        if self._path.stat().st_size > _FILE_MB << 20:
            self.close()
            self._files += 1

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file = None

    def write_meta(self) -> None:
        """Write the folder `meta/`, after the last episode."""
        root, count = self._root, len(self._episodes)
        episodes_path = root / reader.EPISODES / f"{_FILE.format(**_file_indices(0))}.parquet"
        episodes_path.parent.mkdir(parents=True)
        self._parquet.write_table(self._pa.Table.from_pylist(self._episodes), episodes_path)
        # LeRobot looks for the texts in a pandas index.
        types = {"pandas_type": "unicode", "numpy_type": "object"}
        index = {"name": "task", "field_name": "task", **types, "metadata": None}
        pandas = {"pandas": json.dumps({"index_columns": ["task"], "columns": [index], "column_indexes": []})}
        tasks = {"task_index": list(self._tasks.values()), "task": list(self._tasks)}
        self._parquet.write_table(self._pa.table(tasks, metadata=pandas), root / reader.TASKS)
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": count,
            "total_frames": self._steps,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": _FILE_MB,
            "video_files_size_in_mb": _FILE_MB,
            "fps": self._fps,
            "splits": {"train": f"0:{count}"},
            "data_path": _DATA,
            "video_path": _VIDEO if self._as_video else None,
            "features": self._features,
        }
        (root / reader.INFO).write_text(json.dumps(info, indent=2))
        totals = {name: self._stats_json(name, stats, self._steps) for name, stats in self._totals.items()}
        (root / "meta/stats.json").write_text(json.dumps(totals))
        key_maps.write_key_map(root / "meta", self._key_map)


def write(episodes: Iterable[Episode], output: Output, as_video: bool = False) -> None:
    """Write a dataset, with its images as PNG in the Parquet files, or else as videos."""
    with contextlib.closing(_LeRobotWriter(output, as_video)) as writer:
        for episode in map(as_lazy, episodes):
            writer.add(episode)
        writer.write_meta()
