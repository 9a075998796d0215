"""The arrays of an episode, filled a row at a time and written in chunks."""

import copy
import math
import re
from concurrent.futures import Executor, Future
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib
from numpy.typing import DTypeLike, NDArray

from envwrap.core.interrupts import HeldInterrupts
from envwrap.data.formats.shared.records import stack_values
from envwrap.data.json_values import to_json

_CHUNK_BYTES = 1 << 18
_MAX_CHUNK_ROWS = 1024
_LEVEL = 2
_TEXT = h5py.string_dtype()
_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")  # HDF5 ends a text at NUL, and UTF-8 has no surrogates


class Column:
    """An array whose rows have one shape and type.

    Full chunks are deflated on another thread, outside HDF5's global lock.
    """

    def __init__(self, name: str, shape: tuple[int, ...], dtype: DTypeLike, compressor: Executor) -> None:
        self._name, self._compressor = name, compressor
        self.row_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        self._chunk_rows = min(max(_CHUNK_BYTES // max(self.row_bytes, 1), 1), _MAX_CHUNK_ROWS)
        self._chunk = np.zeros((self._chunk_rows, *shape), dtype)
        self._filled = 0
        self._full: list[Future[bytes]] = []
        self._spare: list[NDArray[Any]] = []  # chunks to reuse: new memory is slow, through page faults
        self._written = 0  # the number of chunks in the file

    def stage(self, row: Any) -> None:
        """Set the next row, without counting it yet."""
        self._chunk[self._filled] = row

    def commit(self) -> None:
        """Count the staged row, and send the chunk to be deflated if it is full."""
        self._filled += 1
        if self._filled == self._chunk_rows:
            with HeldInterrupts():  # an executor that is interrupted may keep its locks
                fresh = self._spare.pop() if self._spare else np.empty_like(self._chunk)
                self._full.append(self._compressor.submit(self._deflate, self._chunk))
                self._chunk, self._filled = fresh, 0

    def _deflate(self, chunk: NDArray[Any]) -> bytes:
        deflated = isal_zlib.compress(chunk, _LEVEL)
        self._spare.append(chunk)
        return deflated

    def append(self, row: Any) -> None:
        self._chunk[self._filled] = row
        self.commit()

    def write(self, file: h5py.File, last: bool, total: int) -> None:
        """Write the full chunks, and if this is the `last` call, the rest too.

        `total` is the final number of rows. It cuts off the row of a step that an interrupt left half added.
        """
        chunks = [future.result() for future in self._full]
        rows = total if last else (self._written + len(chunks)) * self._chunk_rows
        if not self.row_bytes:
            if last:
                file.create_dataset(self._name, (rows, *self._chunk.shape[1:]), self._chunk.dtype)
            return
        if last and self._filled:
            self._chunk[self._filled :] = 0
            chunks.append(isal_zlib.compress(self._chunk, _LEVEL))
        if not chunks and not last:
            return
        shape = self._chunk.shape[1:]
        if self._written:
            dataset = file[self._name]
            dataset.resize(rows, axis=0)
        else:
            dataset = file.create_dataset(
                self._name,
                (rows, *shape),
                self._chunk.dtype,
                maxshape=(None, *shape),
                chunks=self._chunk.shape,
                compression="gzip",
            )
        for index, chunk in zip(range(self._written, -(-rows // self._chunk_rows)), chunks, strict=False):
            dataset.id.write_direct_chunk((index * self._chunk_rows, *[0] * len(shape)), chunk)
        self._written += len(chunks)
        self._full.clear()


class DynamicColumn:
    """An array of values that no space describes, as in an info.

    Their type may widen, and some rows may have none. Numbers of one shape make an array, and strings a text
    array. A mixture makes JSON, one text a row.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._values: dict[int, Any] = {}
        self._mask_name = "/_".join(name.rsplit("/", 1))
        self._masked, self._may_mask = False, True

    def put(self, row: int, value: Any) -> int:
        """Set a row's value, and return about how many bytes that takes."""
        is_immutable = isinstance(value, int | float | str | np.generic)
        self._values[row] = value if is_immutable else copy.deepcopy(value)
        return 64 + (len(value) if isinstance(value, str) else getattr(value, "nbytes", 0))

    def write(self, file: h5py.File, rows: int) -> None:
        """Write the buffered values, and make the dataset `rows` long."""
        self._values = {row: value for row, value in self._values.items() if row < rows}
        dataset = file.get(self._name)
        if dataset is None and not self._values:
            return
        start = 0 if dataset is None else len(dataset)
        if self._values:
            values = self._prepare_dataset(file, dataset)
            dataset = file[self._name]
            blank = "" if values.dtype == object else 0
            block = np.full((rows - start, *dataset.shape[1:]), blank, values.dtype)
            block[np.array(list(self._values)) - start] = values
            dataset.resize(rows, axis=0)
            if block.size:
                dataset[start:] = block
        dataset.resize(rows, axis=0)
        if self._may_mask and (len(self._values) < rows - start or self._masked):
            self._write_mask(file, start, rows)
        self._values.clear()

    def give_up_mask(self, file: h5py.File) -> None:
        """Stop marking which rows have a value, since the env has a key of the mask's name."""
        if self._masked:
            del file[self._mask_name]
        self._masked = self._may_mask = False

    def _write_mask(self, file: h5py.File, start: int, rows: int) -> None:
        """Mark which of the rows from `start` on have a value."""
        name = self._mask_name
        if not self._masked:
            file.create_dataset(name, data=np.ones(start, bool), maxshape=(None,), chunks=(_MAX_CHUNK_ROWS,))
            self._masked = True
        file[name].resize(rows, axis=0)
        file[name][start:] = np.isin(np.arange(start, rows), list(self._values))

    def _prepare_dataset(self, file: h5py.File, dataset: h5py.Dataset) -> NDArray[Any]:
        """Return the buffered values as an array, and create or widen the dataset to take them."""
        values = list(self._values.values())
        array, kind = _as_array(values)
        if dataset is None:
            self._create(file, array[:0], kind)
            return array
        stored = dataset.attrs["kind"]
        if kind == stored and array.shape[1:] == dataset.shape[1:]:
            wider = np.result_type(array.dtype, dataset.dtype)
            if kind == "number" and wider != dataset.dtype:
                self._create(file, dataset[...].astype(wider), kind)
            return array
        if stored != "json":
            old = dataset.asstr()[...] if stored == "text" else dataset[...]
            self._create(file, np.array([to_json(row) for row in old], object), "json")
        return np.array([to_json(value) for value in values], object)

    def _create(self, file: h5py.File, array: NDArray[Any], kind: str) -> None:
        """Create the dataset from these rows, in place of any old one."""
        file.pop(self._name, None)
        dataset = file.create_dataset(
            self._name,
            data=array,
            dtype=array.dtype if kind == "number" else _TEXT,
            maxshape=(None,) * array.ndim,
            chunks=True,
            compression="gzip",
            compression_opts=1,
        )
        dataset.attrs["kind"] = kind


def _as_array(values: list[Any]) -> tuple[NDArray[Any], str]:
    """Return values as an array, and its kind: "text", "number" or "json"."""
    if all(isinstance(value, str) and not _NOT_TEXT.search(value) for value in values):
        return np.array(list(map(str, values)), object), "text"
    array = stack_values(values)
    if array.dtype != object:
        return array, "number"
    return np.array([to_json(value) for value in values], object), "json"
