"""HDF5 datasets as `LazyArray`, through h5py's low level, since its objects cost more than a short read."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from envwrap.data.errors import check_size
from envwrap.data.lazy_arrays import Array, Key, LazyArray, allocate

MAGIC = b"\x89HDF"
_SMALL = 1 << 17  # bytes; an array of this size is read as soon as it is opened, and kept


def open_file(path: Path) -> Any:
    """With h5py's usual settings, since one process cannot have a file open under two."""
    return h5py.File(path, "r")


def checked_layout(name: str, dataset: Any) -> tuple[tuple[int, ...], Any]:
    """Its shape and type. HDF5 lets a dataset be far larger than what was written to it."""
    shape, dtype = dataset.shape, dataset.dtype
    if (size := math.prod(shape) * dtype.itemsize) > _SMALL:
        check_size(name, size, dataset.get_storage_size())
    if dataset.get_offset() is None:  # its bytes are not one stretch of this file
        made = dataset.get_create_plist()
        if made.get_external_count() or made.get_layout() == h5py.h5d.VIRTUAL:
            raise ValueError(f"{name} is kept in another file, which envwrap does not follow.")
    return shape, dtype


def names_in(group: Any) -> list[str]:
    links: list[tuple[bytes, int]] = []
    group.links.iterate(lambda name, link: links.append((name, link.type)), info=True)
    for name, kind in links:
        if kind == h5py.h5l.TYPE_EXTERNAL:
            raise ValueError(f"{name.decode()} is a link to another file, which envwrap does not follow.")
    return [name.decode() for name, _ in links]


def dataset_keys(group: Any, names: list[str] | None = None, parent: Key = ()) -> Iterator[Key]:
    """Of all that lies under these names, or under all."""
    for name in names_in(group) if names is None else names:
        if h5py.h5g.get_objinfo(group, name.encode()).type == h5py.h5g.GROUP:
            yield from dataset_keys(h5py.h5g.open(group, name.encode()), None, (*parent, name))
        else:
            yield (*parent, name)


def attribute(group: Any, name: str) -> Any:
    """One number or one text, or None."""
    if not h5py.h5a.exists(group, name.encode()):
        return None
    stored = h5py.h5a.open(group, name.encode())
    stored.read(out := np.empty(stored.shape, stored.dtype))
    value = out.item()
    return value.decode() if isinstance(value, bytes) else value


class _Reader:
    def __init__(self, group: Any, name: str, length: int) -> None:
        self._group, self._name, self._length = group, name, length
        self._kept: Array | None = None
        """All of a small array, and no row of a large one."""

    def __call__(self, start: int, stop: int) -> Array:
        if self._kept is None:
            self._kept = self._first_look()
        if stop <= len(self._kept):
            return self._kept[start:stop]
        dataset, out = self._open(), allocate(stop - start, self._kept.shape[1:], self._kept.dtype)
        chosen = dataset.get_space()
        chosen.select_hyperslab((start, *[0] * (out.ndim - 1)), out.shape)
        dataset.read(h5py.h5s.create_simple(out.shape), chosen, out)
        return out

    def _open(self) -> Any:
        return h5py.h5d.open(self._group, self._name.encode())

    def _first_look(self) -> Array:
        shape, dtype = checked_layout(self._name, dataset := self._open())
        if shape[:1] != (self._length,):
            raise ValueError(
                f"lengths disagree. {self._name} has shape {shape}, where {self._length} rows are needed."
            )
        if dtype.kind in "OS":
            return np.asarray(h5py.Dataset(dataset).asstr()[...])
        small = math.prod(shape) * dtype.itemsize <= _SMALL
        out = np.empty(shape if small else (0, *shape[1:]), dtype.newbyteorder("="))
        if out.size:
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, out)
        return out


def hdf5_rows(group: Any, name: str, length: int) -> LazyArray:
    return LazyArray(length, _Reader(group, name, length))
