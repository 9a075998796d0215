"""Reading envwrap's own format."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from envwrap.data.episode import Dataset, Episode
from envwrap.data.errors import Caution, check_size, error_context
from envwrap.data.facts import ATTRIBUTES, DATASET_ATTRIBUTES
from envwrap.data.formats.envwrap_hdf5.encoding import unpack_state
from envwrap.data.formats.envwrap_hdf5.header import leaf_spaces, observation_entries, read_header
from envwrap.data.formats.envwrap_hdf5.listing import NUMBERED, episodes_and_strays, open_episode_file
from envwrap.data.formats.shared.hdf5 import (
    checked_layout,
    dataset_keys,
    key_of,
    member_attributes,
    member_names,
)
from envwrap.data.formats.shared.messages import left_out, missing_episodes
from envwrap.data.json_values import as_json
from envwrap.data.lazy import EXTRAS, FIELDS, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, SpaceJson, allocate, key_name, object_array

_HEADER_ENTRIES = ("format", "version", "observation_space", "action_space", "masks")
_ATTRIBUTES = ("steps", "terminated", "truncated", "meta")
_MEMBERS = (*FIELDS, EXTRAS, "start")


def _gaps(files: list[Path]) -> list[str]:
    """Return a note for each series of numbered files that lacks some."""
    series: dict[str | None, list[int]] = {}
    for found in filter(None, (NUMBERED.fullmatch(path.stem) for path in files)):
        series.setdefault(found[1], []).append(int(found[2] or found[3]))
    return [
        Caution(f"{variation}: {note}") if variation else note
        for variation, numbers in series.items()
        for note in missing_episodes(numbers)
    ]


def read(folder: Path) -> Dataset:
    """Open a folder of recordings."""
    header, (files, strays) = read_header(folder), episodes_and_strays(folder)
    places = {path.name: index for index, path in enumerate(files)}
    masks = {
        mask: [places[name] for name in names if name in places]
        for mask, names in header.get("masks", {}).items()
    }
    notes = _gaps(files) + left_out((path.name for path in strays), "they are not episodes")
    return Dataset(LazyDataset(files, functools.partial(lazy_episode, header), masks, notes))


def open_episode(header: dict[str, Any], path: Path) -> Episode:
    return Episode(lazy_episode(header, path))


def lazy_episode(header: dict[str, Any], path: Path) -> LazyEpisode:
    """Open one episode's file, and read only its attributes."""
    with error_context(path), open_episode_file(path) as file:
        attributes = dict(file.attrs)
        length = attributes["steps"] if "steps" in attributes else len(file["rewards"])
        ends = [bool(attributes[end]) if end in attributes else None for end in ("terminated", "truncated")]
        meta = json.loads(attributes["meta"])
        added, values, unreadable = _added_arrays(file)
        values |= {name: value for name, value in attributes.items() if name not in _ATTRIBUTES}
        values |= member_attributes(file.id, skip=["kind"])
        in_header = {name: value for name, value in header.items() if name not in _HEADER_ENTRIES}
        for name, entries in ((ATTRIBUTES, values), (DATASET_ATTRIBUTES, in_header)):
            if entries:
                meta[name] = meta.get(name, {}) | as_json(entries)
        read_field = functools.partial(_read_field, header, path)
        extras = functools.partial(_read_extras, path, added) if added or EXTRAS in file else None
        episode = LazyEpisode(length, read_field, ends[0], ends[1], meta, left_out(unreadable), extras)
    episode.origin = str(path)
    return episode


def _added_arrays(file: h5py.File) -> tuple[list[Key], dict[str, Any], list[str]]:
    """Sort what another program added to an episode: its arrays, its single values, and all else by name."""
    arrays, values, others = [], {}, []
    for key in dataset_keys(file.id, [name for name in member_names(file.id) if name not in _MEMBERS]):
        dataset = file[name := key_name(key)]
        if not (isinstance(dataset, h5py.Dataset) and dataset.shape is not None):
            others.append(name)
        elif not dataset.shape:
            values[name] = dataset[()]
        elif dataset.dtype.kind in "biuf":
            arrays.append(key)
        else:
            others.append(name)
    return arrays, values, others


def _read_extras(path: Path, added: list[Key]) -> dict[Key, LazyArray]:
    """Return an episode's extras, with the arrays that another program `added`."""
    with open_episode_file(path) as file:
        arrays = {key: _lazy_array(path, key_name(key), file[key_name(key)], None) for key in added}
    stored: dict[Key, LazyArray] = _read_field({}, path, EXTRAS) or {}
    return stored | arrays


def _read_field(header: dict[str, Any], path: Path, field: str) -> Any:
    """Return one field of an episode: its unread arrays by key, the starting state, or None."""
    with open_episode_file(path) as file:
        if field not in file:
            return None
        if field == "start":
            return unpack_state(file["start"][()])
        names = {tuple(map(key_of, key[1:])): key_name(key) for key in dataset_keys(file.id, [field])}
        spaces = observation_entries(header) if field == "observations" else {}
        if field == "actions":
            spaces = leaf_spaces(header["action_space"])
        # HDF5 sorts names, so the space supplies their order.
        keys = [key for key in {**spaces, **names} if key in names]
        return {key: _lazy_array(path, names[key], file[names[key]], spaces.get(key)) for key in keys}


def _lazy_array(path: Path, name: str, dataset: h5py.Dataset, space: SpaceJson | None) -> LazyArray:
    """Return an HDF5 dataset as a `LazyArray`.

    The file is open only during a read, so that any number of episodes can be held.
    """
    shape, dtype = checked_layout(name, dataset.id)
    if not shape:
        raise ValueError(f"{name} is a single value, where a row for each step is needed.")
    if dtype.hasobject:
        texts = dataset.asstr()[...]
        if dataset.attrs.get("kind") == "json":
            texts = object_array([json.loads(text or "null") for text in texts])
        return LazyArray.of(texts, space)
    chunks = _deflated_chunks(dataset)

    def read(start: int, stop: int) -> AnyArray:
        """Read some rows: straight from their compressed chunks if possible, and else through h5py."""
        out = allocate(stop - start, shape[1:], dtype)
        if chunks:
            _inflate(path, *chunks, start, out)
        elif out.size:
            with open_episode_file(path) as file:
                file[name].read_direct(out, np.s_[start:stop])
        return out

    return LazyArray(shape[0], read, empty=np.empty((0, *shape[1:]), dtype), space=space)


def _deflated_chunks(dataset: h5py.Dataset) -> tuple[int, dict[int, tuple[int, int]]] | None:
    """Return the rows in a chunk, and each chunk's offset and size by its first row.

    It returns None unless the dataset is stored as the recorder stores it.
    """
    chunks = dataset.chunks
    if not chunks:
        return None
    check_size(dataset.name, math.prod(chunks) * dataset.dtype.itemsize, dataset.id.get_storage_size())
    only_deflated = dataset.compression == "gzip" and dataset.id.get_create_plist().get_nfilters() == 1
    if not only_deflated or chunks[1:] != dataset.shape[1:] or dataset.file.userblock_size:
        return None
    found: list[Any] = []
    dataset.id.chunk_iter(found.append)
    places = {
        chunk.chunk_offset[0]: (chunk.byte_offset, chunk.size) for chunk in found if not chunk.filter_mask
    }
    return (chunks[0], places) if len(places) == -(-len(dataset) // chunks[0]) else None


def _inflate(
    path: Path, chunk_rows: int, places: dict[int, tuple[int, int]], start: int, out: AnyArray
) -> None:
    """Fill `out` with the rows from `start` on, reading their chunks directly.

    This avoids HDF5, where opening a file costs as much as a window of frames, and whose zlib is slower.
    """
    stop, row_bytes = start + len(out), out[0].nbytes
    with path.open("rb", buffering=0) as file:
        for first in range(start - start % chunk_rows, stop, chunk_rows):
            offset, size = places[first]
            file.seek(offset)
            content = isal_zlib.decompress(file.read(size), bufsize=chunk_rows * row_bytes)
            chunk = np.frombuffer(content, out.dtype).reshape(chunk_rows, *out.shape[1:])
            low, high = max(first, start), min(first + chunk_rows, stop)
            out[low - start : high - start] = chunk[low - first : high - first]
