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

from envwrap.data.formats.shared.unpickling import Instance
from envwrap.data.lazy_arrays import LazyArray, as_bytes

_AS_IN_PYTHON = (np.bool_, np.int64, np.float64, np.str_)


class Folded(NamedTuple):
    """An array whose leading axes are `rows` laid end to end."""

    rows: LazyArray
    leading: tuple[int, ...]


def write_pickle(path: Path, value: Any) -> None:
    """`pickle` cannot name a class that is not installed, stream an array, or write for NumPy 1."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(pickle.PROTO + b"\4")
        _dump(value, file)
        file.write(pickle.STOP)


def _plain(value: Any) -> bytes:
    return pickle.dumps(value, 3)[2:-1]


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


@functools.cache
def _dtype(dtype: np.dtype[Any]) -> bytes:
    arguments, state = dtype.__reduce__()[1], dtype.__reduce__()[2]
    return _global("numpy", "dtype") + _plain(arguments) + pickle.REDUCE + _plain(state) + pickle.BUILD


@functools.lru_cache
def _array_parts(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """What precedes an array's bytes, as NumPy 1 writes it."""
    blank = _global("numpy.core.multiarray", "_reconstruct") + _global("numpy", "ndarray")
    blank += _plain((0,)) + _plain(b"b") + pickle.TUPLE3 + pickle.REDUCE
    layout = pickle.MARK + _plain(1) + _plain(shape) + _dtype(dtype) + pickle.NEWFALSE
    return blank + layout + pickle.BINBYTES8 + struct.pack("<Q", math.prod(shape) * dtype.itemsize)


def _dump_items(items: Iterable[Any], closing: bytes, file: BinaryIO) -> None:
    file.write(pickle.MARK)
    for item in items:
        _dump(item, file)
    file.write(closing)


def _dump(value: Any, file: BinaryIO) -> None:
    if isinstance(value, np.ndarray):
        value = LazyArray.of(value) if value.ndim else value[()]
    if isinstance(value, LazyArray) and value.numeric:
        value = Folded(value, (len(value),))
    if isinstance(value, _AS_IN_PYTHON):
        file.write(_plain(value.item()))
    elif isinstance(value, np.generic):
        file.write(_global("numpy.core.multiarray", "scalar") + _dtype(value.dtype) + _plain(value.tobytes()))
        file.write(pickle.TUPLE2 + pickle.REDUCE)
    elif isinstance(value, Folded):
        file.write(_array_parts((*value.leading, *value.rows.shape), value.rows.dtype))
        for block in value.rows.blocks():
            file.write(as_bytes(block))
        file.write(pickle.TUPLE + pickle.BUILD)
    elif isinstance(value, LazyArray):
        _dump(list(value.read()), file)
    elif isinstance(value, Instance):
        file.write(_global(*value.stands_for) + pickle.EMPTY_TUPLE + pickle.NEWOBJ)
        _dump(vars(value), file)
        file.write(pickle.BUILD)
    elif isinstance(value, dict):
        _dump_items(itertools.chain.from_iterable(value.items()), pickle.DICT, file)
    elif isinstance(value, list | tuple | Iterator):
        _dump_items(value, pickle.TUPLE if isinstance(value, tuple) else pickle.LIST, file)
    else:
        file.write(_plain(value))
