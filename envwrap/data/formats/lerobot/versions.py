"""Where each version of LeRobot puts an episode, and how it lists episodes and tasks."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from envwrap.data.errors import Notes
from envwrap.data.formats.lerobot import layout
from envwrap.data.formats.lerobot.catalog import Entry, episode_attributes
from envwrap.data.formats.lerobot.tables import BufferedWriter, arrow, parquet

Stats = Mapping[str, Mapping[str, Any]]

_FILE_MB = 100
_EPISODES_PER_GROUP = 100


class Version(Protocol):
    """The files of a dataset that is being written."""

    depth_as_images: bool

    def __init__(self, root: Path, notes: Notes) -> None: ...

    def data_path(self, episode: int) -> Path:
        """Return the Parquet file for an episode. It may be the previous episode's."""

    def video_path(self, episode: int, name: str) -> Path: ...

    def add_episode(self, entry: Entry, stats: Stats, seconds: Mapping[str, float]) -> None:
        """List an episode whose rows are written. `seconds` has the length of each of its videos."""

    def finish(self, tasks: list[str], videos: int) -> dict[str, Any]:
        """Write the remaining tables, and return this version's entries of `info.json`."""

    def close(self) -> None: ...


def _append_lines(path: Path, rows: Iterable[object]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


class V2:
    """Version 2.1: a file for each episode, and tables as lines of JSON."""

    depth_as_images = False  # its loader takes every image for RGB

    def __init__(self, root: Path, notes: Notes) -> None:
        self._root, self._count = root, 0

    def _path(self, kind: str, episode: int, **fields: str) -> Path:
        numbers = {"episode_index": episode, "episode_chunk": episode // layout.FILES_PER_CHUNK}
        return layout.fill_path(self._root, layout.V2_PATHS[kind], **numbers, **fields)

    def data_path(self, episode: int) -> Path:
        return self._path("data_path", episode)

    def video_path(self, episode: int, name: str) -> Path:
        return self._path("video_path", episode, video_key=name)

    def add_episode(self, entry: Entry, stats: Stats, seconds: Mapping[str, float]) -> None:
        _append_lines(self._root / layout.V2_EPISODES, [entry])
        _append_lines(
            self._root / layout.V2_STATS, [{"episode_index": entry["episode_index"], "stats": stats}]
        )
        self._count += 1

    def finish(self, tasks: list[str], videos: int) -> dict[str, Any]:
        rows = ({"task_index": index, "task": task} for index, task in enumerate(tasks))
        _append_lines(self._root / layout.V2_TASKS, rows)
        chunks = (self._count - 1) // layout.FILES_PER_CHUNK + 1
        totals = {"total_videos": videos * self._count, "total_chunks": chunks}
        return {"codebase_version": "v2.1", **totals, **layout.V2_PATHS}

    def close(self) -> None:
        pass


def _file_indices(number: int) -> dict[str, int]:
    """Return the chunk, and the place within it, of the file with this number."""
    return dict(zip(("chunk_index", "file_index"), divmod(number, layout.FILES_PER_CHUNK), strict=True))


class V3:
    """Version 3.0: episodes share Parquet files, and the tables are Parquet files too."""

    depth_as_images = True

    def __init__(self, root: Path, notes: Notes) -> None:
        self._root, self._notes = root, notes
        self._files = self._steps = 0
        self._waiting: list[Entry] = []
        self._table: Any = None
        self._attribute_types: dict[str, Any] | None = None

    def _path(self, template: str, number: int, **fields: str) -> Path:
        return layout.fill_path(self._root, template, **_file_indices(number), **fields)

    def data_path(self, episode: int) -> Path:
        path = self._path(layout.V3_PATHS["data_path"], self._files)
        self._files += path.exists() and path.stat().st_size > _FILE_MB << 20
        return self._path(layout.V3_PATHS["data_path"], self._files)

    def video_path(self, episode: int, name: str) -> Path:
        return self._path(layout.V3_PATHS["video_path"], episode, video_key=name)

    def _fitting(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the attributes that fit the table's columns, which the first episode sets."""
        types = {name: _column_type(value) for name, value in attributes.items()}
        if self._attribute_types is None:
            self._attribute_types = {name: kind for name, kind in types.items() if kind is not None}
        fits = [name for name, kind in self._attribute_types.items() if kind == types.get(name)]
        if lost := [name for name in attributes if name not in fits]:
            self._notes.add(
                "These attributes do not fit one column of LeRobot's table, so some are lost", lost
            )
        return dict.fromkeys(self._attribute_types) | {name: attributes[name] for name in fits}

    def add_episode(self, entry: Entry, stats: Stats, seconds: Mapping[str, float]) -> None:
        row = {name: value for name, value in entry.items() if layout.is_layout_field(name)}
        homes = {f"videos/{name}": entry["episode_index"] for name in seconds}
        for home, number in (homes | {"data": self._files, layout.EPISODES: 0}).items():
            row |= {f"{home}/{part}": value for part, value in _file_indices(number).items()}
        for name, length in seconds.items():
            row |= {f"videos/{name}/from_timestamp": 0.0, f"videos/{name}/to_timestamp": length}
        row |= {"dataset_from_index": self._steps, "dataset_to_index": self._steps + entry["length"]}
        row |= {f"stats/{name}/{kind}": values for name in stats for kind, values in stats[name].items()}
        self._steps += entry["length"]
        self._waiting.append(row | self._fitting(episode_attributes(entry)))
        if len(self._waiting) == _EPISODES_PER_GROUP:
            self._write_waiting()

    def _write_waiting(self) -> None:
        """Append the latest episodes to their table. The statistics of all would fill the memory."""
        rows = arrow().Table.from_pylist(self._waiting, self._table.schema if self._table else None)
        if self._table is None:
            path = self._path(f"{layout.EPISODES}/{layout.CHUNK_FILE}.parquet", 0)
            path.parent.mkdir(parents=True)
            self._table = BufferedWriter(path, rows.schema)
        self._table.write_table(rows)
        self._waiting = []

    def finish(self, tasks: list[str], videos: int) -> dict[str, Any]:
        if self._waiting:
            self._write_waiting()
        # LeRobot looks for the texts in a pandas index.
        types = {"pandas_type": "unicode", "numpy_type": "object"}
        index = {"name": "task", "field_name": "task", **types, "metadata": None}
        pandas = {"pandas": json.dumps({"index_columns": ["task"], "columns": [index], "column_indexes": []})}
        table = arrow().table({"task_index": list(range(len(tasks))), "task": tasks}, metadata=pandas)
        parquet().write_table(table, self._root / layout.TASKS)
        sizes = {"data_files_size_in_mb": _FILE_MB, "video_files_size_in_mb": _FILE_MB}
        return {"codebase_version": "v3.0", **sizes, **layout.V3_PATHS}

    def close(self) -> None:
        if self._table is not None:
            self._table.close()


def _column_type(value: object) -> Any:
    """Return the Arrow type of a JSON value, or None if Parquet has none for it."""
    try:
        kind = arrow().scalar(value).type
    except (ValueError, TypeError, OverflowError):
        return None
    return None if "struct<>" in str(kind) else kind
