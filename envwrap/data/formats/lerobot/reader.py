"""Reading LeRobot's datasets, of version 2 or 3."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.forks import PerProcess
from envwrap.data.editing import instruction_entries
from envwrap.data.episode import Dataset
from envwrap.data.errors import Caution, is_lfs_pointer
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.formats.lerobot import depth, layout, videos
from envwrap.data.formats.lerobot.catalog import Catalog, Entry, episode_attributes
from envwrap.data.formats.lerobot.leftovers import flat_names, leftover_of
from envwrap.data.formats.lerobot.tables import EpisodeRows, ParquetCache, open_parquet
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.columns import Roles, assign_roles
from envwrap.data.formats.shared.messages import left_out, missing_video
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name, object_array

_OPENPI_STATES = ("state", "joint_position", "gripper_position")
_INSTRUCTION_COLUMNS = ("language_instruction", "prompt", "task")
_NUMBERS = {"next.reward": "rewards", "next.discount": "discounts"}
_FLAGS = ("next.terminated", "next.truncated")
_TIME_TOLERANCE = 1e-4  # seconds, as in LeRobot's loader
_IRREGULAR = (
    "These do not count the rows evenly from 0, so they are kept as infos: {}. The rows stay in order"
)


def read(
    root: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset, and decide which columns are the actions and which the observations."""
    catalog = Catalog(root)
    stored = open_parquet(catalog.data_path(catalog.entries[0])).schema_arrow.names if catalog.entries else []
    declared = [
        name for name, about in catalog.features.items() if about["dtype"] == "video" or name in stored
    ]
    absent = [name for name in catalog.features if name not in (*declared, *layout.COUNTERS)]
    notes = catalog.notes + left_out(
        absent if stored else [], f"{layout.INFO} lists them but no table has them"
    )
    sounds = [name for name, about in catalog.features.items() if layout.camera_info(about).get("has_audio")]
    notes += left_out((f"the sound of {name}" for name in sounds), "envwrap reads only pictures")
    columns = list(dict.fromkeys([*declared, *stored]))
    roles = _roles(catalog, columns, actions, observations) if stored else Roles([], [], [])
    chosen = {*(roles.actions if actions else ()), *(roles.observations if observations else ())}
    reader = functools.partial(_open, catalog, roles, chosen, PerProcess(ParquetCache))
    return Dataset(LazyDataset(catalog.entries, reader, catalog.masks(), notes))


def _roles(
    catalog: Catalog, columns: list[str], actions: Sequence[str] | None, observations: Sequence[str] | None
) -> Roles:
    """Find the actions and observations under LeRobot's names, or else under openpi's."""
    key_map = catalog.key_map
    originals = [name for name in columns if name not in key_map.get("copies", ())]
    whole = [name for name in (key_map.get("action_column"), layout.ACTION, "actions") if name in originals]
    parts = [name for name in originals if name.startswith(("action.", "actions."))]
    cameras = {name for name, feature in catalog.features.items() if layout.is_camera(feature)}
    named = {name for name in originals if name.startswith("observation")}
    named |= set() if named - cameras else set(_OPENPI_STATES)
    named |= {name for name in cameras if not name.startswith("next.")}
    named |= {name for entry in key_map.get("observations", ()) for name in entry["names"]}
    usual = [name for name in originals if name in named and name not in key_map.get("infos", ())]
    if observations is None and key_map and not usual:  # envwrap wrote it so
        observations = []
    return assign_roles(
        columns, actions, observations, usual_actions=whole[:1] or parts, usual_observations=usual
    )


def _episode_rows(catalog: Catalog, cache: PerProcess[ParquetCache], entry: Entry) -> tuple[EpisodeRows, int]:
    """Return an episode's rows and their number. In v2 they are a whole file."""
    path, length = catalog.data_path(entry), entry["length"]
    if catalog.is_v2:
        found = np.arange(cache().open(path).metadata.num_rows)
    else:
        found = cache().rows_of(path, entry["episode_index"])
    if not length or len(found) != length or found[-1] - found[0] != length - 1:
        raise ValueError(
            f"lengths disagree. It claims {length:,} steps, but {path} has {len(found)} rows of it."
        )
    return EpisodeRows(cache, path, int(found[0]), length), length


def _open(
    catalog: Catalog, roles: Roles, chosen: set[str], cache: PerProcess[ParquetCache], entry: Entry
) -> LazyEpisode:
    return _EpisodeReader(catalog, roles, chosen, entry, *_episode_rows(catalog, cache, entry)).episode()


class _EpisodeReader:
    """Sorts one episode's columns into its fields. Each step takes from `_columns` those that it uses.

    `chosen` are the columns that the user named. A writer gives those LeRobot's usual names.
    """

    def __init__(
        self, catalog: Catalog, roles: Roles, chosen: set[str], entry: Entry, rows: EpisodeRows, length: int
    ) -> None:
        self._catalog, self._roles, self._chosen, self._entry = catalog, roles, chosen, entry
        self._rows, self._length, self._key_map = rows, length, catalog.key_map
        self._notes: list[str] = []
        self._names: dict[str, list[str]] = {}
        self._units: dict[str, float | None] = {}  # of the columns that are depth
        self._leftovers: dict[str, layout.Feature] = {}
        self._columns: dict[str, LazyArray] = {}

    def episode(self) -> LazyEpisode:
        catalog, key_map = self._catalog, self._key_map
        self._open_tables()
        self._open_videos(self._use_counters())
        observations, described = self._observations()
        fields: dict[str, Any] = {"observations": observations, "actions": self._actions()}
        for name, field in _NUMBERS.items():
            if (rows := self._columns.get(name)) and rows.numeric and math.prod(rows.shape) == 1:
                fields[field] = self._columns.pop(name)
        terminated, truncated = self._ending()
        said, reset_info = instruction_entries(self._instructions())
        own = {"tasks": self._annotated_tasks(), "modality": catalog.modality, "columns": self._leftovers}
        fields["infos"] = self._infos() | said
        optional = {
            "robot_type": catalog.info.get("robot_type"),
            "names": self._names,
            ATTRIBUTES: episode_attributes(self._entry),
            DATASET_ATTRIBUTES: catalog.attributes(),
            layout.LEFTOVERS: {name: value for name, value in own.items() if value},
        }
        meta = {"fps": key_map.get("fps", catalog.info["fps"]), "reset_info": reset_info, **described}
        meta |= {name: value for name, value in optional.items() if value} | key_map.get("meta", {})
        return LazyEpisode(self._length, fields.get, terminated, truncated, meta, self._notes)

    def _open_tables(self) -> None:
        """Open each column of the Parquet file, without the copies that envwrap's writer added."""
        rows, needed, unread = self._rows, {*self._roles.actions, *self._roles.observations}, []
        for name in rows.types:
            feature = self._catalog.features.get(name)
            if name in self._key_map.get("copies", ()) and name not in needed:
                continue
            if feature and feature["dtype"] == "video":  # early datasets repeat the video's path in each row
                continue
            if feature and feature["dtype"] == "image":
                self._columns[name] = rows.images(name)
            elif rows.holds_bytes(name):
                unread.append(name)
            else:
                self._columns[name] = rows.values(name, feature, name in needed or name in layout.COUNTERS)
            if feature and layout.is_depth(feature) and name in self._columns:
                self._columns[name], self._units[name] = depth.from_table(
                    self._columns[name], feature, as_stored=name in depth.plane_columns(self._key_map)
                )
        self._notes += left_out(unread, "they hold encoded files that are not declared as images")

    def _use_counters(self) -> AnyArray:
        """Drop the counters that say nothing new, and return each row's time."""
        steps, irregular = np.arange(self._length), []
        regular = {"timestamp": steps / self._catalog.info["fps"], "frame_index": steps}
        found = {name: self._columns[name].read().ravel() for name in regular if name in self._columns}
        for name, values in found.items():
            if not np.allclose(values, regular[name], rtol=1e-6, atol=_TIME_TOLERANCE):
                irregular.append(name)
        for name in ("episode_index", "index", *found):
            if name not in irregular:
                self._columns.pop(name, None)
        self._notes += [_IRREGULAR.format(" and ".join(irregular))] if irregular else []
        return found.get("timestamp", regular["timestamp"])

    def _open_videos(self, timestamps: AnyArray) -> None:
        catalog, entry = self._catalog, self._entry
        for name, feature in catalog.features.items():
            if feature["dtype"] != "video":
                continue
            path = catalog.video_path(entry, name)
            if not path.is_file() or is_lfs_pointer(path):
                where = "it is a Git LFS pointer" if path.is_file() else catalog.info.get("video_path")
                self._notes.append(missing_video(name, where))
                continue
            video = videos.EpisodeVideo(path, catalog.video_span(entry, name), timestamps)
            pixels = videos.pixel_format(path) if layout.is_depth(feature) else None
            if pixels in (videos.DEPTH_PIXELS, "gray16le"):
                self._columns[name], self._units[name] = depth.from_video(video, pixels, feature)
                continue
            self._columns[name] = video.frames()
            if pixels:
                self._notes.append(
                    Caution(f"{name} is marked as depth, but is read as colours: it is {pixels}.")
                )

    def _describe(self, key: Key, column: str, usual: str | None, with_names: bool = True) -> None:
        """Keep the names of a column's dimensions, and what else the dataset says of it.

        `key` begins with the field. `usual` is the name that a writer would give the column by itself.
        """
        feature = self._catalog.features.get(column)
        leftover = leftover_of(feature, with_names) if feature else {}
        if column != usual and column not in self._chosen:
            leftover["column"] = column
        if leftover:
            self._leftovers[key_name(key)] = leftover
        if with_names and feature and not layout.is_camera(feature) and (names := flat_names(feature)):
            self._names[key_name(key)] = names

    def _observations(self) -> tuple[Columns, dict[str, Any]]:
        """Return the observations, and the entries of `meta` that say which are images and depth."""
        stored = {name: self._columns.pop(name) for name in self._roles.observations if name in self._columns}
        stored = depth.join_planes(stored, self._key_map)
        columns, images = key_maps.restore_observations(stored, self._key_map, layout.observation_key)
        entries = self._key_map.get("observations", ())
        own = {entry["names"][0]: tuple(entry["key"]) for entry in entries if len(entry["names"]) == 1}
        keys = own | {name: key for key, rows in columns.items() for name in stored if stored[name] is rows}
        units = {}
        for name, key in keys.items():
            if key in columns and (feature := self._catalog.features.get(name)):
                usual = layout.observation_column(key_name(key), layout.is_camera(feature))
                is_ours = name in own and name not in self._key_map.get("source_names", ())
                self._describe(("observations", *key), name, name if is_ours else usual)
                if name in self._units:
                    units[key_name(key)] = self._units[name]
        units |= self._key_map.get("depth", {})
        present = set(map(key_name, columns))
        described = {
            "depth": {name: unit for name, unit in units.items() if name in present},
            "segmentation": [name for name in self._key_map.get("segmentation", ()) if name in present],
        }
        if not self._key_map:
            images = {name: axis for name, axis in images.items() if name not in units}
        return columns, {"images": images} | {name: value for name, value in described.items() if value}

    def _actions(self) -> Columns:
        """Return the actions: one column, the parts that envwrap joined into it, or several columns."""
        names = self._roles.actions
        if absent := [name for name in names if name not in self._columns]:
            raise ValueError(f"it has no column {absent[0]}, which holds the actions of other episodes.")
        stored = {name: self._columns.pop(name) for name in names}
        if len(names) == 1 and (self._chosen.issuperset(names) or "." not in names[0] or self._key_map):
            is_ours = names[0] == self._key_map.get("action_column", layout.ACTION)
            actions = key_maps.restore_actions(stored[names[0]], self._key_map if is_ours else {})
            if list(actions) == [()]:
                self._describe(("actions",), names[0], layout.ACTION)
            else:
                self._names |= self._key_map.get("action_names", {})
            return actions
        keys = [(name.removeprefix("action.").removeprefix("actions."),) for name in names]
        keys = keys if len(set(keys)) == len(keys) else [(name,) for name in names]
        for key, name in zip(keys, names, strict=True):
            self._describe(("actions", *key), name, None)
        return dict(zip(keys, stored.values(), strict=True))

    def _ending(self) -> tuple[bool | None, bool | None]:
        """Return `terminated` and `truncated`, and drop the columns of flags that say no more than that.

        `next.done` may mean either ending, so it stays an info unless both kinds are there.
        """
        flags: dict[str, Any] = {
            name: rows.read().reshape(self._length, -1).any(1)
            for name in (*_FLAGS, "next.done")
            if (rows := self._columns.get(name)) and rows.numeric
        }
        is_ours = self._key_map and "next.done" not in self._key_map.get("infos", ())
        for name, values in flags.items():
            is_known = name in _FLAGS or is_ours or flags.keys() >= set(_FLAGS)
            if is_known and not values[:-1].any():
                del self._columns[name]
        terminated, truncated = (bool(flags[name][-1]) if name in flags else None for name in _FLAGS)
        return terminated, truncated

    def _instructions(self) -> Sequence[str]:
        """Return each row's task. If that is empty, a column of texts may have the instruction."""
        texts: list[str] = []
        if "task_index" in self._columns:
            indices = self._columns.pop("task_index").read().ravel().astype(int).tolist()
            if unknown := set(indices) - self._catalog.tasks.keys():
                raise ValueError(f"its rows have task {min(unknown)}, which is not in the table of tasks.")
            texts = [self._catalog.tasks[index] for index in indices]
        for name in _INSTRUCTION_COLUMNS:
            if not any(texts) and (rows := self._columns.get(name)) and not rows.numeric:
                texts = rows.read().tolist()
        return texts

    def _annotated_tasks(self) -> dict[str, str]:
        """Return the texts that GR00T's columns of annotations refer to, by their indices."""
        tasks, used = self._catalog.tasks, set()
        for name, rows in self._columns.items():
            if name.startswith(layout.ANNOTATIONS) and rows.dtype.kind in "iu":
                used |= set(rows.read().ravel().tolist())
        return {str(index): tasks[index] for index in sorted(used & tasks.keys())}

    def _infos(self) -> Columns:
        """Return all the columns that are left, without the `next.` in front of their names."""
        columns = self._columns
        infos: Columns = {}
        if self._catalog.subtasks and "subtask_index" in columns and "subtask" not in columns:
            indices = columns["subtask_index"].read().ravel().tolist()
            texts = [self._catalog.subtasks.get(index, "") for index in indices]
            columns["subtask"] = LazyArray.of(object_array(texts))
        for name, rows in columns.items():
            short = name.removeprefix("next.")
            key = (self._key_map.get("infos", {}).get(name) or (name if short in columns else short),)
            infos[key] = rows.map(lambda values: values[:, 0]) if rows.shape == (1,) else rows
            self._describe(("infos", *key), name, "next.success" if key == ("success",) else None, False)
        return infos
