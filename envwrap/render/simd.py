"""Moving SIMD values to and from memory, and between their lanes. For compiled code only.

Stored `Vectors` take 48 floats: all 16 x, then all y, then all z.
"""

from llvmlite import ir
from numba import types

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.jit.numba_internals import cgutils
from envwrap.render.simd_emitter import Emitter, primitive
from envwrap.render.simd_math import where
from envwrap.render.simd_types import FLOATS, INTS, LANES, MASK, Floats, Ints, Mask, Simd, Vectors
from envwrap.render.vectors import vector

_I32, _I64 = ir.IntType(32), ir.IntType(64)


@primitive(lambda given: FLOATS if given[0].dtype == types.float32 else INTS)
def load(e: Emitter, pointer: Ptr, index: int) -> Simd:
    """Return `pointer[index : index + 16]`."""
    address = e.address(pointer, index)
    return e.load(address, ir.VectorType(address.type.pointee, LANES))


@primitive(types.void)
def store(e: Emitter, pointer: Ptr, index: int, value: Simd) -> None:
    """Write `pointer[index : index + 16]`."""
    e.store(e.address(pointer, index), value)


@inline
def store_where(mask: Mask, pointer: Ptr, index: int, value: Simd) -> None:
    """Write the lanes that `mask` selects, and leave the others as they are."""
    store(pointer, index, where(mask, value, load(pointer, index)))


@inline
def load_vectors(pointer: Ptr, index: int) -> Vectors:
    """Return one entry of an array of stored `Vectors`."""
    at = 3 * LANES * index
    return vector(load(pointer, at), load(pointer, at + LANES), load(pointer, at + 2 * LANES))


@inline
def store_vectors(pointer: Ptr, index: int, value: Vectors) -> None:
    """Write one entry of an array of stored `Vectors`."""
    at = 3 * LANES * index
    store(pointer, at, value.x)
    store(pointer, at + LANES, value.y)
    store(pointer, at + 2 * LANES, value.z)


@inline
def load_lane(pointer: Ptr, lane: int) -> Vectors:
    """Return one lane of stored `Vectors`, repeated in every lane."""
    return vector(pointer[lane], pointer[lane + LANES], pointer[lane + 2 * LANES])


@inline
def store_first_lane(pointer: Ptr, value: Vectors, start: int, step: int) -> None:
    """Write the first lane's x, y and z, from `pointer[start]` on and `step` floats apart."""
    pointer[start], pointer[start + step] = first_lane(value.x), first_lane(value.y)
    pointer[start + 2 * step] = first_lane(value.z)


@primitive(types.void)
def store_tile_bytes(e: Emitter, pointer: Ptr, index: int, row_stride: int, value: Ints) -> None:
    """Write each lane's low byte, as four rows of four."""
    narrow = e.builder.trunc(value, ir.VectorType(ir.IntType(8), LANES))
    address = e.address(pointer, index)
    for row in range(4):
        e.store(address, e.shuffle(narrow, range(4 * row, 4 * row + 4)))
        address = e.address(address, row_stride)


@primitive(types.UniTuple(INTS, 2))
def gather_pairs(e: Emitter, pointer: Ptr, indices: Ints) -> ir.Value:
    """Return `pointer[indices]` and `pointer[indices + 1]`, by 64-bit loads, which beat hardware gathers."""
    builder = e.builder
    each_index = builder.bitcast(cgutils.alloca_once_value(builder, indices), _I32.as_pointer())
    pairs = ir.VectorType(_I64, LANES)(ir.Undefined)
    for lane in range(LANES):
        # An atomic load stays a load: otherwise LLVM extracts each index from the register, which is slower.
        index = builder.load_atomic(builder.gep(each_index, [_I32(lane)]), "monotonic", 4)
        pair = e.load(builder.gep(pointer, [builder.zext(index, _I64)]), _I64)
        pairs = builder.insert_element(pairs, pair, _I32(lane))
    words = builder.bitcast(pairs, ir.VectorType(_I32, 2 * LANES))
    return e.pack([e.shuffle(words, range(first, 2 * LANES, 2)) for first in (0, 1)])


@primitive(INTS)
def lane_indices(e: Emitter) -> Ints:
    """Return 0 to 15."""
    return INTS.llvm(list(range(LANES)))


@primitive(MASK)
def no_lanes(e: Emitter) -> Mask:
    """Return a mask that is false in every lane."""
    return MASK.llvm([0] * LANES)


@primitive(types.int64)
def bits(e: Emitter, mask: Mask) -> ir.Value:
    """Return a mask as an integer, with bit i for lane i."""
    return e.builder.zext(e.builder.bitcast(mask, ir.IntType(LANES)), _I64)


any_lane = bits
"""The name for `bits` in a condition. A wrapping function makes LLVM compile the shading loop worse."""


@primitive(types.int64)
def lowest_bit(e: Emitter, word: int) -> ir.Value:
    """Return the index of an integer's lowest set bit. Loops then clear it with `word &= word - 1`."""
    return e.builder.cttz(word, ir.IntType(1)(0))


@primitive(lambda given: given[0].scalar)
def first_lane(e: Emitter, value: Simd) -> ir.Value:
    """Return lane 0 as a plain number."""
    return e.builder.extract_element(value, _I32(0))


@primitive(lambda given: given[0])
def min_of_lanes(e: Emitter, value: Simd) -> Simd:
    """Return the least of all lanes, in every lane. For vectors, each component has its own."""

    def least(part: ir.Value) -> ir.Value:
        """Emit the minimum across the lanes, by comparing lanes 8, 4, 2 and 1 apart."""
        for distance in (8, 4, 2, 1):
            other = e.shuffle(part, [lane ^ distance for lane in range(LANES)])
            part = e.builder.select(e.compare("<", part, other), part, other)
        return part

    return e.componentwise(least, value)


@primitive(types.UniTuple(FLOATS, 2))
def quad_derivatives(e: Emitter, value: Floats) -> ir.Value:
    """Return the change to the next column and to the next row, once for each 2x2 pixels as in OpenGL."""
    lower_left = [(lane & 0b1010) | 0b0100 for lane in range(LANES)]
    origin, beside, above = (e.shuffle(value, [at ^ step for at in lower_left]) for step in (0, 1, 4))
    return e.pack([e.builder.fsub(beside, origin), e.builder.fsub(above, origin)])
