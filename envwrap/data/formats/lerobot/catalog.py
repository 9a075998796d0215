"""Reading the folder `meta/`, which says what a dataset has and where each episode is."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from envwrap.data.errors import error_context
from envwrap.data.files import NOT_DATA, list_visible, read_json
from envwrap.data.formats.lerobot import layout
from envwrap.data.formats.lerobot.tables import open_parquet
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.messages import left_out, missing_episodes, relative_names, unknown_layout
from envwrap.data.json_values import as_json

Entry: TypeAlias = dict[str, Any]
"""An episode's row in the table of episodes."""

_NEEDED = ("features", "fps", "data_path")


def major_version(root: Path) -> str | None:
    """Return the version of the LeRobot dataset in a folder, such as "v2", or None if there is none."""
    info = read_json(root / layout.INFO) if (root / layout.INFO).is_file() else {}
    return str(info["codebase_version"]).partition(".")[0] if "codebase_version" in info else None


def _read_lines(path: Path) -> list[dict[str, Any]]:
    with error_context(path):
        return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _read_texts(path: Path, index: str) -> tuple[dict[int, str], list[str]]:
    """Return the texts of a table by their column `index`, and the note for its other columns."""
    if path.suffix == ".jsonl":
        rows = _read_lines(path)
        names = dict.fromkeys(name for row in rows for name in row)
        table: dict[str, list[Any]] = {name: [row.get(name) for row in rows] for name in names}
    else:
        table = open_parquet(path).read().to_pydict()
    if not table:
        return {}, []
    numbers = table.pop(index)
    # pandas may leave the texts unnamed.
    usual = (index.removesuffix("_index"), "__index_level_0__", *table)
    texts = table.pop(next(name for name in usual if name in table))
    return dict(zip(numbers, map(str, texts), strict=True)), left_out(f"{path.name}/{name}" for name in table)


class Catalog:
    """What a dataset's folder `meta/` says, in the same form for both versions.

    Attributes:
        entries: The episodes whose Parquet files are there.
        tasks: The instructions by their indices, and `subtasks` the same for their parts.
        notes: What is missing, or is not read.
    """

    def __init__(self, root: Path) -> None:
        self.root, self.info = root, read_json(root / layout.INFO)
        if (version := major_version(root)) not in ("v2", "v3"):
            raise ValueError(f"it is LeRobot {self.info['codebase_version']}. envwrap reads v2 and v3.")
        if (storage := self.info.get("storage_format")) not in (None, "lerobot"):
            raise ValueError(f"its rows are stored as {storage}. envwrap reads LeRobot's Parquet files.")
        self.is_v2 = version == "v2"
        self._check_layout()
        self.features: dict[str, layout.Feature] = self.info["features"]
        self.key_map = key_maps.read_key_map(root / "meta")
        self.modality = self._read_modality()
        self.tasks, unread = _read_texts(
            root / (layout.V2_TASKS if self.is_v2 else layout.TASKS), "task_index"
        )
        self.subtasks: dict[int, str] = {}
        if (root / layout.SUBTASKS).is_file():
            self.subtasks, of_subtasks = _read_texts(root / layout.SUBTASKS, "subtask_index")
            unread += of_subtasks
        listed = _read_lines(root / layout.V2_EPISODES) if self.is_v2 else list(self._table_rows())
        self.entries = [entry for entry in listed if self.data_path(entry).is_file()]
        if listed and not self.entries:
            raise ValueError(f"it has none of its episodes' files, such as {self.data_path(listed[0])}.")
        count = max([self.info.get("total_episodes", 0), *(entry["episode_index"] + 1 for entry in listed)])
        self.notes = missing_episodes((entry["episode_index"] for entry in self.entries), count=count)
        self.notes += unread + left_out(
            relative_names(self._unread_files(), root), "envwrap does not know these files"
        )

    def _check_layout(self) -> None:
        if not all(name in self.info for name in _NEEDED):
            raise unknown_layout(f"{', '.join(_NEEDED)} in {layout.INFO}", self.info)
        tables = (layout.V2_EPISODES, layout.V2_TASKS) if self.is_v2 else (layout.EPISODES, layout.TASKS)
        if not all((self.root / name).exists() for name in tables):
            raise unknown_layout(
                " and ".join(tables), relative_names(list_visible(self.root / "meta"), self.root)
            )

    def _read_modality(self) -> dict[str, Any] | None:
        """Return GR00T's description of the vectors' parts, with the shapes of the vectors that it is of."""
        if not (self.root / layout.MODALITY).is_file():
            return None
        vectors = [name for name in (layout.STATE, layout.ACTION) if name in self.features]
        shapes = {name: self.features[name]["shape"] for name in vectors}
        return {"content": read_json(self.root / layout.MODALITY), "of": shapes}

    def _table_rows(self) -> Iterator[Entry]:
        for file in map(open_parquet, list_visible(self.root / layout.EPISODES, "*/*.parquet")):
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            yield from file.read(names).to_pylist()

    def _unread_files(self) -> list[Path]:
        """Return the files and folders that hold something, and that neither a table nor a path leads to."""
        tables = (layout.V2_EPISODES, layout.V2_TASKS) if self.is_v2 else (layout.EPISODES, layout.TASKS)
        known = {*tables, layout.INFO, layout.STATS, layout.V2_STATS, layout.MODALITY, layout.SUBTASKS}
        known |= {"meta", f"meta/{key_maps.FILE_NAME}"}
        known |= {(self.info.get(name) or "").partition("/")[0] for name in layout.V3_PATHS}
        cameras = list_visible(self.root / "videos", "chunk-*/*" if self.is_v2 else "*")
        found = [camera for camera in cameras if camera.name not in self.features]
        known |= {"videos"}
        found += [*list_visible(self.root), *list_visible(self.root / "meta")]
        if self.is_v2:
            listed = set(map(self.data_path, self.entries))
            found += [path for path in list_visible(self.root / "data", "*/*") if path not in listed]
        return [
            path
            for path in found
            if path.relative_to(self.root).as_posix() not in known
            and not any(map(path.match, NOT_DATA))
            and (path.is_file() or any(map(Path.is_file, path.rglob("*"))))
        ]

    def _path(self, kind: str, entry: Entry, home: str, **fields: object) -> Path:
        """Return the file that the template `kind` gives for an episode. In v3, `home` names its numbers."""
        if not self.is_v2:
            fields |= {name: int(entry[f"{home}/{name}"]) for name in ("chunk_index", "file_index")}
            return layout.fill_path(self.root, self.info.get(kind) or layout.V3_PATHS[kind], **fields)
        index, per_chunk = entry["episode_index"], self.info.get("chunks_size", layout.FILES_PER_CHUNK)
        fields |= {"episode_index": index, "episode_chunk": index // per_chunk}
        # Some of GR00T's datasets have a wrong template, and their files in the usual place.
        templates = self.info.get(kind) or layout.V2_PATHS[kind], layout.V2_PATHS[kind]
        stated, usual = (layout.fill_path(self.root, template, **fields) for template in templates)
        return usual if usual != stated and not stated.exists() and usual.exists() else stated

    def data_path(self, entry: Entry) -> Path:
        return self._path("data_path", entry, "data")

    def video_path(self, entry: Entry, name: str) -> Path:
        return self._path("video_path", entry, f"videos/{name}", video_key=name)

    def video_span(self, entry: Entry, name: str) -> tuple[float, float] | None:
        """Return the seconds at which an episode begins and ends in a video that others may share."""
        if self.is_v2:
            return None
        return entry[f"videos/{name}/from_timestamp"], entry[f"videos/{name}/to_timestamp"]

    def masks(self) -> dict[str, list[int]]:
        """Return the splits as masks, if there are several."""
        masks = {}
        for name, span in (self.info.get("splits") or {}).items():
            start, _, stop = span.partition(":")
            members = range(int(start or 0), int(stop or self.info["total_episodes"]))
            places = [at for at, entry in enumerate(self.entries) if entry["episode_index"] in members]
            masks["valid" if name == "val" else name] = places
        return masks if len(masks) > 1 else {}

    def attributes(self) -> dict[str, Any]:
        """Return the entries of `info.json` that do not describe the layout."""
        return {name: value for name, value in self.info.items() if name not in layout.INFO_KEYS}


def episode_attributes(entry: Entry) -> dict[str, Any]:
    """Return the fields of an episode's row that do not describe the layout."""
    own = {name: value for name, value in entry.items() if not layout.is_layout_field(name)}
    attributes: dict[str, Any] = as_json({name: value for name, value in own.items() if value is not None})
    return attributes
