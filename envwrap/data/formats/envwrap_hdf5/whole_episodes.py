"""Writing finished episodes in envwrap's format, for `convert`."""

from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import h5py

from envwrap.core.tree import get_in
from envwrap.data.editing import all_columns
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.formats.base import Output
from envwrap.data.formats.envwrap_hdf5 import header
from envwrap.data.formats.envwrap_hdf5.columns import Column, DynamicColumn
from envwrap.data.formats.envwrap_hdf5.encoding import pack_state
from envwrap.data.formats.shared.hdf5 import hdf5_path
from envwrap.data.formats.shared.hdf5_writing import checkpoint, open_to_write
from envwrap.data.formats.shared.spaces import space_of, without_default_key
from envwrap.data.json_values import to_json
from envwrap.data.lazy import EXTRAS, NESTED_FIELDS, NUMBER_FIELDS, LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, key_name


def _write_rows(file: h5py.File, name: str, rows: LazyArray, compressor: Executor) -> None:
    """Write one array, chunked as the recorder does it."""
    if not rows.numeric:
        dynamic = DynamicColumn(name)
        for index, value in enumerate(rows.read()):
            dynamic.put(index, value)
        dynamic.write(file, len(rows))
        return
    column = Column(name, rows.shape, rows.dtype, compressor)
    for block in rows.blocks():
        checkpoint()
        for row in block:
            column.append(row)
        column.write(file, False, len(rows))
    column.write(file, True, len(rows))


def _write_episode(file: h5py.File, episode: LazyEpisode, compressor: Executor) -> None:
    """Write all that an episode has. Fields that it lacks are left out."""
    for key, rows in all_columns(episode, (*NESTED_FIELDS, *NUMBER_FIELDS, EXTRAS)).items():
        _write_rows(file, hdf5_path(key), rows, compressor)
    if episode.start is not None:
        file["start"] = pack_state(episode.start)
    ends = {"terminated": episode.terminated, "truncated": episode.truncated}
    file.attrs.update({name: flag for name, flag in ends.items() if flag is not None})
    meta = {name: value for name, value in episode.meta.items() if name != "masks"}
    file.attrs.update(steps=len(episode), meta=to_json(meta))


def _describe_spaces(episode: LazyEpisode) -> dict[str, Any]:
    """Return the header's entries for the spaces of an episode."""
    observations = episode.columns("observations")
    as_in_env = without_default_key(observations)
    space = space_of(as_in_env)
    for path, key in zip(as_in_env, observations, strict=True):
        get_in(space, path).channel_axis = episode.meta["images"].get(key_name(key))
    return header.describe_spaces(space, space_of(episode.columns("actions")))


def write(episodes: Iterable[Episode], output: Output) -> None:
    """Write a file for each episode, and then the header."""
    spaces: dict[str, Any] = {}
    masks: dict[str, list[str]] = {}
    with ThreadPoolExecutor(1, "envwrap-deflate") as compressor:
        for index, episode in enumerate(map(as_lazy, episodes)):
            name = f"{index:08}.h5"  # sorts before whatever is recorded here later
            with open_to_write(output.path / name) as file:
                _write_episode(file, episode, compressor)
            spaces = spaces or _describe_spaces(episode)
            for mask in episode.meta.get("masks", ()):
                masks.setdefault(mask, []).append(name)
    header.write_header(output.path, spaces | ({"masks": masks} if masks else {}))
