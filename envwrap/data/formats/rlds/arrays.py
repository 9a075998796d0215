"""Turning an example's lists into arrays, and arrays into lists, as their features say."""

import itertools
import math
import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from envwrap.data.errors import check_size
from envwrap.data.formats.rlds.example import ExampleWriter, Kind, StoredList
from envwrap.data.formats.rlds.features import TEXT, UNKNOWN, Feature
from envwrap.data.formats.rlds.tfrecord import MAX_RECORD_BYTES
from envwrap.data.images import decode_image, encode_png
from envwrap.data.lazy_arrays import AnyArray, LazyArray, object_array

_NUMBER_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}
_FLAT, _LENGTHS = "ragged_flat_values", "ragged_row_lengths"
_INT64 = np.dtype(np.int64)


class UnreadableError(Exception):
    """A sound feature does not make one array. The message gives the reason, in the plural."""


def _stored(lists: Mapping[str, StoredList], name: str, kind: Kind) -> StoredList:
    if name not in lists:
        raise UnreadableError("some episodes lack them")
    if lists[name].kind != kind:
        raise ValueError(f"{name} is not stored as features.json describes it.")
    return lists[name]


def _one_value(values: AnyArray) -> AnyArray:
    """Return the row that an array repeats. Raise UnreadableError if it has different ones."""
    if not len(values) or (values != values[0]).any():
        raise UnreadableError("they are empty, or their shape changes from step to step")
    return np.asarray(values[0])


def _integers(lists: Mapping[str, StoredList], name: str) -> AnyArray:
    stored = _stored(lists, name, Kind.INTEGERS)
    return stored.numbers(0, len(stored), _INT64)


def _texts(stored: StoredList, feature: Feature) -> LazyArray:
    if math.prod(feature.shape) != 1 or feature.sequences > 1:
        raise UnreadableError("they hold several texts a step")
    try:
        return LazyArray.of(object_array([stored.string(index).decode() for index in range(len(stored))]))
    except UnicodeDecodeError:
        raise UnreadableError("they hold bytes that are not text") from None


def _numbers(stored: StoredList, name: str, feature: Feature) -> LazyArray:
    """Return a list of numbers as one row for each value of the feature."""
    shape, dtype = feature.shape, np.dtype(feature.dtype)
    if UNKNOWN in shape:
        if feature.sequences or shape.count(UNKNOWN) > 1:
            raise UnreadableError("their shape is not stored")
        shape = tuple(len(stored) // max(-math.prod(shape), 1) if side == UNKNOWN else side for side in shape)
    if not (size := math.prod(shape)):
        raise UnreadableError("they are empty")
    if len(stored) % size:
        raise ValueError(f"{name} has {len(stored):,} numbers, which do not fill rows of shape {shape}.")
    return LazyArray(
        len(stored) // size,
        lambda start, stop: stored.numbers(start * size, stop * size, dtype).reshape(-1, *shape),
        empty=np.empty((0, *shape), dtype),
    )


def _decoded_image(content: bytes, feature: Feature) -> AnyArray:
    """Decode an image as TensorFlow Datasets does. A float is kept in the four bytes of a pixel."""
    frame = np.atleast_3d(decode_image(content))
    if feature.dtype == "float32":
        return np.ascontiguousarray(frame).view("<f4")
    channels = feature.shape[-1] if feature.shape else UNKNOWN
    return (
        np.repeat(frame, 3, -1)
        if (frame.shape[-1], channels) == (1, 3)
        else frame[..., : max(channels, 0) or None]
    )


def _images(stored: StoredList, name: str, feature: Feature) -> LazyArray:
    if feature.dtype == "uint16" and feature.shape[-1:] != (1,):
        raise UnreadableError("they are colour images of 16 bits")

    def frame(index: int) -> AnyArray:
        """Decode one image, and raise if it is not as its feature says."""
        decoded = _decoded_image(stored.string(index), feature)
        sides = zip(feature.shape, decoded.shape, strict=False)
        if decoded.dtype != feature.dtype or any(wanted not in (UNKNOWN, side) for wanted, side in sides):
            raise ValueError(
                f"{name} has a frame of {decoded.dtype} {decoded.shape}, "
                f"where features.json says {feature.dtype} {feature.shape}."
            )
        return decoded

    return LazyArray.from_rows(len(stored), frame)


def _encoded_tensors(stored: StoredList, name: str, feature: Feature, shape: tuple[int, ...]) -> LazyArray:
    """Return tensors that are each stored as their bytes, which may be compressed."""
    dtype = np.dtype(feature.dtype).newbyteorder("<")
    size = MAX_RECORD_BYTES if UNKNOWN in shape else math.prod(shape) * dtype.itemsize

    def flat(index: int) -> AnyArray:
        content = stored.string(index)
        if feature.encoding == "zlib":
            check_size(name, 0 if UNKNOWN in shape else size, len(content))
            content = zlib.decompressobj().decompress(content, size + 1)
        return np.frombuffer(content, dtype)

    if UNKNOWN in shape:
        _one_value(np.array([len(flat(index)) for index in range(len(stored))]))
    return LazyArray.from_rows(len(stored), lambda index: flat(index).reshape(shape))


def _values(lists: Mapping[str, StoredList], name: str, feature: Feature) -> LazyArray:
    """Return a row for each value of a feature, whatever sequences it lies in."""
    if feature.kind == "other" or feature.dtype not in (TEXT, *_NUMBER_TYPES):
        raise UnreadableError("envwrap cannot decode their kind of feature")
    tail = f"/{_FLAT}" if feature.sequences > 1 else ""
    if feature.dtype == TEXT:
        return _texts(_stored(lists, name + tail, Kind.BYTES), feature)
    if feature.kind == "image":
        return _images(_stored(lists, name + tail, Kind.BYTES), name, feature)
    if feature.encoding == "none":
        kind = Kind.FLOATS if np.dtype(feature.dtype).kind == "f" else Kind.INTEGERS
        return _numbers(_stored(lists, name + tail, kind), name, feature)
    if feature.shape.count(UNKNOWN) < 2:
        return _encoded_tensors(_stored(lists, name + tail, Kind.BYTES), name, feature, feature.shape)
    shape = _one_value(_integers(lists, f"{name}/shape{tail}").reshape(-1, len(feature.shape)))
    return _encoded_tensors(
        _stored(lists, f"{name}/value{tail}", Kind.BYTES), name, feature, tuple(shape.tolist())
    )


def read_array(lists: Mapping[str, StoredList], name: str, feature: Feature) -> LazyArray:
    """Return a feature's array. It has a row for each item of its outermost sequence, or else one row.

    Raises:
        UnreadableError: If it makes no array.
        ValueError: If it is not stored as it is described.
    """
    values = _values(lists, name, feature)
    if feature.sequences < 2:
        return values
    lengths = [_integers(lists, f"{name}/{_LENGTHS}_{level}") for level in range(feature.sequences - 1)]
    sides = [int(_one_value(each)) for each in lengths]
    if not (size := math.prod(sides)):
        raise UnreadableError("they are empty")
    if len(values) != len(lengths[0]) * size:
        raise ValueError(f"lengths disagree. {name} has {len(values):,} values for rows of {size:,}.")

    def read(start: int, stop: int) -> AnyArray:
        return values.read(start * size, stop * size).reshape(stop - start, *sides, *values.shape)

    return LazyArray(len(lengths[0]), read)


def list_names(name: str, feature: Feature) -> Iterator[str]:
    """Yield the names of the lists in which a feature may be stored."""
    tails = ["", f"/{_FLAT}", *(f"/{_LENGTHS}_{level}" for level in range(feature.sequences - 1))]
    return (name + part + tail for part in ("", "/shape", "/value") for tail in tails)


def _encoded(row: AnyArray, feature: Feature) -> bytes:
    """Return one row as the bytes that its feature stands for."""
    if feature.kind == "image":
        frame = np.ascontiguousarray(row, "<f4").view(np.uint8) if feature.dtype == "float32" else row
        return encode_png(frame[..., 0] if frame.shape[-1] == 1 else frame)
    content = np.asarray(row, np.dtype(feature.dtype).newbyteorder("<")).tobytes()
    return zlib.compress(content, 1) if feature.encoding == "zlib" else content


def write_array(example: ExampleWriter, name: str, feature: Feature, rows: LazyArray) -> None:
    """Add an array to an example: the reverse of `read_array`, for a feature in at most one sequence."""
    each_row = itertools.chain.from_iterable(rows.blocks())
    if feature.dtype == TEXT:
        example.add_strings(name, (text.encode(errors="backslashreplace") for text in each_row))
    elif feature.encoding == "none":
        example.add_numbers(name, rows.dtype, rows.blocks())
    else:
        example.add_strings(name, (_encoded(row, feature) for row in each_row))
