"""Writing what `LeRobotDataset` loads."""

import collections
import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.data.editing import instructions, successes
from envwrap.data.formats.base import Format, Target, matching
from envwrap.data.formats.lerobot import reader
from envwrap.data.formats.shared import legend as legends
from envwrap.data.images import as_png
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, LazyArray, spans
from envwrap.data.statistics import Statistics
from envwrap.data.video import write_video

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA, _VIDEO = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_A_CHUNK, _FILE_MB = 1000, 100
_USUAL_FPS = 30
_IMAGES = "observation.images."
_PIXELS_COUNTED = 1 << 16  # of a block, for the mean and deviation of each colour


def _place(number: int) -> dict[str, int]:
    return dict(zip(("chunk_index", "file_index"), divmod(number, _FILES_A_CHUNK), strict=True))


def _arrow(values: Array) -> Any:
    """A vector is a list of fixed size, and anything deeper a list of lists."""
    pa = import_optional("pyarrow", "lerobot")
    array = pa.array(values.ravel())
    if values.ndim == 2:
        return array if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(array, values.shape[1])
    for side in values.shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, side, dtype=np.int32), array)
    return array


def _colors(frames: Array) -> Array:
    """A sample from 0 to 1, which includes each colour's extremes."""
    pixels = frames.reshape(-1, 3)
    sample = pixels[:: len(pixels) // _PIXELS_COUNTED | 1]
    if len(sample) < len(pixels):
        extremes = [[pick(pixels[:, color]) for color in range(3)] for pick in (np.min, np.max)]
        sample = np.concatenate([sample, extremes])
    return sample / 255


class _Writer:
    def __init__(self, target: Target) -> None:
        self._target, self._root = target, target.path
        self._pa, self._parquet = (
            import_optional("pyarrow", "lerobot"),
            import_optional("pyarrow.parquet", "lerobot"),
        )
        self._file: Any = None
        self._files = self._steps = 0
        self._tasks: dict[str, int] = {}
        self._episodes: list[dict[str, Any]] = []
        self._features: dict[str, dict[str, Any]] = {}
        self._totals: dict[str, Statistics] = collections.defaultdict(Statistics)

    def _columns(self, episode: LazyEpisode) -> dict[str, LazyArray]:
        length, notes = len(episode), self._target.notes
        stored, legend = legends.store_observations(
            episode,
            lambda name, is_image: (
                _IMAGES + name if is_image else "observation." + name.replace("images.", "images_")
            ),
            one_camera_each=True,
        )
        stored["action"], parts = legends.store_actions(episode, notes)
        if not self._episodes:
            self._legend, self._fps = legend | parts, episode.meta["fps"] or _USUAL_FPS
            self._fps = int(self._fps) if self._fps == int(self._fps) else self._fps
            if not episode.meta["fps"]:
                notes.add(f"The source has no frame rate, so LeRobot's is {_USUAL_FPS}. --fps sets it")
        if (said := instructions(episode)) is None:
            notes.add("LeRobot needs a task text, which is empty where the source has no instruction")
        texts = [""] * length if said is None else said[:length]
        step = np.arange(length, dtype=np.int64)
        last, known = step == length - 1, episode.terminated is not None
        numbers = {
            "next.reward": episode.rewards,
            "next.discount": episode.discounts,
            "next.done": last,
            "next.terminated": last & bool(episode.terminated) if known else None,
            "next.truncated": last & bool(episode.truncated) if known else None,
            "next.success": successes(episode),
            "timestamp": (step / self._fps).astype(np.float32),
            "frame_index": step,
            "episode_index": np.full(length, len(self._episodes), np.int64),
            "index": step + self._steps,
            "task_index": np.array(
                [self._tasks.setdefault(text, len(self._tasks)) for text in texts], np.int64
            ),
        }
        return stored | {name: LazyArray.of(values) for name, values in numbers.items() if values is not None}

    def _feature(self, name: str, rows: LazyArray) -> dict[str, Any]:
        if not name.startswith(_IMAGES):
            return {"dtype": str(rows.dtype), "shape": rows.shape or (1,), "names": None}
        kind = "video" if self._target.variant else "image"
        if kind == "video" and (rows.shape[0] % 2 or rows.shape[1] % 2):
            raise ValueError(f"a video needs even sides, and {name} has shape {rows.shape}.")
        return {"dtype": kind, "shape": rows.shape, "names": ["height", "width", "channels"]}

    def _shaped(self, name: str, statistics: Statistics, count: int) -> dict[str, Any]:
        shape = (3, 1, 1) if name.startswith(_IMAGES) else self._features[name]["shape"]
        if np.prod(shape) != len(statistics.mean):
            shape = (1,)
        return {kind: values.reshape(shape).tolist() for kind, values in statistics.arrays().items()} | {
            "count": [count]
        }

    def _append(self, columns: dict[str, Any]) -> None:
        table = self._pa.table(columns)
        if self._file is None:
            self._path = self._root / _DATA.format(**_place(self._files))
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._parquet.ParquetWriter(self._path, table.schema)
        self._file.write_table(table)

    def _cells(self, name: str, block: Array) -> Any:
        if not name.startswith(_IMAGES):
            return _arrow(block)
        kind = self._pa.struct([("bytes", self._pa.binary()), ("path", self._pa.string())])
        return self._pa.array([{"bytes": as_png(frame), "path": None} for frame in block], kind)

    def add(self, episode: LazyEpisode) -> None:
        columns, length = self._columns(episode), len(episode)
        self._features = self._features or {name: self._feature(name, rows) for name, rows in columns.items()}
        own: dict[str, Statistics] = collections.defaultdict(Statistics)

        def counted(name: str, block: Array) -> Array:
            large = block[0].size > _PIXELS_COUNTED  # a depth map, say, which gets one figure in all
            own[name].add(_colors(block) if name.startswith(_IMAGES) else block.ravel() if large else block)
            return block

        def frames(name: str, rows: LazyArray) -> Iterator[Array]:
            return itertools.chain.from_iterable(counted(name, block) for block in rows.blocks())

        index, tasks = len(self._episodes), list(self._tasks)
        said = [tasks[task] for task in np.unique(columns["task_index"].read())]
        entry = {"episode_index": index, "tasks": said, "length": length}
        for name in [name for name, feature in self._features.items() if feature["dtype"] == "video"]:
            self._target.notes.add("Video is lossy, so these change a little", [name])
            write_video(
                self._root / _VIDEO.format(video_key=name, **_place(index)),
                frames(name, columns.pop(name)),
                self._fps,
            )
            where = {**_place(index), "from_timestamp": 0.0, "to_timestamp": length / self._fps}
            entry |= {f"videos/{name}/{part}": value for part, value in where.items()}
        for start, stop in spans(length, sum(rows.row_bytes for rows in columns.values())):
            self._append(
                {
                    name: self._cells(name, counted(name, rows.read(start, stop)))
                    for name, rows in columns.items()
                }
            )
        for home, number in (("data", self._files), (reader.EPISODES, 0)):
            entry |= {f"{home}/{part}": value for part, value in _place(number).items()}
        entry |= {"dataset_from_index": self._steps, "dataset_to_index": self._steps + length}
        for name, statistics in own.items():
            entry |= {
                f"stats/{name}/{kind}": values
                for kind, values in self._shaped(name, statistics, length).items()
            }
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

    def _write_table(self, path: Path, table: Any) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._parquet.write_table(table, path)

    def write_meta(self) -> None:
        root, count = self._root, len(self._episodes)
        self._write_table(
            root / reader.EPISODES / f"{_FILE.format(**_place(0))}.parquet",
            self._pa.Table.from_pylist(self._episodes),
        )
        # LeRobot looks for the texts in a pandas index.
        index = {
            "name": "task",
            "field_name": "task",
            "pandas_type": "unicode",
            "numpy_type": "object",
            "metadata": None,
        }
        pandas = {"pandas": json.dumps({"index_columns": ["task"], "columns": [index], "column_indexes": []})}
        tasks = {"task_index": list(self._tasks.values()), "task": list(self._tasks)}
        self._write_table(root / reader.TASKS, self._pa.table(tasks, metadata=pandas))
        info = {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": count,
            "total_frames": self._steps,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_A_CHUNK,
            "data_files_size_in_mb": _FILE_MB,
            "video_files_size_in_mb": _FILE_MB,
            "fps": self._fps,
            "splits": {"train": f"0:{count}"},
            "data_path": _DATA,
            "video_path": _VIDEO if self._target.variant else None,
            "features": self._features,
        }
        (root / reader.INFO).write_text(json.dumps(info, indent=2))
        totals = {
            name: self._shaped(name, statistics, self._steps) for name, statistics in self._totals.items()
        }
        (root / "meta/stats.json").write_text(json.dumps(totals))
        legends.write_legend(root / "meta", self._legend)


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    with contextlib.closing(_Writer(target)) as writer:
        for episode in episodes:
            writer.add(episode)
        writer.write_meta()


FORMAT = Format(
    "lerobot",
    reader.recognises,
    reader.read,
    _write,
    owns=matching("meta", "data", "videos/*/chunk-*"),
    holds=("rewards", "discounts", "terminated", "truncated", "success", "instruction"),
    variants=("lerobot-video",),
    libraries={"pyarrow": "lerobot"},
    byte_images=True,
)
