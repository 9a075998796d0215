"""Arrays, bytes and random generators as the plain values that a recording can store."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def pack_bytes(content: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(isal_zlib.compress(content, 1), np.uint8)


def unpack_bytes(packed: NDArray[np.uint8]) -> bytes:
    return isal_zlib.decompress(packed.tobytes())


def pack_array(array: NDArray[Any]) -> list[Any]:
    """Return an array's type, shape, order and compressed bytes."""
    order: Any = "F" if np.isfortran(array) else "C"
    return [array.dtype.str, array.shape, order, pack_bytes(array.tobytes(order))]


def unpack_array(dtype: str, shape: tuple[int, ...], order: Any, packed: NDArray[np.uint8]) -> NDArray[Any]:
    return np.frombuffer(unpack_bytes(packed), dtype).reshape(shape, order=order).copy(order)


def place_in(base: NDArray[Any], view: NDArray[Any]) -> list[Any]:
    """Return the arguments with which `view_of` makes this view of an array again."""
    return [view.ctypes.data - base.ctypes.data, view.shape, view.strides]


def view_of(base: NDArray[Any], offset: int, shape: Any, strides: Any) -> NDArray[Any]:
    """Return a view of a part of an array. NumPy checks that it stays inside."""
    return np.ndarray(shape, base.dtype, base.ravel("K"), offset, strides)


def pack_fields(fields: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """Return many arrays as one block of compressed bytes, with their names and their sizes in bytes."""
    return {
        "names": " ".join(fields),
        "sizes": np.array([array.nbytes for array in fields.values()], np.uint32),
        "bytes": pack_bytes(b"".join(array.tobytes() for array in fields.values())),
    }


def unpack_fields(packed: Mapping[str, Any], like: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return the arrays from `pack_fields` that are also in `like`, which gives their types and shapes.

    Another version of MuJoCo may have other names. Raise ValueError if an array has another size.
    """
    content = np.frombuffer(unpack_bytes(packed["bytes"]), np.uint8)
    blocks = np.split(content, np.cumsum(packed["sizes"], dtype=int)[:-1])
    arrays = {}
    for name, block in zip(packed["names"].split(), blocks, strict=True):
        if name in like:
            if block.nbytes != like[name].nbytes:
                raise ValueError(f"The snapshot is of another MuJoCo model: its {name} has another size.")
            arrays[name] = block.view(like[name].dtype).reshape(like[name].shape)
    return arrays


def read_random(generator: Any) -> list[Any]:
    """Return the class's name and the state of one of NumPy's or Python's random generators."""
    if isinstance(generator, random.Random):
        return ["Random", generator.getstate()]
    if isinstance(generator, np.random.RandomState):
        return ["RandomState", generator.get_state(legacy=False)]
    return ["Generator", generator.bit_generator.state]


def write_random(generator: Any, kind: str, state: Any) -> Any:
    """Set a generator from what `read_random` returned, and return it. If it does not fit, make a new one."""
    fits = type(generator).__name__ == kind
    if kind == "Random":
        generator = generator if fits else random.Random()
        generator.setstate(state)
        return generator
    if not fits or read_random(generator)[1]["bit_generator"] != state["bit_generator"]:
        bits = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[state["bit_generator"]](0)
        generator = np.random.Generator(bits) if kind == "Generator" else np.random.RandomState(bits)
    if kind == "Generator":
        generator.bit_generator.state = state
    else:
        generator.set_state(state)
    return generator
