"""Writing pickles that the formats' own loaders read."""

import functools
import itertools
import math
import pickle
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from envwrap.data.formats.shared.unpickling import ForeignObject
from envwrap.data.lazy_arrays import AnyArray, LazyArray, as_bytes

_AS_IN_PYTHON = (np.bool_, np.int64, np.float64, np.str_)  # written as Python's own types, with no loss


class StreamedArray(NamedTuple):
    """An array to pickle, whose values come in blocks, in C order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[AnyArray]


def write_pickle(path: Path, value: Any) -> None:
    """Write a pickle, opcode by opcode.

    `pickle` itself cannot name a class that is not installed, stream an array, or write for NumPy 1.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(pickle.PROTO + b"\4")
        _dump(value, file)
        file.write(pickle.STOP)


def _opcodes(value: Any) -> bytes:
    """Return the opcodes of a plain Python value, without the protocol and the final STOP."""
    return pickle.dumps(value, 3)[2:-1]


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


@functools.cache
def _dtype(dtype: np.dtype[Any]) -> bytes:
    arguments, state = dtype.__reduce__()[1], dtype.__reduce__()[2]
    return _global("numpy", "dtype") + _opcodes(arguments) + pickle.REDUCE + _opcodes(state) + pickle.BUILD


@functools.lru_cache
def _array_prefix(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """Return the opcodes that precede an array's bytes, as NumPy 1 writes them."""
    blank = _global("numpy.core.multiarray", "_reconstruct") + _global("numpy", "ndarray")
    blank += _opcodes((0,)) + _opcodes(b"b") + pickle.TUPLE3 + pickle.REDUCE
    layout = pickle.MARK + _opcodes(1) + _opcodes(shape) + _dtype(dtype) + pickle.NEWFALSE
    return blank + layout + pickle.BINBYTES8 + struct.pack("<Q", math.prod(shape) * dtype.itemsize)


def _dump_items(items: Iterable[Any], closing: bytes, file: BinaryIO) -> None:
    """Write items between MARK and the opcode that collects them."""
    file.write(pickle.MARK)
    for item in items:
        _dump(item, file)
    file.write(closing)


def _dump(value: Any, file: BinaryIO) -> None:
    """Write the opcodes of any value. An iterator becomes a list."""
    if isinstance(value, np.ndarray):
        value = LazyArray.of(value) if value.ndim else value[()]
    if isinstance(value, LazyArray) and value.numeric:
        value = StreamedArray((len(value), *value.shape), value.dtype, value.blocks())
    if isinstance(value, _AS_IN_PYTHON):
        file.write(_opcodes(value.item()))
    elif isinstance(value, np.generic):
        arguments = _dtype(value.dtype) + _opcodes(value.tobytes()) + pickle.TUPLE2
        file.write(_global("numpy.core.multiarray", "scalar") + arguments + pickle.REDUCE)
    elif isinstance(value, StreamedArray):
        file.write(_array_prefix(value.shape, value.dtype))
        for block in value.blocks:
            file.write(as_bytes(block))
        file.write(pickle.TUPLE + pickle.BUILD)
    elif isinstance(value, LazyArray):
        _dump(list(value.read()), file)
    elif isinstance(value, ForeignObject):
        file.write(_global(*value.stands_for) + pickle.EMPTY_TUPLE + pickle.NEWOBJ)
        _dump(vars(value), file)
        file.write(pickle.BUILD)
    elif isinstance(value, dict):
        _dump_items(itertools.chain.from_iterable(value.items()), pickle.DICT, file)
    elif isinstance(value, list | tuple | Iterator):
        _dump_items(value, pickle.TUPLE if isinstance(value, tuple) else pickle.LIST, file)
    else:
        file.write(_opcodes(value))
