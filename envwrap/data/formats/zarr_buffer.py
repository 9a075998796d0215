"""Diffusion Policy's ReplayBuffer, in a folder or a zip file. Row t holds o[t] and a[t]."""

import asyncio
import functools
import itertools
import math
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import Notes, check_leading_axes, check_size
from envwrap.data.facts import DATASET_ATTRIBUTES
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.archives import as_texts, zip_names
from envwrap.data.formats.shared.carrying import DATASET_FACTS, CommonFacts, stored_facts
from envwrap.data.formats.shared.columns import assign_roles
from envwrap.data.formats.shared.flat_leftovers import FlatLeftovers, LeftoverWriter
from envwrap.data.json_values import as_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray, allocate

ZarrArray: TypeAlias = Any
ZarrGroup: TypeAlias = Any

_ROOTS = (".zgroup", "zarr.json")
_ENDS = "meta/episode_ends"
_STEP_NAMES = ("action", "reward", "img", "state")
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
    """Return a Zarr array of numbers or text as a `LazyArray`."""

    def read(start: int, stop: int) -> AnyArray:
        allocate(stop - start, array.shape[1:], array.dtype)  # refuses what memory cannot hold
        return np.asarray(array[start:stop])

    rows = LazyArray(array.shape[0], read, empty=np.empty((0, *array.shape[1:]), array.dtype))
    return rows if rows.numeric else rows.map(as_texts)


def _missing_chunks(path: Path, name: str, array: ZarrArray) -> list[str]:
    """Check an array's size against its chunks on disk. Return a note if some are not there."""
    sizes = _chunk_sizes(path, array)
    check_size(name, max(math.prod(array.shape), math.prod(array.chunks)) * array.dtype.itemsize, sum(sizes))
    if not array.size or len(sizes) >= array.nchunks or array.shards:
        return []
    return [
        f"{name} lacks {array.nchunks - len(sizes)} of its {array.nchunks} chunks, which read as "
        f"{array.fill_value or 0}. Zarr may leave out such chunks, but so does a broken copy."
    ]


class _Store:
    """A store's arrays, checked and sorted by what they are. Those in `data` are named without it."""

    def __init__(self, path: Path, actions: Sequence[str] | None, observations: Sequence[str] | None) -> None:
        root = _open_root(path)
        if _ENDS not in root or "data" not in root:
            raise messages.unknown_layout(f"the data and {_ENDS} of a ReplayBuffer", sorted(root))
        self.notes: list[str] = []
        arrays, values, attributes = self._list(path, root)
        self.key_map = attributes.pop(key_maps.ATTRIBUTE, {})
        self.ends = [int(end) for end in arrays.pop(_ENDS).read()]
        for index, (start, stop) in enumerate(itertools.pairwise([0, *self.ends])):
            if stop < start:
                raise ValueError(f"episode {index} ends at row {stop}, before it starts at {start}.")
        total = self.ends[-1] if self.ends else 0
        data = {
            name.removeprefix("data/"): arrays.pop(name) for name in list(arrays) if name.startswith("data/")
        }
        for name in (
            *_STEP_NAMES,
            *key_maps.stored_names(self.key_map),
            *(actions or ()),
            *(observations or ()),
        ):
            if name in data:
                reason = f"episode {len(self.ends) - 1} ends at row {total}"
                check_leading_axes(name, (len(data[name]), *data[name].shape), [total], reason)
        uneven = {f"data/{name}": data.pop(name) for name in list(data) if len(data[name]) != total}
        self.notes += messages.other_lengths(uneven)
        self.rewards = data.pop("reward", None)
        acted = [name for name in data if name.partition("/")[0] == "action"]
        usual = [name for name in data if name not in (*acted, *self.key_map.get("infos", ()))]
        if not self.ends:
            actions = observations = []
        elif self.key_map and not usual and observations is None:
            observations = []
        roles = assign_roles(data, actions, observations, usual_actions=acted, usual_observations=usual)
        self.actions, self.observations, others = ({name: data[name] for name in names} for names in roles)
        self.leftovers = FlatLeftovers(arrays | uneven | others, total, len(self.ends))
        self.meta = stored_facts(self.key_map, values | attributes)
        if self.leftovers or values or attributes:
            self.meta["zarr"] = {"values": list(values)} if values else {}

    def _list(
        self, path: Path, root: ZarrGroup
    ) -> tuple[dict[str, LazyArray], dict[str, Any], dict[str, Any]]:
        """Return the arrays, the values of those that have no axis, and the attributes, all by path."""
        try:
            found = sorted(root.members(max_depth=None), key=lambda member: member[0])
        except import_optional("numcodecs.errors", "zarr").UnknownCodecError as error:
            raise ValueError(f"it needs the codec {error.codec_id}. Register it with numcodecs.") from error
        arrays, values, attributes, others = {}, {}, dict(root.attrs), []
        for name, node in found:
            attributes |= {f"{name}/{label}": value for label, value in node.attrs.items()}
            if not hasattr(node, "shape"):
                continue
            if node.dtype.kind not in "biufSUT":
                others.append(name)
            elif node.shape:
                self.notes += _missing_chunks(path, name.removeprefix("data/"), node)
                arrays[name] = _as_rows(node)
            else:
                values[name] = as_json(node[()])
        self.notes += messages.left_out(others, "they hold neither numbers nor text")
        return arrays, values, attributes


def _read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset. Each process opens the store for itself."""
    handle = PerProcess(_Store, path, actions, observations)
    sources = list(enumerate(itertools.pairwise([0, *handle().ends])))
    return Dataset(LazyDataset(sources, functools.partial(_open, handle), notes=handle().notes))


def _open(handle: PerProcess[_Store], source: tuple[int, tuple[int, int]]) -> LazyEpisode:
    """Return the episode in these rows."""
    store, (index, span) = handle(), source
    stored, acted = (
        {name: rows.slice(*span) for name, rows in arrays.items()}
        for arrays in (store.observations, store.actions)
    )
    observations, images = key_maps.restore_observations(stored, store.key_map)
    fields = {
        "observations": observations,
        "actions": key_maps.read_actions(acted, "action", store.key_map),
        "rewards": None if store.rewards is None else store.rewards.slice(*span),
        "infos": store.leftovers.infos(*span),
    }
    meta, extras = store.meta | {"images": images}, store.leftovers.extras(index)
    return LazyEpisode(span[1] - span[0], fields.get, None, None, meta, extras=extras)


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
            dtype=like.dtype if like.numeric else str,
            chunks=(self._chunk_rows, *(max(side, 1) for side in like.shape)),
            compressors=blosc("lz4", 5, blosc.NOSHUFFLE),
            config={"write_empty_chunks": True},
        )
        self._buffered = [like.empty]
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


def _path_in(group: str, name: str) -> str:
    """Return an array's path: its name if that is in one of a ReplayBuffer's groups, or else in `group`."""
    return name if name.startswith(("data/", "meta/")) else f"{group}/{name}"


def _write_attributes(root: ZarrGroup, meta: dict[str, Any]) -> None:
    """Put the attributes and the single values that came from a Zarr store back in their places."""
    for name, value in meta.get(DATASET_ATTRIBUTES, {}).items():
        owner, _, label = name.rpartition("/")
        if name in meta["zarr"].get("values", ()) and owner in ("data", "meta") and name not in root:
            root.create_array(name, shape=(), dtype=type(value))[()] = value
        elif owner and owner in root:
            root[owner].attrs[label] = value
        else:
            root.attrs[name] = value


async def _other_tasks() -> None:
    """Wait for this event loop's tasks and those that they start, but not for ever: some may be a user's."""
    for _ in range(10):
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks, timeout=1)


def _write_folder(episodes: Iterable[Episode], folder: Path, notes: Notes) -> None:
    """Write a Zarr 2 store. On failure, wait for Zarr's other writes, which would outlast the clean-up."""
    try:
        _write_store(episodes, folder, notes)
    except BaseException:
        import_optional("zarr.core.sync", "zarr").sync(_other_tasks())
        raise


def _write_store(episodes: Iterable[Episode], folder: Path, notes: Notes) -> None:
    """Write the episodes end to end."""
    root = import_optional("zarr", "zarr").open_group(folder, mode="w-", zarr_format=2)
    facts, leftovers = CommonFacts(notes), LeftoverWriter("zarr", notes)
    lengths: list[int] = []
    for episode in map(as_lazy, episodes):
        stored, key_map = key_maps.store_observations(
            episode, lambda name, is_image: "img" if name == "pixels" else name, ("action", "reward"), -1
        )
        stored["action"], parts = key_maps.store_actions(episode, notes)
        if episode.rewards is not None:
            stored["reward"] = LazyArray.of(episode.rewards)
        infos, once = leftovers.add(episode)
        by_path = {_path_in("meta", name): rows for name, rows in once.items()}
        if clashes := [name for name in infos if name in stored]:
            raise ValueError(f"its info {clashes[0]} needs the name of another array. Use rename=...")
        by_path |= {_path_in("data", name): rows for name, rows in (stored | infos).items()}
        if not lengths:
            arrays = {name: _ChunkWriter(root, name, rows) for name, rows in by_path.items()}
            first_map, first_meta = key_map | parts | {"infos": list(infos)}, episode.meta
        for name, rows in by_path.items():
            arrays[name].extend(rows)
        lengths.append(len(episode))
        shared = facts.add(episode)
    for name, rows in leftovers.of_dataset.items():
        path = _path_in("meta", name)
        arrays[path] = _ChunkWriter(root, path, rows)
        arrays[path].extend(rows)
    for array in arrays.values():
        array.flush()
    ends = np.cumsum(lengths, dtype=np.int64)
    root.create_array(_ENDS, data=ends, chunks=ends.shape, compressors=None)
    if "zarr" in first_meta:
        _write_attributes(root, first_meta)
    root.attrs[key_maps.ATTRIBUTE] = first_map | shared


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
    meta_keys=DATASET_FACTS,
    keeps_own=True,
)
