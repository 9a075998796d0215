"""The names of LeRobot's files and columns."""

import re
from pathlib import Path
from typing import Any, TypeAlias

from envwrap.data.lazy_arrays import Key

Feature: TypeAlias = dict[str, Any]
"""A column's entry in `info.json`."""

INFO, STATS, MODALITY = "meta/info.json", "meta/stats.json", "meta/modality.json"
TASKS, SUBTASKS, EPISODES = "meta/tasks.parquet", "meta/subtasks.parquet", "meta/episodes"
V2_TASKS, V2_EPISODES, V2_STATS = "meta/tasks.jsonl", "meta/episodes.jsonl", "meta/episodes_stats.jsonl"
CHUNK_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
V3_PATHS = {"data_path": f"data/{CHUNK_FILE}.parquet", "video_path": f"videos/{{video_key}}/{CHUNK_FILE}.mp4"}
V2_PATHS = {
    "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
}
FILES_PER_CHUNK = 1000

INFO_KEYS = (
    *("codebase_version", "robot_type", "fps", "features", "splits", "data_path", "video_path"),
    *("total_episodes", "total_frames", "total_tasks", "total_videos", "total_chunks", "storage_format"),
    *("chunks_size", "data_files_size_in_mb", "video_files_size_in_mb", "files_size_in_mb"),
)
"""The keys of `info.json` that describe the layout. Any other is an attribute of the dataset."""

ACTION, STATE, IMAGES = "action", "observation.state", "observation.images."
COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
ANNOTATIONS = "annotation."
"""The start of the names of GR00T's columns of indices into the table of tasks."""
DEPTH_UNITS = {"m": 1.0, "mm": 0.001}
LEFTOVERS = "lerobot"
"""The entry of `meta` with what only a LeRobot writer can use."""


def is_layout_field(name: str) -> bool:
    """Return whether a field of the episodes' table says where an episode is, or is derived from its rows."""
    own = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
    return name in own or name.startswith(("data/", "videos/", "meta/", "stats/"))


def is_camera(feature: Feature) -> bool:
    return feature["dtype"] in ("image", "video")


def camera_info(feature: Feature) -> dict[str, Any]:
    """Return what a feature says of its frames. Version 2.0 has it under another name."""
    return {**(feature.get("video_info") or {}), **(feature.get("info") or {})}


def is_depth(feature: Feature) -> bool:
    info = camera_info(feature)
    return bool(info.get("is_depth_map") or info.get("video.is_depth_map"))


def observation_key(column: str) -> Key:
    return (re.sub(r"^observation\.(images\.)?", "", column),)


def observation_column(name: str, is_image: bool) -> str:
    return IMAGES + name if is_image else "observation." + name.replace("images.", "images_")


def fill_path(root: Path, template: str, **fields: object) -> Path:
    """Fill in one of the dataset's path templates. The result must lie in its folder.

    `str.format` would let the dataset reach into Python objects.
    """

    def value(found: re.Match[str]) -> str:
        if found[1] not in fields:
            raise ValueError(f"its path {template} has a field that envwrap does not know: {found[1]}.")
        return str(fields[found[1]]).zfill(int(found[2] or 0))

    name = re.sub(r"\{(\w+)(?::0([0-9])d)?\}", value, template)
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"it names a file outside its folder: {name}")
    return root / name
