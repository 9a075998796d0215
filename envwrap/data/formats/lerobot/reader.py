"""Reading LeRobot's Parquet files and videos."""

import bisect
import functools
import itertools
import math
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.data.editing import INSTRUCTION_KEY
from envwrap.data.episode import Dataset
from envwrap.data.errors import check_size, error_context
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.images import decode_image
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, allocate, object_array

ArrowArray: TypeAlias = Any
ParquetFile: TypeAlias = Any

INFO, TASKS, EPISODES = "meta/info.json", "meta/tasks.parquet", "meta/episodes"
COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def detect(path: Path) -> bool:
    return (path / INFO).is_file() and "codebase_version" in read_json(path / INFO)


def _open_parquet(path: Path) -> ParquetFile:
    """Open a Parquet file, and refuse one that claims an absurd size."""
    parquet = import_optional("pyarrow.parquet", "lerobot")
    with error_context(path):
        file = parquet.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        claimed = sum(max(group.total_byte_size, group.num_rows) for group in groups)
        check_size("it", claimed, path.stat().st_size)
        return file


def _fill_path(root: Path, template: str, **fields: Any) -> Path:
    """Fill in one of the dataset's path templates. The result must lie in its folder.

    `str.format` would let the dataset reach into Python objects.
    """
    name = re.sub(
        r"\{(\w+)(?::0([0-9])d)?\}", lambda found: str(fields[found[1]]).zfill(int(found[2] or 0)), template
    )
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"it names a file outside its folder: {name}")
    return root / name


class _ParquetCache:
    """Keeps the latest Parquet file open, with the latest row group of each column.

    A row group is read whole, and may hold many episodes.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._groups: dict[str, tuple[int, ArrowArray]] = {}

    def _open(self, path: Path) -> None:
        """Switch to this file, unless it is the open one."""
        if path != self._path:
            self._file, self._groups = _open_parquet(path), {}
            groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
            self._edges = [0, *itertools.accumulate(group.num_rows for group in groups)]
            self._episodes = self._file.read(["episode_index"]).column(0).to_numpy()
            self._path = path

    def rows_of(self, path: Path, episode: int) -> AnyArray:
        """Return the indices of an episode's rows in a file."""
        self._open(path)
        return np.flatnonzero(self._episodes == episode)

    def read(self, path: Path, name: str, start: int, stop: int) -> ArrowArray:
        """Return some rows of one column."""
        self._open(path)
        parts = []
        for group in range(bisect.bisect(self._edges, start) - 1, bisect.bisect_left(self._edges, stop)):
            if self._groups.get(name, (None,))[0] != group:
                column = self._file.read_row_group(group, [name], use_threads=False).column(name)
                self._groups[name] = group, column
            first = self._edges[group]
            parts += self._groups[name][1][max(start - first, 0) : stop - first].chunks
        pyarrow = import_optional("pyarrow", "lerobot")
        return pyarrow.concat_arrays([getattr(part, "storage", part) for part in parts])


def _column(
    table: PerProcess[_ParquetCache], path: Path, name: str, feature: dict[str, Any], first: int, length: int
) -> LazyArray:
    """Return an episode's part of a column of images, texts or numbers. It starts at row `first`."""

    def cells(start: int, stop: int) -> ArrowArray:
        return table().read(path, name, first + start, first + stop)

    if feature["dtype"] == "image":
        return LazyArray.from_rows(
            length, lambda row: np.atleast_3d(decode_image(cells(row, row + 1)[0]["bytes"].as_py()))
        )
    if feature["dtype"] == "string":
        return LazyArray(
            length, lambda start, stop: object_array(cells(start, stop).to_pylist()), empty=object_array([])
        )

    check_size(name, length * math.prod(feature["shape"]), path.stat().st_size)

    def read(start: int, stop: int) -> AnyArray:
        """Read some rows of a Parquet column, in the feature's shape and dtype."""
        values = cells(start, stop)
        while hasattr(values.type, "value_type"):
            values = values.flatten()
        numbers: AnyArray = values.to_numpy(zero_copy_only=False)
        if values.null_count or numbers.size != (stop - start) * math.prod(feature["shape"]):
            raise ValueError(f"the values of {name} do not fill its shape {feature['shape']}.")
        return numbers.reshape(stop - start, *feature["shape"]).astype(feature["dtype"], copy=False)

    return LazyArray(length, read, empty=np.empty((0, *feature["shape"]), feature["dtype"]))


def _video(path: Path, begins: float, fps: float, length: int) -> LazyArray:
    """Return an episode's frames from a video file, in which it starts at `begins` seconds.

    Frames are chosen by their times, as LeRobot does it, since episodes share a file.
    """

    def read(start: int, stop: int) -> AnyArray:
        """Decode the frames of some steps, matching each to its step by its time."""
        av = import_optional("av", "lerobot")
        with error_context(path), path.open("rb") as file, av.open(file, format="mp4") as container:
            stream = container.streams.video[0]
            out, done = allocate(stop - start, (stream.height, stream.width, 3), np.uint8), 0
            if not len(out):
                return out
            container.seek(round((begins + start / fps) / stream.time_base), stream=stream)
            for frame in container.decode(stream):
                if round((frame.time - begins) * fps) == start + done:
                    out[done] = frame.to_ndarray(format="rgb24")
                    if (done := done + 1) == len(out):
                        return out
            raise ValueError(f"lengths disagree. It has no frame at {begins + (start + done) / fps:.3f} s.")

    return LazyArray(length, read)


def read(root: Path) -> Dataset:
    """Open a dataset, reading its tables of episodes and tasks."""
    info = read_json(root / INFO)
    if not (version := str(info["codebase_version"])).startswith("v3."):
        raise ValueError(f"it is LeRobot {version}. envwrap reads v3, to which LeRobot converts it.")
    episodes = []
    for file in map(_open_parquet, list_visible(root / EPISODES, "*/*.parquet")):
        names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        episodes += file.read(names).to_pylist()
    if len(episodes) != info["total_episodes"]:
        raise ValueError(
            f"{INFO} gives {info['total_episodes']} episodes, but {EPISODES} has {len(episodes)}."
        )
    tasks = _open_parquet(root / TASKS).read().to_pydict()
    texts = dict(zip(tasks.pop("task_index"), next(iter(tasks.values())), strict=True))
    spans = {
        "valid" if name == "val" else name: span.split(":") for name, span in info.get("splits", {}).items()
    }
    masks = {name: range(len(episodes))[int(start) : int(stop)] for name, (start, stop) in spans.items()}
    key_map = key_maps.read_key_map(root / "meta")
    opener = functools.partial(_open, root, info, texts, key_map, PerProcess(_ParquetCache))
    return Dataset(LazyDataset(episodes, opener, masks if len(masks) > 1 else None))


def _key_for(name: str) -> Key:
    return (re.sub(r"^observation\.(images\.)?", "", name),)


def _open(
    root: Path,
    info: dict[str, Any],
    tasks: dict[int, str],
    key_map: key_maps.KeyMap,
    table: PerProcess[_ParquetCache],
    entry: dict[str, Any],
) -> LazyEpisode:
    """Return the episode of one row of the episodes' table."""

    def located(template: str, home: str, **fields: str) -> Path:
        numbers = {name: int(entry[f"{home}/{name}"]) for name in ("chunk_index", "file_index")}
        return _fill_path(root, info[template], **numbers, **fields)

    path, length = located("data_path", "data"), entry["length"]
    row_indices = table().rows_of(path, entry["episode_index"])
    if not length or len(row_indices) != length or row_indices[-1] - row_indices[0] != length - 1:
        raise ValueError(
            f"lengths disagree. It claims {length:,} steps, but {path} has {len(row_indices)} rows of it."
        )
    stored = {}
    for name, feature in info["features"].items():
        if feature["dtype"] == "video":
            file = located("video_path", f"videos/{name}", video_key=name)
            stored[name] = _video(file, entry[f"videos/{name}/from_timestamp"], info["fps"], length)
        else:
            stored[name] = _column(table, path, name, feature, int(row_indices[0]), length)
    texts = [tasks[int(index)] for index in stored["task_index"].read().ravel()]
    observed = {name: stored.pop(name) for name in list(stored) if name.startswith("observation")}
    observations, images = key_maps.restore_observations(observed, key_map, _key_for)
    actions = {
        (name.partition(".")[2],): stored.pop(name) for name in list(stored) if name.startswith("action.")
    }
    if "action" in stored:
        stored |= {f"action.{name}": rows for (name,), rows in actions.items()}
        actions = key_maps.restore_actions(stored.pop("action"), key_map)  # type: ignore[assignment]
    fields: dict[str, Any] = {f"{name}s": stored.pop(f"next.{name}", None) for name in ("reward", "discount")}
    # `next.done` may mean either ending, so it stays an info unless both kinds are there.
    flags = [stored.pop(f"next.{name}", None) for name in ("terminated", "truncated")]
    terminated, truncated = (None if rows is None else bool(rows.read()[-1].any()) for rows in flags)
    left_out = (*COUNTERS, "next.done") if key_map or all(flags) else COUNTERS
    infos = {
        name.removeprefix("next."): rows.map(lambda values: values[:, 0]) if rows.shape == (1,) else rows
        for name, rows in stored.items()
        if name not in left_out
    }
    if len(set(texts)) > 1:
        infos[INSTRUCTION_KEY] = LazyArray.of(object_array([*texts[1:], texts[-1]]))
    reset_info = {INSTRUCTION_KEY: texts[0]} if texts[0] else {}
    meta = {"images": images, "fps": key_map.get("fps", info["fps"]), "reset_info": reset_info}
    fields |= {"observations": observations, "actions": actions, "infos": infos}
    return LazyEpisode(length, fields.get, terminated, truncated, meta)
