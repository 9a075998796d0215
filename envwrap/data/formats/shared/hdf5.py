"""HDF5 datasets as `LazyArray`s, and keys as HDF5 names.

It uses h5py's low-level interface, since making one of its objects costs more than a short read.
"""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import h5py
import numpy as np

from envwrap.data.errors import check_leading_axes, check_size
from envwrap.data.json_values import as_json
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, allocate

MAGIC = b"\x89HDF"
_SMALL = 1 << 17  # bytes; an array of this size is read as soon as it is opened, and kept


def open_file(path: Path) -> h5py.File:
    """Open a file to read, with h5py's default settings: one process cannot have it open with two kinds."""
    return h5py.File(path, "r")


def checked_layout(name: str, dataset: h5py.h5d.DatasetID) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return a dataset's shape and type. Refuse one that is kept elsewhere, or claims an absurd size.

    HDF5 lets a dataset be far larger than what was written to it.
    """
    shape, dtype = dataset.shape, dataset.dtype
    if (size := math.prod(shape) * dtype.itemsize) > _SMALL:
        check_size(name, size, dataset.get_storage_size())
    if dataset.get_offset() is None:  # its bytes are not contiguous in this file
        made = dataset.get_create_plist()
        if made.get_external_count() or made.get_layout() == h5py.h5d.VIRTUAL:
            raise ValueError(f"{name} is kept in another file, which envwrap does not follow.")
    return shape, dtype


def member_names(group: h5py.h5g.GroupID) -> list[str]:
    """Return the names in a group. A link to another file is refused."""
    links: list[tuple[bytes, int]] = []
    group.links.iterate(lambda name, link: links.append((name, link.type)), info=True)
    for name, kind in links:
        if kind == h5py.h5l.TYPE_EXTERNAL:
            raise ValueError(f"{name.decode()} is a link to another file, which envwrap does not follow.")
    return [name.decode() for name, _ in links]


def dataset_keys(group: h5py.h5g.GroupID, names: list[str] | None = None, parent: Key = ()) -> Iterator[Key]:
    """Yield the key of each dataset in a group, or of those under `names`."""
    for name in member_names(group) if names is None else names:
        if h5py.h5g.get_objinfo(group, name.encode()).type == h5py.h5g.GROUP:
            yield from dataset_keys(h5py.h5g.open(group, name.encode()), None, (*parent, name))
        else:
            yield (*parent, name)


def read_attribute(group: h5py.h5g.GroupID, name: str) -> Any:
    """Return an attribute that is one number or one text, or None if it is missing."""
    if not h5py.h5a.exists(group, name.encode()):
        return None
    stored = h5py.h5a.open(group, name.encode())
    stored.read(out := np.empty(stored.shape, stored.dtype))
    value = out.item()
    return value.decode() if isinstance(value, bytes) else value


class _DatasetReader:
    """Reads rows of a dataset, which it opens at first use."""

    def __init__(self, group: h5py.h5g.GroupID, name: str, length: int) -> None:
        self._group, self._name, self._length = group, name, length
        self._kept: AnyArray | None = None
        """All rows of a small array. For a large one it has no rows, and gives only the shape and type."""

    def __call__(self, start: int, stop: int) -> AnyArray:
        if self._kept is None:
            self._kept = self._read_if_small()
        if stop <= len(self._kept):
            return self._kept[start:stop]
        dataset, out = self._open(), allocate(stop - start, self._kept.shape[1:], self._kept.dtype)
        chosen = dataset.get_space()
        chosen.select_hyperslab((start, *[0] * (out.ndim - 1)), out.shape)
        dataset.read(h5py.h5s.create_simple(out.shape), chosen, out)
        return out

    def _open(self) -> h5py.h5d.DatasetID:
        return h5py.h5d.open(self._group, self._name.encode())

    def _read_if_small(self) -> AnyArray:
        """Check the dataset's length. Return all its rows if it is small or text, and otherwise none."""
        shape, dtype = checked_layout(self._name, dataset := self._open())
        check_leading_axes(self._name, shape, [self._length], f"{self._length} rows are needed")
        if dtype.kind in "OS":
            return np.asarray(h5py.Dataset(dataset).asstr()[...])
        small = math.prod(shape) * dtype.itemsize <= _SMALL
        out = np.empty(shape if small else (0, *shape[1:]), dtype.newbyteorder("="))
        if out.size:
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, out)
        return out


def lazy_rows(group: h5py.h5g.GroupID, name: str, length: int) -> LazyArray:
    """Return a dataset as a `LazyArray`. It must have `length` rows."""
    return LazyArray(length, _DatasetReader(group, name, length))


def any_array(group: h5py.h5g.GroupID, name: str) -> LazyArray | AnyArray:
    """Return a dataset of any length, for `sort_leftovers`. One that has no axis is read at once."""
    dataset = h5py.h5d.open(group, name.encode())
    if dataset.shape:
        return lazy_rows(group, name, dataset.shape[0])
    return np.asarray(None if dataset.shape is None else h5py.Dataset(dataset)[()])


def attributes(node: h5py.HLObject, skip: Iterable[str] = ()) -> dict[str, Any]:
    """Return the attributes of a file, a group or a dataset as JSON values, without those in `skip`."""
    skipped = set(skip)
    values: dict[str, Any] = as_json({name: node.attrs[name] for name in node.attrs if name not in skipped})
    return values


def member_attributes(group: h5py.h5g.GroupID, skip: Iterable[str] = ()) -> dict[str, Any]:
    """Return the attributes of all the groups and arrays within a group, as "path/name"."""
    owners: list[bytes] = []
    h5py.h5o.visit(group, lambda name, about: owners.append(name) if about.num_attrs else None, info=True)
    return {
        f"{owner.decode()}/{name}": value
        for owner in owners
        for name, value in attributes(h5py.Group(group)[owner], skip).items()
    }


def hdf5_path(keys: Iterable[object]) -> str:
    """Join keys into an HDF5 path, percent-encoding the characters that have a meaning in one."""
    escaped = (re.sub(r"[%/\0]|^\.$", lambda found: f"%{ord(found[0]):02X}", str(key)) for key in keys)
    return "/".join(name or "%" for name in escaped)


def key_of(name: str) -> str:
    """Return the key that `hdf5_path` stored under this name."""
    return "" if name == "%" else unquote(name)
