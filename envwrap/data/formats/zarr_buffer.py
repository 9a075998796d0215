"""Diffusion Policy's ReplayBuffer, in a folder or a zip file. Row t holds o[t] and a[t]."""

import functools
import itertools
import math
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.data.errors import Notes, check_size
from envwrap.data.formats.base import Format, Target, matching
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.archives import members
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, LazyArray, allocate

_ROOTS = (".zgroup", "zarr.json")
_CHUNK_BYTES = 2_000_000
_MOST_CHUNK_ROWS = 4096


def _root_in_zip(path: Path) -> str | None:
    """Zipping a folder by hand puts the folder's own name in front."""
    roots = [name.rpartition("/")[0] for name in members(path) if name.rpartition("/")[2] in _ROOTS]
    return min(roots, key=len, default=None)


def _recognises(path: Path) -> bool:
    return any((path / name).is_file() for name in _ROOTS) or _root_in_zip(path) is not None


def _open_root(path: Path) -> Any:
    zarr = import_optional("zarr", "zarr")
    if path.is_dir():
        return zarr.open_group(path, mode="r")
    return zarr.open_group(zarr.storage.ZipStore(path, mode="r"), mode="r", path=_root_in_zip(path))


def _chunk_sizes(path: Path, array: Any) -> list[int]:
    if path.is_dir():
        found = [
            (file.name, file.stat().st_size) for file in (path / array.path).rglob("*") if file.is_file()
        ]
    else:
        with zipfile.ZipFile(path) as archive:
            sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        found = [
            (name.rpartition("/")[2], size)
            for name, size in sizes.items()
            if name.startswith(f"{array.path}/")
        ]
    return [size for name, size in found if name[:1].isdigit()]


def _as_rows(array: Any) -> LazyArray:
    def read(start: int, stop: int) -> Array:
        allocate(stop - start, array.shape[1:], array.dtype)  # refuses what memory cannot hold
        return np.asarray(array[start:stop])

    return LazyArray(array.shape[0], read, empty=np.empty((0, *array.shape[1:]), array.dtype))


def _contents(path: Path) -> tuple[dict[str, LazyArray], list[int], legends.Legend, list[str]]:
    root, notes = _open_root(path), []
    if "meta/episode_ends" not in root or "data" not in root:
        raise ValueError("it is a Zarr store, but lacks the data and meta/episode_ends of a ReplayBuffer.")
    try:
        found = sorted(root["data"].members(max_depth=None), key=lambda member: member[0])
    except import_optional("numcodecs.errors", "zarr").UnknownCodecError as error:
        raise ValueError(
            f"it needs the codec {error.codec_id}. Register that with numcodecs first."
        ) from error
    arrays = {name: array for name, array in found if hasattr(array, "shape")}
    for name, array in {**arrays, "episode_ends": root["meta/episode_ends"]}.items():
        sizes = _chunk_sizes(path, array)
        check_size(
            name, max(math.prod(array.shape), math.prod(array.chunks)) * array.dtype.itemsize, sum(sizes)
        )
        if array.size and len(sizes) < array.nchunks and not array.shards:
            notes.append(
                f"{name} lacks {array.nchunks - len(sizes)} of its {array.nchunks} chunks, which read as "
                f"{array.fill_value or 0}. Zarr may leave out such chunks, but so does a broken copy."
            )
    ends = [int(end) for end in root["meta/episode_ends"][:]]
    for index, (start, stop) in enumerate(itertools.pairwise([0, *ends])):
        if stop < start:
            raise ValueError(f"episode {index} ends at row {stop}, before it starts at {start}.")
    for name, array in arrays.items():
        if array.shape[:1] != (total := ends[-1] if ends else 0,):
            raise ValueError(
                f"lengths disagree. {name} has shape {array.shape}, "
                f"but episode {len(ends) - 1} ends at row {total}."
            )
    return (
        {name: _as_rows(array) for name, array in arrays.items()},
        ends,
        root.attrs.get(legends.ATTRIBUTE, {}),
        notes,
    )


def _read(path: Path) -> LazyDataset:
    handle = PerProcess(_contents, path)
    _, ends, _, notes = handle()
    return LazyDataset(list(itertools.pairwise([0, *ends])), functools.partial(_open, handle), notes=notes)


def _open(handle: PerProcess[Any], span: tuple[int, int]) -> LazyEpisode:
    arrays, _, legend, _ = handle()
    stored = {name: rows.cut(*span) for name, rows in arrays.items()}
    actions = legends.restore_actions(stored.pop("action"), legend) if "action" in stored else None
    rewards = stored.pop("reward", None)
    observations, images = legends.restore_observations(stored, legend)
    fields = {"observations": observations, "actions": actions, "rewards": rewards}
    return LazyEpisode(
        span[1] - span[0], fields.get, None, None, {"images": images, "fps": legend.get("fps")}
    )


class _Growing:
    """Writes whole chunks, since Zarr would read and compress a part-filled one again for each episode."""

    def __init__(self, group: Any, name: str, like: LazyArray) -> None:
        blosc = import_optional("numcodecs", "zarr").Blosc
        self._chunk_rows = min(max(_CHUNK_BYTES // max(like.row_bytes, 1), 1), _MOST_CHUNK_ROWS)
        self._array = group.create_array(
            name,
            shape=(0, *like.shape),
            dtype=like.dtype,
            chunks=(self._chunk_rows, *(max(side, 1) for side in like.shape)),
            compressors=blosc("lz4", 5, blosc.NOSHUFFLE),
            config={"write_empty_chunks": True},
        )
        self._held: list[Array] = []
        self._count = 0

    def extend(self, rows: LazyArray) -> None:
        for block in rows.blocks():
            self._held.append(block)
            self._count += len(block)
            if self._count >= self._chunk_rows:
                self.flush(self._count % self._chunk_rows)

    def flush(self, keep: int = 0) -> None:
        values, ready = np.concatenate(self._held), self._count - keep
        if ready:
            self._array.append(values[:ready])
        self._held, self._count = [values[ready:]], keep


def _write_folder(episodes: Iterable[LazyEpisode], folder: Path, notes: Notes) -> None:
    root = import_optional("zarr", "zarr").open_group(folder, mode="w-", zarr_format=2)
    data, arrays = root.create_group("data"), {}
    lengths: list[int] = []
    for episode in episodes:
        stored, legend = legends.store_observations(
            episode, lambda name, is_image: "img" if name == "pixels" else name, ("action", "reward"), -1
        )
        stored["action"], parts = legends.store_actions(episode, notes)
        if episode.rewards is not None:
            stored["reward"] = LazyArray.of(episode.rewards)
        if not lengths:
            arrays = {name: _Growing(data, name, rows) for name, rows in stored.items()}
            root.attrs[legends.ATTRIBUTE] = legend | parts
        for name, rows in stored.items():
            arrays[name].extend(rows)
        lengths.append(len(episode))
    for array in arrays.values():
        array.flush()
    ends = np.cumsum(lengths, dtype=np.int64)
    root.create_group("meta").create_array("episode_ends", data=ends, chunks=ends.shape, compressors=None)


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    if not _is_zip(target.path.name):
        _write_folder(episodes, target.path, target.notes)
        return
    # A zip file cannot take back the metadata that each append rewrites.
    with (
        tempfile.TemporaryDirectory(dir=target.path.parent) as scratch,
        zipfile.ZipFile(target.path, "x") as archive,
    ):
        _write_folder(episodes, folder := Path(scratch, "store"), target.notes)
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.write(file, file.relative_to(folder))
            file.unlink()


FORMAT = Format(
    "zarr",
    _recognises,
    _read,
    _write,
    owns=matching(*_ROOTS, ".zattrs", ".zmetadata", "data", "meta"),
    holds=("rewards",),
    libraries={"zarr": "zarr"},
    is_file=_is_zip,
)
