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
from envwrap.render.simd_types import FLOATS, INTS, LANES, MASK, Floats, Ints, Mask, Simd, SimdType, Vectors
from envwrap.render.vectors import vector

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _lanes_of(pointer: types.CPointer) -> SimdType:
    """Return the type of 16 values from a pointer."""
    return FLOATS if pointer.dtype == types.float32 else INTS


@primitive(lambda given: _lanes_of(given[0]))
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
def store_three(pointer: Ptr, first: Vectors, second: Vectors, third: Vectors) -> None:
    """Write the first three entries of an array of stored `Vectors`."""
    store_vectors(pointer, 0, first)
    store_vectors(pointer, 1, second)
    store_vectors(pointer, 2, third)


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


@primitive(types.void)
def store_tile_triples(e: Emitter, pointer: Ptr, index: int, row_stride: int, value: Ints) -> None:
    """Write each lane's three low bytes, as four rows of four lanes."""
    every_byte = e.builder.bitcast(value, ir.VectorType(ir.IntType(8), 4 * LANES))
    address = e.address(pointer, index)
    for row in range(4):
        kept = [16 * row + k for k in range(16) if k % 4 < 3]
        e.store(address, e.shuffle(every_byte, kept[:8]))
        e.store(e.builder.gep(address, [_I64(8)]), e.shuffle(every_byte, kept[8:]))
        address = e.address(address, row_stride)


def _load_runs(e: Emitter, pointer: ir.Value, indices: ir.Value, run: ir.Type) -> list[ir.Value]:
    """Emit a load of the type `run` at each of 16 indices. That beats the hardware's gathers."""
    builder = e.builder
    # The indices go through memory: extracting each from the register is slower. An empty piece of
    # assembly hides from LLVM what that memory holds.
    memory = cgutils.alloca_once(builder, INTS.llvm)
    each_index = builder.bitcast(memory, _I32.as_pointer())
    for first in (0, 8):  # in halves, since a processor is slow to read back the end of a store of 64 bytes
        e.store(builder.gep(each_index, [_I32(first)]), e.shuffle(indices, range(first, first + 8)))
    builder.asm(ir.FunctionType(ir.VoidType(), [each_index.type]), "", "r", [each_index], side_effect=True)
    places = (builder.load(builder.gep(each_index, [_I32(k)])) for k in range(LANES))
    return [e.load(builder.gep(pointer, [builder.zext(place, _I64)]), run) for place in places]


@primitive(lambda given: types.UniTuple(_lanes_of(given[0]), 2))
def gather_pairs(e: Emitter, pointer: Ptr, indices: Ints) -> ir.Value:
    """Return `pointer[indices]` and `pointer[indices + 1]`."""
    pairs = ir.VectorType(_I64, LANES)(ir.Undefined)
    for lane, pair in enumerate(_load_runs(e, pointer, indices, _I64)):
        pairs = e.builder.insert_element(pairs, pair, _I32(lane))
    words = e.builder.bitcast(pairs, ir.VectorType(pointer.type.pointee, 2 * LANES))
    return e.pack([e.shuffle(words, range(first, 2 * LANES, 2)) for first in (0, 1)])


@primitive(lambda given: types.UniTuple(_lanes_of(given[0]), 3))
def gather_triples(e: Emitter, pointer: Ptr, indices: Ints) -> ir.Value:
    """Return `pointer[indices + k]` for k = 0, 1 and 2. It also reads `pointer[indices + 3]`."""
    runs = _load_runs(e, pointer, indices, ir.VectorType(pointer.type.pointee, 4))

    def join(*parts: ir.Value) -> ir.Value:
        halves = e.shuffle(parts[0], range(8), parts[1]), e.shuffle(parts[2], range(8), parts[3])
        return e.shuffle(halves[0], range(LANES), halves[1])

    def mix(first: ir.Value, second: ir.Value, *order: int) -> ir.Value:
        """Emit the same shuffle within each four lanes. In `order`, 4 to 7 are the second's."""
        picks = [group + k % 4 + k // 4 * LANES for group in range(0, LANES, 4) for k in order]
        return e.shuffle(first, picks, second)

    a, b, c, d = (
        join(*runs[first::4]) for first in range(4)
    )  # each four lanes hold a 4x4 matrix to transpose
    low, high = (mix(a, b, 0, 4, 1, 5), mix(c, d, 0, 4, 1, 5)), (mix(a, b, 2, 6, 3, 7), mix(c, d, 2, 6, 3, 7))
    return e.pack([mix(*low, 0, 1, 4, 5), mix(*low, 2, 3, 6, 7), mix(*high, 0, 1, 4, 5)])


@primitive(types.void)
def prefetch(e: Emitter, pointer: Ptr, index: int) -> None:
    """Ask the processor to bring `pointer[index]` into its cache."""
    address = e.builder.bitcast(e.address(pointer, index), ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0")
    e.builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # data, for reading, into every level


@primitive(INTS)
def lane_indices(e: Emitter) -> Ints:
    """Return 0 to 15."""
    return INTS.llvm(list(range(LANES)))


@primitive(MASK)
def mask_of(e: Emitter, word: int) -> Mask:
    """Return the mask that is true in lane i if an integer has bit i."""
    return e.builder.bitcast(e.builder.trunc(word, ir.IntType(LANES)), MASK.llvm)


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


@primitive(types.int64)
def highest_bit(e: Emitter, word: int) -> ir.Value:
    """Return the index of a 64-bit integer's highest set bit."""
    return e.builder.sub(_I64(63), e.builder.ctlz(word, ir.IntType(1)(0)))


@primitive(types.int64)
def bit_count(e: Emitter, word: int) -> ir.Value:
    """Return the number of a 64-bit integer's set bits."""
    return e.builder.ctpop(word)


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
