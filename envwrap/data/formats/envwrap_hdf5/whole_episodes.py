"""Writing episodes that are already over, as `convert` does."""

from collections.abc import Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, get_args

import h5py

from envwrap.data.formats.base import Format, Part, Target, matching
from envwrap.data.formats.envwrap_hdf5 import header, reader
from envwrap.data.formats.envwrap_hdf5.columns import Column, LooseColumn
from envwrap.data.formats.envwrap_hdf5.encoding import hdf5_path, pack_state, to_json
from envwrap.data.formats.shared.spaces import as_the_env_gave, joined, leaf_space
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, label


def _write_rows(file: Any, name: str, rows: LazyArray, compressor: Executor) -> None:
    if not rows.numeric:
        loose = LooseColumn(name)
        for index, value in enumerate(rows.read()):
            loose.put(index, value)
        loose.write(file, len(rows))
        return
    column = Column(name, rows.shape, rows.dtype, compressor)
    for block in rows.blocks():
        for row in block:
            column.append(row)
        column.write(file, False, len(rows))
    column.write(file, True, len(rows))


def _write_episode(file: Any, episode: LazyEpisode, compressor: Executor) -> None:
    for field in ("observations", "actions", "infos"):
        for key, rows in episode.columns(field).items():
            _write_rows(file, hdf5_path((field, *key)), rows, compressor)
    for field, values in (("rewards", episode.rewards), ("discounts", episode.discounts)):
        if values is not None:
            _write_rows(file, field, LazyArray.of(values), compressor)
    if episode.start is not None:
        file["start"] = pack_state(episode.start)
    ends = {"terminated": episode.terminated, "truncated": episode.truncated}
    file.attrs.update({name: flag for name, flag in ends.items() if flag is not None})
    meta = {name: value for name, value in episode.meta.items() if name != "masks"}
    file.attrs.update(steps=len(episode), meta=to_json(meta))


def _spaces(episode: LazyEpisode) -> dict[str, Any]:
    observations, axes = episode.columns("observations"), episode.meta["images"]
    observed = {}
    for key, (own_key, rows) in zip(as_the_env_gave(observations), observations.items(), strict=True):
        observed[key] = leaf = leaf_space(rows)
        leaf.channel_axis = axes.get(label(own_key))  # type: ignore[attr-defined]
    acted = {key: leaf_space(rows) for key, rows in episode.columns("actions").items()}
    return {
        "observation_space": header.describe(joined(observed)),
        "action_space": header.describe(joined(acted)),
    }


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    target.path.mkdir()
    spaces: dict[str, Any] = {}
    masks: dict[str, list[str]] = {}
    with ThreadPoolExecutor(1, "envwrap-deflate") as compressor:
        for index, episode in enumerate(episodes):
            name = f"{index:08}.h5"  # sorts before whatever is recorded here later
            with h5py.File(target.path / name, "x", locking=False) as file:
                _write_episode(file, episode, compressor)
            spaces = spaces or _spaces(episode)
            for mask in episode.meta.get("masks", ()):
                masks.setdefault(mask, []).append(name)
    header.write_header(target.path, spaces | ({"masks": masks} if masks else {}))


FORMAT = Format(
    "envwrap",
    lambda path: (path / header.NAME).is_file(),
    reader.read,
    _write,
    owns=matching(header.NAME, "[!.]*.h5"),
    is_genuine=lambda entry: entry.name == header.NAME or bool(reader.lazy_episode({}, entry).meta),
    holds=tuple(part for part in get_args(Part) if part != "unlike episodes"),
    needs=(),
)
