"""HDF5 datasets as `Rows`."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py

from envwrap.data.problems import check_size
from envwrap.data.rows import Array, Key, Rows, Space, allocate

MAGIC = b"\x89HDF"


def checked_layout(name: str, dataset: Any) -> tuple[tuple[int, ...], Any]:
    """A low-level id's shape and type. HDF5 lets a dataset be far larger than what was written to it."""
    shape, dtype = dataset.shape, dataset.dtype
    check_size(name, math.prod(shape) * dtype.itemsize, dataset.get_storage_size())
    if dataset.get_offset() is None:  # its bytes are not one stretch of this file
        made = dataset.get_create_plist()
        if made.get_external_count() or made.get_layout() == h5py.h5d.VIRTUAL:
            raise ValueError(f"{name} is kept in another file, which envwrap does not follow.")
    return shape, dtype


def dataset_keys(group: Any, parent: Key = (), only: Iterable[str] | None = None) -> Iterator[Key]:
    """Takes a low-level id. Links to other files are not followed."""
    for name in group if only is None else map(str.encode, only):
        if group.links.get_info(name).type == h5py.h5l.TYPE_EXTERNAL:
            raise ValueError(f"{name.decode()} is a link to another file, which envwrap does not follow.")
        if h5py.h5g.get_objinfo(group, name).type == h5py.h5g.GROUP:
            yield from dataset_keys(h5py.h5g.open(group, name), (*parent, name.decode()))
        else:
            yield (*parent, name.decode())


def open_file(path: Path) -> Any:
    return h5py.File(path, "r", locking=False)


def hdf5_rows(file: Any, name: str, length: int, space: Space | None = None) -> Rows:
    """Through h5py's low level: its `Dataset` costs more to make than a short array does to read."""
    layout: list[Any] = []

    def read(start: int, stop: int) -> Array:
        dataset = h5py.h5d.open(file.id, name.encode())
        if not layout:
            shape, dtype = checked_layout(name, dataset)
            if shape[:1] != (length,):
                raise ValueError(
                    f"lengths disagree. {name} has shape {shape}, where {length} rows are needed."
                )
            layout.extend((shape[1:], dtype.newbyteorder("=") if dtype.kind in "biuf" else dtype))
        if layout[1].kind in "OS":
            return h5py.Dataset(dataset).asstr()[start:stop]  # type: ignore[no-any-return]
        out = allocate(stop - start, *layout)
        if out.size and len(out) == length:
            dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, out)
        elif out.size:
            chosen = dataset.get_space()
            chosen.select_hyperslab((start, *[0] * len(layout[0])), out.shape)
            dataset.read(h5py.h5s.create_simple(out.shape), chosen, out)
        return out

    return Rows(length, read, space=space)
