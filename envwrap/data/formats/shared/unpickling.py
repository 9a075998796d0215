"""Reading pickles without running their code or trusting their sizes.

All use of pickle's private API is in this module.
"""

import collections
import io
import math
import pickle
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from envwrap.data.errors import check_shape, error_context
from envwrap.data.lazy_arrays import object_array
from envwrap.data.raw import RawArray

_LARGE = 1 << 20  # bytes; `pickle` writes anything this long outside its frames
_CONTAINERS = (dict, list, tuple, set, frozenset)
_MOST_KEY_PARTS = 100
_VALUES_ALWAYS_ALLOWED = 10_000_000  # or one for each byte of the file


class ForeignObject:
    """Stands in for an object of the class `stands_for` (module and name). Only its attributes matter."""

    stands_for = ("", "")

    def __init__(self, attributes: Mapping[str, Any] | None = None) -> None:
        vars(self).update(attributes or {})


class _Dtype:
    """Stands in for a pickled dtype, whose sizes and flags NumPy would trust."""

    def __init__(self, code: str, *_: Any) -> None:
        self.real = np.dtype(code)
        if self.real.kind not in "biufcSUO":
            raise ValueError(f"it holds an array of type {code!r}, which envwrap does not unpickle.")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _PendingArray:
    """Stands in for an array whose values are still to come."""

    built: Any = None

    def __init__(self, *_: Any) -> None: ...


class _Memo(dict[int, Any]):
    """The values that a pickle refers back to. An array is noted here before it is built."""

    def __getitem__(self, index: int) -> Any:
        value = super().__getitem__(index)
        return value.built if isinstance(value, _PendingArray) and value.built is not None else value


class _BytesOnDisk(NamedTuple):
    """Stands in for a long byte string that was left in the file."""

    path: Path
    offset: int
    size: int


def _array(data: Any, dtype: _Dtype, shape: tuple[int, ...], order: str, axes: Any = None) -> Any:
    """Build an array from its pickled parts, checking its size. Bytes on disk give a `RawArray`."""
    check_shape("an array", shape)
    size = data.size if isinstance(data, _BytesOnDisk) else len(data)
    if size != math.prod(shape) * (1 if dtype.real.hasobject else dtype.real.itemsize):
        raise ValueError(f"an array claims shape {shape}, which its {size:,} bytes do not fill.")
    if dtype.real.hasobject and isinstance(data, list):
        return object_array(data).reshape(shape)
    if not isinstance(data, _BytesOnDisk):
        values = np.frombuffer(data, dtype.real)
    elif order == "C":
        return RawArray(data.path, data.offset, shape, dtype.real)
    else:
        values = np.fromfile(data.path, dtype.real, math.prod(shape), offset=data.offset)
    if order == "F":
        return values.reshape(shape[::-1]).T
    return values.reshape(shape) if axes is None else values.reshape(shape).transpose(axes)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.real)[0] if data else dtype.real.type()


def _check_keys(keys: Iterable[Any]) -> None:
    """Refuse a key that is a large tuple. Python would hash a deep one until it crashes, or for ever."""
    for key in keys:
        parts = [key]
        for part in parts:
            parts += part[: _MOST_KEY_PARTS + 1] if isinstance(part, tuple) else ()
            if len(parts) > _MOST_KEY_PARTS:
                raise ValueError(f"it holds a key of over {_MOST_KEY_PARTS} parts.")


def _ordered_dict(pairs: Iterable[Any] = ()) -> dict[Any, Any]:
    _check_keys(key for key, _ in pairs)
    return collections.OrderedDict(pairs)


def _with_checked_keys(opcode: bytes, keys: slice) -> dict[int, Callable[[Any], None]]:
    """Return the handler of an opcode that hashes these places of the stack."""

    def load(unpickler: Any) -> None:
        _check_keys(unpickler.stack[keys])
        pickle._Unpickler.dispatch[opcode[0]](unpickler)

    return {opcode[0]: load}


_ALLOWED = {
    ("numpy", "ndarray"): _PendingArray,
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): _PendingArray,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _array,
    ("collections", "OrderedDict"): _ordered_dict,
    # Protocol 2 has no bytes of its own.
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
    ("__builtin__", "bytes"): lambda: b"",
}


class _BoundedFile(io.BufferedReader):
    """A file that refuses a large read beyond its end, before any memory is taken for it."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self.path, self._size = path, path.stat().st_size

    def require(self, size: int) -> None:
        if size > self._size - self.tell():
            raise EOFError(f"it claims {size:,} more bytes, and has {self._size - self.tell():,}")

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _LARGE:
            self.require(size)
        return super().read(size)


class _SafeUnpickler(pickle._Unpickler):
    """Unpickles only plain values, arrays and the given classes.

    It extends the unpickler that is written in Python, since the one in C cannot leave an array on disk.
    """

    def __init__(self, file: _BoundedFile, classes: tuple[type[ForeignObject], ...], lazy: bool) -> None:
        super().__init__(file)
        self._file, self._lazy, self.memo = file, lazy, _Memo()
        self._allowed: dict[Any, Any] = _ALLOWED | {kind.stands_for: kind for kind in classes}

    def find_class(self, module: str, name: str) -> Any:
        """Return the stand-in for an allowed class or function. Raise ValueError for any other."""
        found = self._allowed.get((module.replace("numpy._core.", "numpy.core."), name))
        if found is None:
            raise ValueError(f"it holds {module}.{name}, which envwrap does not unpickle.")
        return found

    def _load_bytes(self: Any, width: int) -> None:
        """Handle a byte string whose length takes `width` bytes. A long one may stay on disk."""
        if not hasattr(getattr(self, "_unframer", None), "current_frame"):
            raise ImportError("This Python's pickle lacks _unframer.current_frame, which envwrap reads with.")
        size, frame = int.from_bytes(self.read(width), "little"), self._unframer.current_frame
        if size < _LARGE or not self._lazy or (frame and frame.tell() < len(frame.getbuffer())):
            self.append(self.read(size))
            return
        self._file.require(size)
        self.append(_BytesOnDisk(self._file.path, self._file.tell(), size))
        self._file.seek(size, io.SEEK_CUR)

    def _load_build(self: Any) -> None:
        """Handle BUILD: complete an array, or set the attributes of an allowed class."""
        target = self.stack[-2]
        if isinstance(target, _PendingArray):
            shape, dtype, fortran, data = self.stack.pop()[-4:]
            self.stack[-1] = target.built = _array(data, dtype, shape, "F" if fortran else "C")
        elif isinstance(target, ForeignObject | _Dtype | collections.OrderedDict):
            self.load_build()
        else:
            raise ValueError(f"it sets attributes of a {type(target).__name__}, which is not allowed.")

    dispatch: ClassVar[dict[int, Any]] = pickle._Unpickler.dispatch | {
        pickle.BUILD[0]: _load_build,
        pickle.BINBYTES[0]: lambda self: self._load_bytes(4),
        pickle.BINBYTES8[0]: lambda self: self._load_bytes(8),
        pickle.BYTEARRAY8[0]: lambda self: self._load_bytes(8),
        pickle.READONLY_BUFFER[0]: lambda self: None,
        **_with_checked_keys(pickle.SETITEM, slice(-2, -1)),
        **_with_checked_keys(pickle.SETITEMS, slice(0, None, 2)),
        **_with_checked_keys(pickle.DICT, slice(0, None, 2)),
        **_with_checked_keys(pickle.ADDITEMS, slice(None)),
        **_with_checked_keys(pickle.FROZENSET, slice(None)),
    }


class _Survey:
    """Goes once through all that a pickle gave."""

    def __init__(self) -> None:
        self.has_bytes_on_disk = False
        self._counts: dict[int, int] = {}

    def count(self, value: Any) -> int:
        """Return the number of values within one. What the pickle shares counts each time that it is used."""
        if isinstance(value, _PendingArray):
            raise ValueError("it holds an array that has no values.")
        self.has_bytes_on_disk |= isinstance(value, _BytesOnDisk)
        if isinstance(value, ForeignObject):
            value = vars(value)
        is_object_array = isinstance(value, np.ndarray) and value.dtype.hasobject
        if not is_object_array and not isinstance(value, _CONTAINERS):
            return 1
        if id(value) not in self._counts:
            self._counts[id(value)] = 1  # it may hold itself
            parts = value.flat if is_object_array else value.values() if isinstance(value, dict) else value
            self._counts[id(value)] += sum(map(self.count, parts))
        return self._counts[id(value)]


def read_pickle(path: Path, *classes: type[ForeignObject], lazy: bool = False) -> Any:
    """Read a pickle that may hold objects of `classes`. If `lazy`, a large array comes as a `RawArray`."""
    with error_context(path), _BoundedFile(path) as file:
        value, survey = _SafeUnpickler(file, classes, lazy).load(), _Survey()
        if (count := survey.count(value)) > max(_VALUES_ALWAYS_ALLOWED, path.stat().st_size):
            raise ValueError(f"it claims {count:,} values, by repeating a few.")
    # Only an array's bytes can stay on disk, and these turned out to be a value of their own.
    return read_pickle(path, *classes) if survey.has_bytes_on_disk else value
