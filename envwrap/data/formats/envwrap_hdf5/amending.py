"""Adding an entry to the observations of episodes that are already on disk."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from envwrap.core.tree import KeyPath
from envwrap.data.files import atomic_path
from envwrap.data.formats.envwrap_hdf5.episode_writer import check_disk_space
from envwrap.data.formats.envwrap_hdf5.listing import open_episode_file
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.formats.shared.hdf5_writing import open_to_write
from envwrap.data.json_values import to_json
from envwrap.data.lazy_arrays import AnyArray


def _name(key: KeyPath) -> str:
    return hdf5_path(("observations", *key))


def has_entry(episode: Path, key: KeyPath) -> bool:
    """Return whether an episode's observations have this key."""
    with open_episode_file(episode) as file:
        return _name(key) in file


def _row_count(node: h5py.Dataset | h5py.Group) -> int:
    return len(node) if isinstance(node, h5py.Dataset) else _row_count(next(iter(node.values())))


def observation_count(episode: Path) -> int:
    """Return the rows of observations: one more than the steps, unless the final one is missing."""
    with open_episode_file(episode) as file:
        return _row_count(file["observations"])


def entry_rows(episode: Path, key: KeyPath) -> Iterator[AnyArray]:
    """Yield the rows of one observation, reading a chunk at a time."""
    with open_episode_file(episode) as file:
        column = file[_name(key)]
        count = column.chunks[0] if column.chunks else 1
        for start in range(0, len(column), count):
            yield from column[start : start + count]


def set_entry(episode: Path, key: KeyPath, rows: AnyArray, meta: dict[str, Any]) -> None:
    """Add or replace one observation, and update `meta`.

    A copy is changed, and takes the original's place once it is safely on disk.
    """
    check_disk_space(episode.parent, episode.stat().st_size + rows.nbytes)
    with atomic_path(episode) as partial:
        shutil.copyfile(episode, partial)
        with open_to_write(partial, "r+") as file:
            if len(rows) != (count := _row_count(file["observations"])):
                raise ValueError(f"it has {count} observations, but {len(rows)} frames.")
            file.pop(_name(key), None)
            file[_name(key)] = rows
            file.attrs["meta"] = to_json(json.loads(file.attrs["meta"]) | meta)
        shutil.copymode(episode, partial)
