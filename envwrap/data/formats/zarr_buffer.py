"""Diffusion Policy's ReplayBuffer, in a folder or a zip file. Row t holds o[t] and a[t]."""

import functools
import itertools
import math
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import Notes, check_leading_axes, check_size
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.archives import zip_names
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray, allocate

ZarrArray: TypeAlias = Any
ZarrGroup: TypeAlias = Any

_ROOTS = (".zgroup", "zarr.json")
_CHUNK_BYTES = 2_000_000
_MAX_CHUNK_ROWS = 4096


def _root_in_zip(path: Path) -> str | None:
    """Return the path of the Zarr store in a zip file, or None.

    Zipping a folder by hand puts the folder's own name in front.
    """
    roots = [name.rpartition("/")[0] for name in zip_names(path) if name.rpartition("/")[2] in _ROOTS]
    return min(roots, key=len, default=None)


def _detect(path: Path) -> bool:
    return any((path / name).is_file() for name in _ROOTS) or _root_in_zip(path) is not None


def _open_root(path: Path) -> ZarrGroup:
    """Open the root group of a folder or a zip file."""
    zarr = import_optional("zarr", "zarr")
    if path.is_dir():
        return zarr.open_group(path, mode="r")
    return zarr.open_group(zarr.storage.ZipStore(path, mode="r"), mode="r", path=_root_in_zip(path))


def _chunk_sizes(path: Path, array: ZarrArray) -> list[int]:
    """Return the size on disk of each chunk of an array that is there."""
    if path.is_dir():
        files = (file for file in (path / array.path).rglob("[0-9]*") if file.is_file())
        return [file.stat().st_size for file in files]
    with zipfile.ZipFile(path) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    names = (name for name in sizes if name.startswith(f"{array.path}/"))
    return [sizes[name] for name in names if name.rpartition("/")[2][:1].isdigit()]


def _as_rows(array: ZarrArray) -> LazyArray:
    """Return a Zarr array as a `LazyArray`."""

    def read(start: int, stop: int) -> AnyArray:
        allocate(stop - start, array.shape[1:], array.dtype)  # refuses what memory cannot hold
        return np.asarray(array[start:stop])

    return LazyArray(array.shape[0], read, empty=np.empty((0, *array.shape[1:]), array.dtype))


def _contents(path: Path) -> tuple[dict[str, LazyArray], list[int], key_maps.KeyMap, list[str]]:
    """Open and check a store. Return its arrays, its episodes' ends, its key map and notes."""
    root, notes = _open_root(path), []
    if "meta/episode_ends" not in root or "data" not in root:
        raise ValueError("it is a Zarr store, but lacks the data and meta/episode_ends of a ReplayBuffer.")
    try:
        found = sorted(root["data"].members(max_depth=None), key=lambda member: member[0])
    except import_optional("numcodecs.errors", "zarr").UnknownCodecError as error:
        raise ValueError(f"it needs the codec {error.codec_id}. Register it with numcodecs.") from error
    arrays = {name: array for name, array in found if hasattr(array, "shape")}
    for name, array in {**arrays, "episode_ends": root["meta/episode_ends"]}.items():
        sizes = _chunk_sizes(path, array)
        claimed = max(math.prod(array.shape), math.prod(array.chunks)) * array.dtype.itemsize
        check_size(name, claimed, sum(sizes))
        if array.size and len(sizes) < array.nchunks and not array.shards:
            notes.append(
                f"{name} lacks {array.nchunks - len(sizes)} of its {array.nchunks} chunks, which read as "
                f"{array.fill_value or 0}. Zarr may leave out such chunks, but so does a broken copy."
            )
    ends = [int(end) for end in root["meta/episode_ends"][:]]
    for index, (start, stop) in enumerate(itertools.pairwise([0, *ends])):
        if stop < start:
            raise ValueError(f"episode {index} ends at row {stop}, before it starts at {start}.")
    total = ends[-1] if ends else 0
    for name, array in arrays.items():
        check_leading_axes(name, array.shape, [total], f"episode {len(ends) - 1} ends at row {total}")
    key_map = root.attrs.get(key_maps.ATTRIBUTE, {})
    return {name: _as_rows(array) for name, array in arrays.items()}, ends, key_map, notes


def _read(path: Path) -> Dataset:
    """Open a dataset. Each process opens the store for itself."""
    handle = PerProcess(_contents, path)
    _, ends, _, notes = handle()
    spans = list(itertools.pairwise([0, *ends]))
    return Dataset(LazyDataset(spans, functools.partial(_open, handle), notes=notes))


def _open(handle: PerProcess[Any], span: tuple[int, int]) -> LazyEpisode:
    """Return the episode in these rows. All but `action` and `reward` are observations."""
    arrays, _, key_map, _ = handle()
    stored = {name: rows.slice(*span) for name, rows in arrays.items()}
    actions = key_maps.restore_actions(stored.pop("action"), key_map) if "action" in stored else None
    rewards = stored.pop("reward", None)
    observations, images = key_maps.restore_observations(stored, key_map)
    fields = {"observations": observations, "actions": actions, "rewards": rewards}
    meta = {"images": images, "fps": key_map.get("fps")}
    return LazyEpisode(span[1] - span[0], fields.get, None, None, meta)


class _ChunkWriter:
    """Appends rows to a Zarr array in whole chunks.

    Otherwise Zarr would read and compress a part-filled chunk again for each episode.
    """

    def __init__(self, group: ZarrGroup, name: str, like: LazyArray) -> None:
        blosc = import_optional("numcodecs", "zarr").Blosc
        self._chunk_rows = min(max(_CHUNK_BYTES // max(like.row_bytes, 1), 1), _MAX_CHUNK_ROWS)
        self._array = group.create_array(
            name,
            shape=(0, *like.shape),
            dtype=like.dtype,
            chunks=(self._chunk_rows, *(max(side, 1) for side in like.shape)),
            compressors=blosc("lz4", 5, blosc.NOSHUFFLE),
            config={"write_empty_chunks": True},
        )
        self._buffered: list[AnyArray] = []
        self._count = 0

    def extend(self, rows: LazyArray) -> None:
        """Buffer rows, and write the chunks that they fill."""
        for block in rows.blocks():
            self._buffered.append(block)
            self._count += len(block)
            if self._count >= self._chunk_rows:
                self.flush(self._count % self._chunk_rows)

    def flush(self, keep: int = 0) -> None:
        """Write the buffered rows, except the last `keep`."""
        values, ready = np.concatenate(self._buffered), self._count - keep
        if ready:
            self._array.append(values[:ready])
        self._buffered, self._count = [values[ready:]], keep


def _write_folder(episodes: Iterable[Episode], folder: Path, notes: Notes) -> None:
    """Write a Zarr 2 store, with the episodes end to end."""
    root = import_optional("zarr", "zarr").open_group(folder, mode="w-", zarr_format=2)
    data, arrays = root.create_group("data"), {}
    lengths: list[int] = []
    for episode in map(as_lazy, episodes):
        stored, key_map = key_maps.store_observations(
            episode, lambda name, is_image: "img" if name == "pixels" else name, ("action", "reward"), -1
        )
        stored["action"], parts = key_maps.store_actions(episode, notes)
        if episode.rewards is not None:
            stored["reward"] = LazyArray.of(episode.rewards)
        if not lengths:
            arrays = {name: _ChunkWriter(data, name, rows) for name, rows in stored.items()}
            root.attrs[key_maps.ATTRIBUTE] = key_map | parts
        for name, rows in stored.items():
            arrays[name].extend(rows)
        lengths.append(len(episode))
    for array in arrays.values():
        array.flush()
    ends = np.cumsum(lengths, dtype=np.int64)
    root.create_group("meta").create_array("episode_ends", data=ends, chunks=ends.shape, compressors=None)


def _write(episodes: Iterable[Episode], output: Output) -> None:
    """Write a folder, or a zip file of one."""
    if output.path.is_dir():
        _write_folder(episodes, output.path, output.notes)
        return
    # Each append rewrites metadata, which a zip file cannot replace. So write a folder, and zip it.
    with (
        tempfile.TemporaryDirectory(dir=output.path.parent) as scratch,
        zipfile.ZipFile(output.path, "x") as archive,
    ):
        _write_folder(episodes, folder := Path(scratch, "store"), output.notes)
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.write(file, file.relative_to(folder))
            file.unlink()


FORMAT = FormatSpec(
    "zarr",
    detect=_detect,
    read=_read,
    write=_write,
    holds=("rewards",),
    files=(*_ROOTS, ".zattrs", ".zmetadata", "data", "meta"),
    libraries={"zarr": "zarr"},
    file_suffixes=(".zip",),
)
