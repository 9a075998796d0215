"""All the arrays and attributes of an HDF5 file, and writing arrays a block at a time."""

import contextlib
import functools
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from envwrap.data.errors import error_context
from envwrap.data.files import begins_with
from envwrap.data.formats.shared import hdf5
from envwrap.data.formats.shared.hdf5_writing import checkpoint
from envwrap.data.json_values import as_json, to_json
from envwrap.data.lazy_arrays import AnyArray, LazyArray, allocate, key_name, object_array

_CHUNK_BYTES = 1 << 16


class Tree(NamedTuple):
    """What a file holds, by path. The file is open only during a read.

    Attributes:
        arrays: Those of numbers, or of one text a row.
        others: Those of anything else, such as encoded images or records.
        values: Those that have no axis, as JSON values.
        attributes: Those of the file by their names, and those of a group or array as "path/name".
    """

    arrays: dict[str, LazyArray]
    others: dict[str, LazyArray]
    values: dict[str, Any]
    attributes: dict[str, Any]


def top_level(path: Path) -> dict[str, list[str] | None]:
    """Return the names at the top of an HDF5 file, each with a group's members. Any other path has none."""
    if not begins_with(path, hdf5.MAGIC):
        return {}
    with error_context(path), hdf5.open_file(path) as file:
        nodes = {name: file.get(name) for name in hdf5.member_names(file.id)}
        return {name: list(node) if isinstance(node, h5py.Group) else None for name, node in nodes.items()}


def _read_rows(path: Path, name: str, empty: AnyArray, start: int, stop: int) -> AnyArray:
    out = allocate(stop - start, empty.shape[1:], empty.dtype)
    with hdf5.open_file(path) as file:
        if empty.dtype.hasobject:
            return np.asarray(file[name][start:stop])
        if out.size:
            file[name].read_direct(out, np.s_[start:stop])
    return out


def read_tree(path: Path) -> Tree:
    """List a file's contents. Only attributes, single values and texts are read."""
    with hdf5.open_file(path) as file:
        tree = Tree({}, {}, {}, hdf5.attributes(file) | hdf5.member_attributes(file.id))
        for name in map(key_name, hdf5.dataset_keys(file.id)):
            if not isinstance(dataset := file[name], h5py.Dataset):  # a named type
                continue
            if not dataset.shape:
                tree.values[name] = as_json(hdf5.any_array(file.id, name))
                continue
            shape, dtype = hdf5.checked_layout(name, dataset.id)
            empty = np.empty((0, *shape[1:]), dtype.newbyteorder("=") if dtype.kind in "iuf" else dtype)
            rows = LazyArray(shape[0], functools.partial(_read_rows, path, name, empty), empty=empty)
            if h5py.check_string_dtype(dtype) and len(shape) == 1:
                with contextlib.suppress(UnicodeDecodeError):
                    dataset.asstr("utf-8")[:1]  # encoded images fail here, before all are read
                    tree.arrays[name] = LazyArray.of(dataset.asstr("utf-8")[...])
            if name not in tree.arrays:
                (tree.arrays if rows.numeric else tree.others)[name] = rows
    return tree


def append_rows(file: h5py.File, name: str, rows: LazyArray) -> None:
    """Append rows to a dataset, which is created at first use. Images are compressed, a frame at a time."""
    if name not in file:
        chunk_rows = max(_CHUNK_BYTES // max(rows.row_bytes, 1), 1)
        packing = {"compression": "gzip", "compression_opts": 1} if len(rows.shape) > 1 else {}
        file.create_dataset(
            name,
            (0, *rows.shape),
            rows.dtype if rows.numeric else h5py.string_dtype(),
            maxshape=(None, *(side or None for side in rows.shape)),
            chunks=(chunk_rows, *(side or 1 for side in rows.shape)),
            **packing,
        )
    dataset = file[name]
    for block in rows.blocks():
        checkpoint()
        dataset.resize(len(dataset) + len(block), 0)
        dataset[len(dataset) - len(block) :] = _storable(block)


def write_rows(file: h5py.File, name: str, rows: LazyArray) -> None:
    """Write a whole dataset. A small one is stored in one piece, without the padding of a chunk."""
    if rows.nbytes < _CHUNK_BYTES:
        checkpoint()
        file.create_dataset(
            name, data=_storable(rows.read()), dtype=None if rows.numeric else h5py.string_dtype()
        )
    else:
        append_rows(file, name, rows)


def _storable(block: AnyArray) -> AnyArray:
    """Return an array with its texts, if it has any, as the bytes that HDF5 takes."""
    if block.dtype != object:
        return block
    return object_array([text.encode(errors="backslashreplace").replace(b"\0", b"\\0") for text in block])


def plain_value(value: Any) -> Any:
    """Return a JSON value as HDF5 can store it: itself if it is numbers or text, and otherwise its JSON."""
    with contextlib.suppress(ValueError):
        if np.asarray(value).dtype.kind in "biuf":
            return value
    texts = value if isinstance(value, list) and value else [value]
    is_text = all(
        isinstance(text, str) and "\0" not in text and text == text.encode(errors="replace").decode()
        for text in texts
    )
    return value if is_text else to_json(value)


def write_attributes(group: h5py.Group, values: Mapping[str, Any], reserved: Container[str] = ()) -> bool:
    """Write attributes, each on the member that its name leads to, or else on the group.

    Return whether all will be read back as they are. Those whose names are `reserved` are not written.
    """
    free = {name: plain_value(value) for name, value in values.items() if name and name not in reserved}
    for name, value in free.items():
        owner, slash, last = name.rpartition("/")
        has_owner = slash and last and (owner or "/") in group
        (group[owner or "/"] if has_owner else group).attrs[last if has_owner else name] = value
    return free == values
