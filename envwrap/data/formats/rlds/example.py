"""A `tf.train.Example`: named lists of byte strings, floats or integers, in protobuf's encoding.

One example holds a whole episode, and protobuf's own parser would hold all of it in memory. So the nesting is
followed here, on disk, and protobuf encodes and decodes the numbers a piece at a time.
"""

import bisect
import enum
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from envwrap.core.extras import import_optional
from envwrap.data.formats.rlds.tfrecord import MAX_RECORD_BYTES, PIECE_BYTES, Span, write_record
from envwrap.data.lazy_arrays import AnyArray

_HAS_LENGTH = 2  # protobuf's wire type for messages, strings and packed numbers
_MORE = 0x80  # set in every byte of a varint but its last
_FLOAT = np.dtype("<f4")
_NO_EXAMPLE = "its record is not a tf.train.Example as TensorFlow writes them."


class Kind(enum.IntEnum):
    """What a list holds. The values are the fields' numbers in `tf.train.Feature`."""

    BYTES = 1
    FLOATS = 2
    INTEGERS = 3


@functools.cache
def _integer_list() -> Any:
    """Return a protobuf class that is encoded as `tf.train.Int64List` is."""
    descriptors = import_optional("google.protobuf.descriptor_pb2", "rlds")
    file = descriptors.FileDescriptorProto(name="envwrap_integers.proto", syntax="proto3")
    fields = file.message_type.add(name="Integers").field
    fields.add(name="value", number=1, type="TYPE_INT64", label="LABEL_REPEATED")
    return import_optional("google.protobuf.message_factory", "rlds").GetMessages([file])["Integers"]


def _field_header(number: int, size: int) -> bytes:
    """Return the bytes that begin a field of `size` bytes."""
    header = [number << 3 | _HAS_LENGTH]
    while size >= _MORE:
        size, low = divmod(size, _MORE)
        header.append(low | _MORE)
    return bytes([*header, size])


def _fields(file: BinaryIO, message: Span, highest: int = 1) -> Iterator[tuple[int, Span]]:
    """Yield the number and the content of each field of a message.

    In an example, all have a length, and a number from 1 to `highest`.
    """
    position = message.start
    while position < message.stop:
        tag, *digits = Span(position, min(position + 6, message.stop)).read(file)
        count = next((index + 1 for index, digit in enumerate(digits) if digit < _MORE), 0)
        start = position + 1 + count
        position = start + sum(digit % _MORE << 7 * index for index, digit in enumerate(digits[:count]))
        if tag & 7 != _HAS_LENGTH or not 1 <= tag >> 3 <= highest or not count or position > message.stop:
            raise ValueError(_NO_EXAMPLE)
        yield tag >> 3, Span(start, position)


class StoredList:
    """One list of an example, which stays on disk."""

    def __init__(self, path: Path, kind: Kind, message: Span) -> None:
        self.kind, self._path, self._message = kind, path, message

    @functools.cached_property
    def _index(self) -> tuple[list[Span], list[int]]:
        """The list's strings, or pieces of its numbers; and the values before each of those, and in all."""
        pieces, counts = [], [0]
        with self._path.open("rb", buffering=0) as file:
            for _, field in _fields(file, self._message):
                for piece, count in [(field, 1)] if self.kind == Kind.BYTES else self._cut(file, field):
                    pieces.append(piece)
                    counts.append(counts[-1] + count)
        return pieces, counts

    def _cut(self, file: BinaryIO, packed: Span) -> Iterator[tuple[Span, int]]:
        """Cut packed numbers into pieces that hold whole numbers. Yield each with its count."""
        start = packed.start
        while start < packed.stop:
            piece = Span(start, min(start + PIECE_BYTES, packed.stop))
            if self.kind == Kind.FLOATS:
                count = piece.size // _FLOAT.itemsize
                size = count * _FLOAT.itemsize
            else:
                ends = np.flatnonzero(np.frombuffer(piece.read(file), np.uint8) < _MORE)
                count, size = len(ends), int(ends.max(initial=-1)) + 1
            if not count:
                raise ValueError("a list in its record ends in the middle of a number.")
            yield Span(start, start + size), count
            start += size

    def __len__(self) -> int:
        return self._index[1][-1]

    def string(self, index: int) -> bytes:
        with self._path.open("rb", buffering=0) as file:
            return self._index[0][index].read(file)

    def numbers(self, start: int, stop: int, dtype: np.dtype[Any]) -> AnyArray:
        """Return the numbers from `start` up to `stop`, cast to a type."""
        (pieces, counts), out = self._index, np.empty(stop - start, dtype)
        with self._path.open("rb", buffering=0) as file:
            for index in range(bisect.bisect_right(counts, start) - 1, bisect.bisect_left(counts, stop)):
                content, first = pieces[index].read(file), counts[index]
                if self.kind == Kind.FLOATS:
                    values: AnyArray = np.frombuffer(content, _FLOAT)
                else:
                    message = _integer_list().FromString(_field_header(1, len(content)) + content)
                    values = np.array(message.value, np.int64)
                wanted, at = values[max(start - first, 0) : stop - first], max(first - start, 0)
                out[at : at + len(wanted)] = wanted
        return out


def read_example(path: Path, record: Span) -> dict[str, StoredList]:
    """Return an example's lists by name, unread."""
    lists = {}
    with path.open("rb") as file:
        for _, features in _fields(file, record):
            for _, entry in _fields(file, features):
                parts = dict(fields := list(_fields(file, entry, 2)))
                name, feature = parts.get(1, Span(0, 0)).read(file).decode(), parts.get(2, Span(0, 0))
                kinds = list(_fields(file, feature, max(Kind)))
                if len(parts) < len(fields) or len(kinds) > 1 or name in lists:  # protobuf would merge them
                    raise ValueError(_NO_EXAMPLE)
                for kind, message in kinds:
                    lists[name] = StoredList(path, Kind(kind), message)
    return lists


class _Entry(NamedTuple):
    """A list that waits to be written: the bytes that go before its values, and where those are."""

    header: bytes
    values: Span


class ExampleWriter:
    """Builds one example. Its lists wait in an empty scratch file, since sizes are written before values."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch = scratch
        self._entries: list[_Entry] = []

    def add_strings(self, name: str, strings: Iterable[bytes]) -> None:
        self._add(name, Kind.BYTES, (_field_header(1, len(string)) + string for string in strings))

    def add_numbers(self, name: str, dtype: np.dtype[Any], blocks: Iterable[AnyArray]) -> None:
        """Add the numbers of some arrays as one list. Floats become float32."""

        def packed(values: AnyArray) -> bytes:
            if dtype.kind == "f":
                return values.astype(_FLOAT).tobytes()
            content: bytes = _integer_list()(value=values.astype(np.int64).tolist()).SerializeToString()
            # Without its header, whose last byte is the first after the tag that ends a varint.
            return content[next(index for index, byte in enumerate(content) if index and byte < _MORE) + 1 :]

        flat = (block.reshape(-1) for block in blocks)
        pieces = (
            values[at : at + PIECE_BYTES] for values in flat for at in range(0, len(values), PIECE_BYTES)
        )
        self._add(name, Kind.FLOATS if dtype.kind == "f" else Kind.INTEGERS, map(packed, pieces))

    def _add(self, name: str, kind: Kind, pieces: Iterable[bytes]) -> None:
        """Write a list's encoded values to the scratch file, and wrap them in the messages that hold them."""
        start = self._scratch.tell()
        for piece in pieces:
            self._scratch.write(piece)
            _check_size(self._scratch.tell())
        values = Span(start, self._scratch.tell())

        def wrap(number: int, header: bytes) -> bytes:
            return _field_header(number, len(header) + values.size) + header

        feature = wrap(kind, b"" if kind == Kind.BYTES else wrap(1, b""))
        key = _field_header(1, len(name.encode())) + name.encode()
        self._entries.append(_Entry(wrap(1, key + wrap(2, feature)), values))

    def write(self, file: BinaryIO) -> int:
        """Append the example to a TFRecord file, and return its size in bytes."""
        size = sum(len(entry.header) + entry.values.size for entry in self._entries)
        header = _field_header(1, size)

        def pieces() -> Iterator[bytes]:
            yield header
            for entry in self._entries:
                yield entry.header
                yield from entry.values.pieces(self._scratch)

        _check_size(len(header) + size)
        write_record(file, len(header) + size, pieces())
        return len(header) + size


def _check_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(
            "it takes over 2 GiB, which TensorFlow cannot read as one RLDS episode. "
            "Make it smaller with resize=... or cameras=..."
        )
