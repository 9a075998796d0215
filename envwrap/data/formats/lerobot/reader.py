"""Reading LeRobot's Parquet files and videos."""

import functools
import itertools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.data.errors import check_size, error_context
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.shared import legend as legends
from envwrap.data.images import decoded
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, Key, LazyArray, allocate, objects, one_by_one

INFO, TASKS, EPISODES = "meta/info.json", "meta/tasks.parquet", "meta/episodes"
COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def recognises(path: Path) -> bool:
    return (path / INFO).is_file() and "codebase_version" in read_json(path / INFO)


def _parquet(path: Path) -> Any:
    parquet = import_optional("pyarrow.parquet", "lerobot")
    with error_context(path):
        file = parquet.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        claimed = sum(max(group.total_byte_size, group.num_rows) for group in groups)
        check_size("it", claimed, path.stat().st_size)
        return file


def _located(root: Path, template: str, **fields: Any) -> Path:
    """`str.format` would let the dataset reach into objects."""
    name = re.sub(
        r"\{(\w+)(?::0([0-9])d)?\}", lambda found: str(fields[found[1]]).zfill(int(found[2] or 0)), template
    )
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"it names a file outside its folder: {name}")
    return root / name


class _Table:
    """The latest Parquet file. A row group is read whole and may hold many episodes, so it is kept."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._groups: dict[str, tuple[int, Any]] = {}

    def _turn_to(self, path: Path) -> None:
        if path != self._path:
            self._file, self._groups = _parquet(path), {}
            sizes = (
                self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups)
            )
            self._edges = [0, *itertools.accumulate(sizes)]
            self._episodes = self._file.read(["episode_index"]).column(0).to_numpy()
            self._path = path

    def rows_of(self, path: Path, episode: int) -> Array:
        self._turn_to(path)
        return np.flatnonzero(self._episodes == episode)

    def read(self, path: Path, name: str, start: int, stop: int) -> Any:
        self._turn_to(path)
        parts = []
        for group in range(
            int(np.searchsorted(self._edges, start, "right")) - 1, int(np.searchsorted(self._edges, stop))
        ):
            if self._groups.get(name, (None,))[0] != group:
                self._groups[name] = (
                    group,
                    self._file.read_row_group(group, [name], use_threads=False).column(name),
                )
            first = self._edges[group]
            parts += self._groups[name][1][max(start - first, 0) : stop - first].chunks
        return import_optional("pyarrow", "lerobot").concat_arrays(
            [getattr(part, "storage", part) for part in parts]
        )


def _column(
    table: PerProcess[_Table], path: Path, name: str, feature: dict[str, Any], first: int, length: int
) -> LazyArray:
    def cells(start: int, stop: int) -> Any:
        return table().read(path, name, first + start, first + stop)

    if feature["dtype"] == "image":
        return one_by_one(length, lambda row: np.atleast_3d(decoded(cells(row, row + 1)[0]["bytes"].as_py())))
    if feature["dtype"] == "string":
        return LazyArray(
            length, lambda start, stop: objects(cells(start, stop).to_pylist()), empty=objects([])
        )

    check_size(name, length * math.prod(feature["shape"]), path.stat().st_size)

    def read(start: int, stop: int) -> Array:
        values = cells(start, stop)
        while hasattr(values.type, "value_type"):
            values = values.flatten()
        numbers: Array = values.to_numpy(zero_copy_only=False)
        if values.null_count or numbers.size != (stop - start) * math.prod(feature["shape"]):
            raise ValueError(f"the values of {name} do not fill its shape {feature['shape']}.")
        return numbers.reshape(stop - start, *feature["shape"]).astype(feature["dtype"], copy=False)

    return LazyArray(length, read, empty=np.empty((0, *feature["shape"]), feature["dtype"]))


def _video(path: Path, begins: float, fps: float, length: int) -> LazyArray:
    """Frames are chosen by their times, as LeRobot does it, since episodes share a file."""

    def read(start: int, stop: int) -> Array:
        av = import_optional("av", "lerobot")
        with error_context(path), path.open("rb") as file, av.open(file, format="mp4") as container:
            stream = container.streams.video[0]
            out, done = allocate(stop - start, (stream.height, stream.width, 3), np.uint8), 0
            if len(out):
                container.seek(round((begins + start / fps) / stream.time_base), stream=stream)
            for frame in container.decode(stream) if len(out) else ():
                if round((frame.time - begins) * fps) == start + done:
                    out[done] = frame.to_ndarray(format="rgb24")
                    if (done := done + 1) == len(out):
                        break
            if done < len(out):
                raise ValueError(
                    f"lengths disagree. It has no frame at {begins + (start + done) / fps:.3f} s."
                )
            return out

    return LazyArray(length, read)


def read(root: Path) -> LazyDataset:
    info = read_json(root / INFO)
    if not str(info["codebase_version"]).startswith("v3."):
        raise ValueError(
            f"it is LeRobot {info['codebase_version']}. envwrap reads v3, to which LeRobot converts it."
        )
    episodes = []
    for file in map(_parquet, list_visible(root / EPISODES, "*/*.parquet")):
        episodes += file.read(
            [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        ).to_pylist()
    if len(episodes) != info["total_episodes"]:
        raise ValueError(
            f"{INFO} gives {info['total_episodes']} episodes, but {EPISODES} has {len(episodes)}."
        )
    tasks = _parquet(root / TASKS).read().to_pydict()
    texts = dict(zip(tasks.pop("task_index"), next(iter(tasks.values())), strict=True))
    spans = {
        "valid" if name == "val" else name: span.split(":") for name, span in info.get("splits", {}).items()
    }
    masks = {name: range(len(episodes))[int(start) : int(stop)] for name, (start, stop) in spans.items()}
    opener = functools.partial(
        _open, root, info, texts, legends.read_legend(root / "meta"), PerProcess(_Table)
    )
    return LazyDataset(episodes, opener, masks if len(masks) > 1 else None)


def _key_for(name: str) -> Key:
    return (re.sub(r"^observation\.(images\.)?", "", name),)


def _open(
    root: Path,
    info: dict[str, Any],
    tasks: dict[int, str],
    legend: legends.Legend,
    table: PerProcess[_Table],
    entry: dict[str, Any],
) -> LazyEpisode:
    def located(template: str, home: str, **fields: str) -> Path:
        numbers = {name: int(entry[f"{home}/{name}"]) for name in ("chunk_index", "file_index")}
        return _located(root, info[template], **numbers, **fields)

    path, length = located("data_path", "data"), entry["length"]
    places = table().rows_of(path, entry["episode_index"])
    if not length or len(places) != length or places[-1] - places[0] != length - 1:
        raise ValueError(
            f"lengths disagree. It claims {length:,} steps, but {path} has {len(places)} rows of it."
        )
    stored = {}
    for name, feature in info["features"].items():
        if feature["dtype"] == "video":
            file = located("video_path", f"videos/{name}", video_key=name)
            stored[name] = _video(file, entry[f"videos/{name}/from_timestamp"], info["fps"], length)
        else:
            stored[name] = _column(table, path, name, feature, int(places[0]), length)
    said = [tasks[int(index)] for index in stored["task_index"].read().ravel()]
    observed = {name: stored.pop(name) for name in list(stored) if name.startswith("observation")}
    observations, images = legends.restore_observations(observed, legend, _key_for)
    actions = {
        (name.partition(".")[2],): stored.pop(name) for name in list(stored) if name.startswith("action.")
    }
    if "action" in stored:
        stored |= {f"action.{name}": rows for (name,), rows in actions.items()}
        actions = legends.restore_actions(stored.pop("action"), legend)  # type: ignore[assignment]
    fields: dict[str, Any] = {f"{name}s": stored.pop(f"next.{name}", None) for name in ("reward", "discount")}
    # `next.done` may mean either ending, so it stays an info unless both kinds are there.
    flags = [stored.pop(f"next.{name}", None) for name in ("terminated", "truncated")]
    terminated, truncated = (None if rows is None else bool(rows.read()[-1].any()) for rows in flags)
    left_out = (*COUNTERS, *["next.done"] * bool(legend or all(flags)))
    infos = {
        name.removeprefix("next."): rows.map(lambda values: values[:, 0]) if rows.shape == (1,) else rows
        for name, rows in stored.items()
        if name not in left_out
    }
    if len(set(said)) > 1:
        infos["lang_goal"] = LazyArray.of(objects([*said[1:], said[-1]]))
    meta = {
        "images": images,
        "fps": legend.get("fps", info["fps"]),
        "reset_info": {"lang_goal": said[0]} if said[0] else {},
    }
    fields |= {"observations": observations, "actions": actions, "infos": infos}
    return LazyEpisode(length, fields.get, terminated, truncated, meta)
