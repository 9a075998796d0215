"""TFRecord files. Each record is its length, a checksum of that, its bytes, and a checksum of those."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from envwrap.core.extras import import_optional

MAX_RECORD_BYTES = 2**31 - 1
"""The most that protobuf, and so TensorFlow, can parse."""
PIECE_BYTES = 1 << 20

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_BYTES = _LENGTH.size + _CHECKSUM.size


class Span(NamedTuple):
    """The bytes of a file from `start` up to `stop`."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def read(self, file: BinaryIO) -> bytes:
        file.seek(self.start)
        if len(content := file.read(self.size)) < self.size:
            raise EOFError("the file ends early")
        return content

    def pieces(self, file: BinaryIO) -> Iterator[bytes]:
        """Yield the bytes, about a megabyte at a time."""
        for start in range(self.start, self.stop, PIECE_BYTES):
            yield Span(start, min(start + PIECE_BYTES, self.stop)).read(file)


def _checksum(pieces: Iterable[bytes]) -> bytes:
    """Return the CRC-32C of some bytes, rotated and offset as TFRecord stores it."""
    extend, crc = import_optional("google_crc32c", "rlds").extend, 0
    for piece in pieces:
        crc = extend(crc, piece)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def find_records(path: Path) -> list[Span]:
    """Return where each record's bytes lie. Only the headers are read, and a wrong one raises ValueError."""
    records: list[Span] = []
    position, end = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while position < end:
            damaged = f"{path.name} is damaged: record {len(records)}"
            if position + _HEADER_BYTES > end:
                raise ValueError(f"{damaged} is cut short.")
            header = Span(position, position + _HEADER_BYTES).read(file)
            length, checksum = header[: _LENGTH.size], header[_LENGTH.size :]
            if checksum != _checksum([length]):
                raise ValueError(f"{damaged} has a wrong checksum for its length.")
            start, (size,) = position + _HEADER_BYTES, _LENGTH.unpack(length)
            position = start + size + _CHECKSUM.size
            if position > end:
                raise ValueError(f"{damaged} claims {size:,} bytes, but only {end - start:,} follow.")
            records.append(Span(start, start + size))
    return records


def check_record(path: Path, record: Span) -> None:
    """Raise ValueError unless a record's bytes match their checksum."""
    with path.open("rb", buffering=0) as file:
        if _checksum(record.pieces(file)) != Span(record.stop, record.stop + _CHECKSUM.size).read(file):
            raise ValueError(
                f"{path.name} is damaged: the record at byte {record.start:,} has a wrong checksum."
            )


def write_record(file: BinaryIO, size: int, pieces: Iterable[bytes]) -> None:
    """Append a record of `size` bytes, which come in pieces."""

    def written() -> Iterator[bytes]:
        for piece in pieces:
            file.write(piece)
            yield piece

    length = _LENGTH.pack(size)
    file.write(length + _checksum([length]))
    file.write(_checksum(written()))
