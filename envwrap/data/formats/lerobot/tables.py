"""Columns of Parquet files as arrays, and arrays as columns."""

import bisect
import itertools
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from envwrap.core.extras import import_optional
from envwrap.core.forks import PerProcess
from envwrap.data.errors import check_size, error_context
from envwrap.data.formats.lerobot.layout import Feature
from envwrap.data.images import decode_image, encode_image, encode_png
from envwrap.data.json_values import to_json
from envwrap.data.lazy_arrays import AnyArray, LazyArray, object_array

ArrowArray: TypeAlias = Any
ArrowType: TypeAlias = Any
ParquetFile: TypeAlias = Any


def arrow() -> Any:
    return import_optional("pyarrow", "lerobot")


def parquet() -> Any:
    return import_optional("pyarrow.parquet", "lerobot")


def open_parquet(path: Path) -> ParquetFile:
    """Open a Parquet file, and refuse one that claims an absurd size."""
    with error_context(path):
        file = parquet().ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        claimed = sum(max(group.total_byte_size, group.num_rows) for group in groups)
        check_size("it", claimed, path.stat().st_size)
        return file


class ParquetCache:
    """Keeps the latest Parquet file open, with the latest row group of each column.

    A row group is read whole, and may hold many episodes.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._groups: dict[str, tuple[int, ArrowArray]] = {}
        self._episodes: AnyArray | None = None

    def open(self, path: Path) -> ParquetFile:
        """Switch to this file, unless it is the open one, and return it."""
        if path != self._path:
            self._file, self._groups, self._episodes = open_parquet(path), {}, None
            groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
            self._edges = [0, *itertools.accumulate(group.num_rows for group in groups)]
            self._path = path
        return self._file

    def rows_of(self, path: Path, episode: int) -> AnyArray:
        """Return the indices of an episode's rows in a file."""
        file = self.open(path)
        if self._episodes is None:
            self._episodes = _flattened(file.read(["episode_index"]).column(0).combine_chunks()).to_numpy()
        return np.flatnonzero(self._episodes == episode)

    def read(self, path: Path, name: str, start: int, stop: int) -> ArrowArray:
        """Return some rows of one column."""
        file, parts = self.open(path), []
        for group in range(bisect.bisect(self._edges, start) - 1, bisect.bisect_left(self._edges, stop)):
            if self._groups.get(name, (None,))[0] != group:
                self._groups[name] = group, file.read_row_group(group, [name], use_threads=False).column(name)
            first = self._edges[group]
            parts += self._groups[name][1][max(start - first, 0) : stop - first].chunks
        return arrow().concat_arrays([getattr(part, "storage", part) for part in parts])


def _flattened(values: ArrowArray) -> ArrowArray:
    """Return the values within nested lists."""
    while hasattr(values.type, "value_type"):
        values = values.dictionary_decode() if hasattr(values, "dictionary") else values.flatten()
    return values


def _leaf_type(kind: ArrowType) -> ArrowType:
    """Return the type of the values within nested lists."""
    kind = getattr(kind, "storage_type", kind)
    return _leaf_type(kind.value_type) if hasattr(kind, "value_type") else kind


def _number_type(kind: ArrowType) -> np.dtype[Any] | None:
    """Return the NumPy type of a column's values, or None if they are not numbers."""
    types, leaf = arrow().types, _leaf_type(kind)
    is_number = types.is_integer(leaf) or types.is_floating(leaf) or types.is_boolean(leaf)
    return np.dtype(arrow().array([], leaf).to_numpy(zero_copy_only=False).dtype) if is_number else None


def _language_text(messages: list[dict[str, Any]] | None) -> str:
    """Return a row of a language column as JSON. Its tool calls are stored as objects, or as JSON texts."""
    for message in messages or ():
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [json.loads(call) if isinstance(call, str) else call for call in calls]
    return to_json(messages or [])


class EpisodeRows:
    """The `length` rows of one episode in a Parquet file, from row `first`."""

    def __init__(self, cache: PerProcess[ParquetCache], path: Path, first: int, length: int) -> None:
        self._cache, self._path, self._first, self._length = cache, path, first, length
        self.types: dict[str, ArrowType] = {
            field.name: field.type for field in cache().open(path).schema_arrow
        }

    def _cells(self, name: str, start: int, stop: int) -> ArrowArray:
        return self._cache().read(self._path, name, self._first + start, self._first + stop)

    def holds_bytes(self, name: str) -> bool:
        """Return whether a column holds encoded files, such as images or sound."""
        return "binary" in str(self.types[name])

    def images(self, name: str) -> LazyArray:
        """Return a column of encoded images, each with a channel axis."""

        def frame(row: int) -> AnyArray:
            cell = self._cells(name, row, row + 1)[0].as_py() or {}
            if not cell.get("bytes"):
                raise ValueError(f"frame {row} of {name} is not in the table. It names {cell.get('path')}.")
            return np.atleast_3d(decode_image(cell["bytes"], ("PNG", "JPEG", "TIFF")))

        return LazyArray.from_rows(self._length, frame)

    def values(self, name: str, feature: Feature | None, strict: bool = True) -> LazyArray:
        """Return a column of numbers or texts. What is neither, or has no one shape, comes as JSON texts.

        If `strict`, numbers that do not fill the shape of their `feature` are an error.
        """
        dtype = _number_type(self.types[name])
        if dtype is not None and feature and strict:
            return self._numbers(name, feature["shape"], _declared_type(feature, dtype))
        if dtype is not None and (shape := self._common_shape(name)) is not None:
            if feature and math.prod(feature["shape"]) == math.prod(shape):
                shape, dtype = feature["shape"], _declared_type(feature, dtype)
            return self._numbers(name, shape, dtype)
        is_language = feature is not None and feature["dtype"] == "language"

        def text(cell: Any) -> str:
            if is_language:
                return _language_text(cell)
            return cell if isinstance(cell, str) else "" if cell is None else to_json(cell)

        def read(start: int, stop: int) -> AnyArray:
            return object_array(list(map(text, self._cells(name, start, stop).to_pylist())))

        return LazyArray(self._length, read, empty=object_array([]))

    def _common_shape(self, name: str) -> list[int] | None:
        """Return the shape that every row of a column has, or None if they differ or a value is absent."""
        values = self._cells(name, 0, self._length)
        shape: list[int] = []
        while hasattr(values, "value_lengths") and not values.null_count:
            sides = np.unique(values.value_lengths().to_numpy())
            if len(sides) != 1:
                return None
            values, shape = values.flatten(), [*shape, int(sides[0])]
        return None if values.null_count else shape or [1]

    def _numbers(self, name: str, shape: list[int], dtype: np.dtype[Any]) -> LazyArray:
        check_size(name, self._length * math.prod(shape), self._path.stat().st_size)

        def read(start: int, stop: int) -> AnyArray:
            values = _flattened(self._cells(name, start, stop))
            numbers: AnyArray = values.to_numpy(zero_copy_only=False)
            if values.null_count or numbers.size != (stop - start) * math.prod(shape):
                raise ValueError(f"the values of {name} do not fill its shape {shape}.")
            return numbers.reshape(stop - start, *shape).astype(dtype, copy=False)

        return LazyArray(self._length, read, empty=np.empty((0, *shape), dtype))


def _declared_type(feature: Feature, stored: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that a feature declares, unless it is no number's or would cut off fractions."""
    if feature["dtype"] not in np.sctypeDict:
        return stored
    declared: np.dtype[Any] = np.dtype(feature["dtype"])
    return declared if declared.kind in ("f" if stored.kind == "f" else "biuf") else stored


def _number_cells(values: AnyArray) -> ArrowArray:
    """Return rows as an Arrow column: a vector as a list of fixed size, more axes as nested lists."""
    pa = arrow()
    array = pa.array(values.ravel())
    if values.ndim == 2:
        return array if values.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(array, values.shape[1])
    for side in values.shape[:0:-1]:
        array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, side, dtype=np.int32), array)
    return array


def _language_cells(name: str, texts: Iterable[str]) -> ArrowArray:
    """Return JSON texts as a language column. Only persistent messages have a time."""
    pa, rows = arrow(), [json.loads(text or "[]") for text in texts]
    for message in itertools.chain.from_iterable(rows):
        if calls := message.get("tool_calls"):
            message["tool_calls"] = list(map(json.dumps, calls))
    time = {"timestamp": pa.float32()} if name == "language_persistent" else {}
    fields = dict.fromkeys(("role", "content", "style"), pa.string()) | time
    fields |= {"camera": pa.string(), "tool_calls": pa.list_(pa.string())}
    return pa.array(rows, pa.list_(pa.struct(fields)))


def _encode_frame(frame: AnyArray) -> bytes:
    """Encode a frame without loss: colours as PNG, and depth as TIFF."""
    if frame.shape[-1] == 3:
        return encode_png(frame)
    image = Image.fromarray(np.ascontiguousarray(frame[..., 0]))
    return encode_image(image, "TIFF", compression="tiff_adobe_deflate")


def to_cells(name: str, feature: Feature, block: AnyArray) -> ArrowArray:
    """Return a block of rows as the Arrow column that LeRobot expects for a feature."""
    pa = arrow()
    match feature["dtype"]:
        case "image":
            kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
            return pa.array([{"bytes": _encode_frame(frame), "path": None} for frame in block], kind)
        case "language":
            return _language_cells(name, block)
        case "string":
            return pa.array(block, pa.string())
    return _number_cells(block)


class BufferedWriter:
    """A new Parquet file, written through a buffer: Arrow makes a system call for every few bytes."""

    def __init__(self, path: Path, schema: Any) -> None:
        self.schema, self._stream = schema, arrow().output_stream(path, buffer_size=1 << 16)
        self._writer = parquet().ParquetWriter(self._stream, schema)

    def write_table(self, table: Any) -> None:
        self._writer.write_table(table)
        self._stream.flush()  # so that the file's size says when to begin the next

    def close(self) -> None:
        with self._stream:
            self._writer.close()
