"""The arrays of an .npz file, read and written a block at a time."""

import io
import math
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.lib import format as npy

from envwrap.data.errors import check_shape, check_size, error_context
from envwrap.data.files import begins_with
from envwrap.data.formats.shared.hdf5_tree import plain_value
from envwrap.data.json_values import as_json
from envwrap.data.lazy_arrays import AnyArray, LazyArray, allocate, as_bytes
from envwrap.data.raw import RawArray

_SMALL = 4 << 20  # bytes; a deflated array of this size is read once and kept
_PIECE = 1 << 20


def zip_names(path: Path) -> list[str]:
    """Return the names in a zip file, or none if the path is anything else."""
    if not begins_with(path, b"PK\3\4"):
        return []
    with error_context(path), zipfile.ZipFile(path) as archive:
        return archive.namelist()


class _ReopeningFile(io.RawIOBase):
    """A file that is open only during a read, so that any number of episodes can be held."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self._position if whence == io.SEEK_CUR else self._path.stat().st_size
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._position)
            count = file.readinto(buffer)
        self._position += count
        return count


class _DeflatedReader:
    """Reads rows of a compressed array in a zip file.

    Going back means decompressing from the start again, so the latest block is kept.
    """

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool) -> None:
        self._file, self._offset, self._shape, self._fortran = file, file.tell(), shape, fortran
        self._row_bytes = math.prod(shape[1:]) * dtype.itemsize
        self._first, self._block = 0, np.empty((0, *shape[1:]), dtype)

    def read(self, start: int, stop: int) -> AnyArray:
        """Return some rows. An array that is small or in Fortran order is read whole."""
        if not self._first <= start <= stop <= self._first + len(self._block):
            whole = self._fortran or self._shape[0] * self._row_bytes <= _SMALL
            first, count = (0, self._shape[0]) if whole else (start, stop - start)
            block = allocate(count, self._shape[1:], self._block.dtype)
            self._file.seek(self._offset + first * self._row_bytes)
            for at in range(0, block.nbytes, _PIECE):
                piece = as_bytes(block)[at : at + _PIECE]
                piece[:] = np.frombuffer(self._file.read(len(piece)), np.uint8)
            self._first, self._block = first, block.reshape(self._shape[::-1]).T if self._fortran else block
        return self._block[start - self._first : stop - self._first]


class _StoredReader:
    """Reads rows of an uncompressed array in a zip file, straight from their place.

    Its checksum covers all of it, and so is compared once the rows have been read in order to the end.
    """

    def __init__(self, raw: RawArray, header: bytes, entry: zipfile.ZipInfo) -> None:
        self._raw, self._entry = raw, entry
        self._checked = 0, isal_zlib.crc32(header)  # a number of rows, and the checksum up to there

    def read(self, start: int, stop: int) -> AnyArray:
        rows, (count, checksum) = self._raw.read(start, stop), self._checked
        if start <= count < stop:
            checksum = isal_zlib.crc32(as_bytes(rows[count - start :]), checksum)
            if stop == self._raw.shape[0] and checksum != self._entry.CRC:
                raise zipfile.BadZipFile(f"Bad CRC-32 for file {self._entry.filename!r}")
            self._checked = stop, checksum
        return rows


class Archive(NamedTuple):
    """What an .npz file holds, by name.

    Attributes:
        arrays: Those of numbers or text, unread.
        values: Those that have no axis, as JSON values.
        others: The names of all else, such as arrays of records.
    """

    arrays: dict[str, LazyArray]
    values: dict[str, Any]
    others: list[str]


def as_texts(values: AnyArray) -> AnyArray:
    """Return an array of NumPy's strings as one of Python's."""
    decoded = np.char.decode(values, errors="backslashreplace") if values.dtype.kind == "S" else values
    return decoded.astype(object)


def _read_header(name: str, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return an array's shape, whether it is in Fortran order, and its type."""
    if npy.read_magic(file) == (1, 0):
        return npy.read_array_header_1_0(file)
    # NumPy reads a header, of up to 4 GB, before it refuses one that is too long.
    if (size := int.from_bytes(length := file.read(4), "little")) > _PIECE:
        raise ValueError(f"{name} claims a header of {size:,} bytes.")
    return npy.read_array_header_2_0(io.BytesIO(length + file.read(size)))


def read_archive(path: Path) -> Archive:
    """List an .npz file's contents, after checking each array's header."""
    found = Archive({}, {}, [])
    with zipfile.ZipFile(_ReopeningFile(path)) as archive, path.open("rb") as raw:
        for entry in archive.infolist():
            if not entry.filename.endswith(".npy"):
                found.others.append(entry.filename)
                continue
            name, file = entry.filename.removesuffix(".npy"), archive.open(entry)
            shape, fortran, dtype = _read_header(name, file)
            if dtype.hasobject:
                raise ValueError(f"{name} holds pickled objects, which envwrap does not unpickle.")
            check_shape(name, shape)
            size = math.prod(shape) * dtype.itemsize
            if size != entry.file_size - file.tell():
                raise ValueError(
                    f"{name} claims shape {shape}, which its {entry.file_size:,} bytes do not fill."
                )
            check_size(name, size, min(entry.compress_size, path.stat().st_size))
            if dtype.kind not in "biufSU":
                found.others.append(name)
                continue
            if not shape:
                found.values[name] = as_json(np.ndarray((), dtype, file.read(size)))
                continue
            if entry.compress_type == zipfile.ZIP_STORED and not fortran:
                raw.seek(entry.header_offset + 26)  # to the lengths of its name and its extra field
                raw.seek(sum(struct.unpack("<HH", raw.read(4))), io.SEEK_CUR)
                header = raw.read(file.tell())
                read = _StoredReader(RawArray(path, raw.tell(), shape, dtype), header, entry).read
                rows = LazyArray(shape[0], read, empty=np.empty((0, *shape[1:]), dtype))
            else:
                read = _DeflatedReader(file, shape, dtype, fortran).read
                rows = LazyArray(shape[0], read, empty=np.empty((0, *shape[1:]), dtype), seekable=False)
            found.arrays[name] = rows if rows.numeric else rows.map(as_texts)
    return found


def write_archive(
    path: Path, arrays: Mapping[str, LazyArray], deflate: bool, values: Mapping[str, Any] | None = None
) -> None:
    """Write a .npz file, a block of rows at a time. `values` are JSON values."""
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "x", method, compresslevel=1) as archive:
        texts = {name: rows.read().astype(str) for name, rows in arrays.items() if not rows.numeric}
        plain = {name: plain_value(value) for name, value in (values or {}).items() if name not in arrays}
        for name, value in (plain | texts).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                npy.write_array(file, np.asarray(value), allow_pickle=False)
        for name, rows in arrays.items():
            if name in texts:
                continue
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                header = {"descr": rows.dtype.str, "fortran_order": False, "shape": (len(rows), *rows.shape)}
                npy.write_array_header_1_0(file, header)
                for block in rows.blocks():
                    file.write(as_bytes(block))
