"""The further arrays within an HDF5 group, for formats that give each episode a group."""

from collections.abc import Container, Iterable

import h5py

from envwrap.data.errors import Notes
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared.carrying import storable
from envwrap.data.formats.shared.hdf5_tree import write_rows
from envwrap.data.formats.shared.messages import left_out
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name


def open_arrays(
    group: h5py.h5g.GroupID, names: Iterable[str]
) -> tuple[dict[Key, LazyArray | AnyArray], list[str]]:
    """Return the arrays of numbers or text among these by their keys, and the note for the others."""
    arrays, unread = {}, []
    for name in names:
        dtype = h5py.h5d.open(group, name.encode()).dtype
        if dtype.kind in "biuf" or h5py.check_string_dtype(dtype):
            arrays[tuple(map(hdf5.key_of, name.split("/")))] = hdf5.any_array(group, name)
        else:
            unread.append(name)
    return arrays, left_out(unread, "they hold neither numbers nor text")


def write_arrays(
    group: h5py.Group, arrays: Columns, format: str, field: str, notes: Notes, reserved: Container[str]
) -> list[str]:
    """Write infos or extras, and return the names of those that found a place. Note the others."""
    written = []
    for key, rows in storable(arrays, format, field, notes, reserved).items():
        parents = (group.get(hdf5.hdf5_path(key[:end])) for end in range(1, len(key)))
        if any(isinstance(parent, h5py.Dataset) for parent in parents) or hdf5.hdf5_path(key) in group:
            notes.add(f"The {format} format cannot hold these {field}", [key_name(key)])
        else:
            write_rows(group, hdf5.hdf5_path(key), rows)
            written.append(key_name(key))
    return written
