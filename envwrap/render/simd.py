"""Functions on the SIMD types of `lane_types.py`, for compiled code only.

The 16 lanes are usually the pixels of a 4x4 tile, row by row.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from envwrap.jit.functions import declare_callable, inline
from envwrap.render.simd_types import (
    FLOATS,
    FUSE,
    INTS,
    MASK,
    VECTORS,
    WIDTH,
    call_llvm,
    common_type,
    componentwise,
    shuffle,
    widen,
)

Floats: TypeAlias = Any
Ints: TypeAlias = Any
Mask: TypeAlias = Any
Vectors: TypeAlias = Any

_TINY = 1e-5  # keeps products clear of denormal numbers, which are slow
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _PlainStore(ir.StoreInstr):
    """Volatile, or LLVM makes masked stores of blends, which are very slow on AMD's AVX2 cores."""

    def descr(self, parts: list[str]) -> None:
        super().descr(parts)
        parts[-1] = parts[-1].replace("store", "store volatile", 1)


class _Emitter:
    """What a primitive needs to write its instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.builder = builder
        self._context = context
        self._given = {id(value): given for value, given in zip(args, signature.args, strict=True)}

    def widen(self, value: Any, wanted: Any) -> Any:
        return widen(self._context, self.builder, value, self._given[id(value)], wanted)

    def each(self, apply: Callable[..., Any], *values: Any) -> Any:
        given = [self._given[id(value)] for value in values]
        return componentwise(self._context, self.builder, given, values, apply)

    def item(self, pointer: Any, index: Any, offset: int = 0) -> Any:
        wide = self._context.cast(self.builder, index, self._given[id(index)], types.int64)
        return self.builder.gep(pointer, [self.builder.add(wide, _I64(offset))])

    def load(self, pointer: Any, value_type: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, value_type.as_pointer()), align=4)

    def store(self, pointer: Any, value: Any) -> None:
        store = self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)
        store.__class__ = _PlainStore

    def repeat(self, scalar: Any) -> Any:
        return widen(self._context, self.builder, scalar, types.float32, FLOATS)

    def less(self, a: Any, b: Any) -> Any:
        compare = self.builder.fcmp_ordered if a.type == FLOATS.llvm else self.builder.icmp_signed
        return compare("<", a, b)


def _primitive(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM callable from compiled code, without its first argument.

    `result` is its type, or a function from the list of argument types to that.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = emit(_Emitter(context, builder, signature, args), *args)
            return context.get_dummy_value() if value is None else value

        names = list(inspect.signature(emit).parameters)[1:]
        declare_callable(
            emit, names, (lambda given: result) if isinstance(result, types.Type) else result, lower
        )
        return emit

    return define


@_primitive(INTS)
def lane_numbers(e: _Emitter) -> Ints:
    return INTS.llvm(list(range(WIDTH)))


@_primitive(FLOATS)
def floats(e: _Emitter, value: Any) -> Floats:
    return e.widen(value, FLOATS)


@_primitive(INTS)
def ints(e: _Emitter, value: Any) -> Ints:
    """A number in every lane, or floats rounded towards zero."""
    if value.type == FLOATS.llvm:
        return e.builder.fptosi(value, INTS.llvm)
    return e.widen(value, INTS)


@_primitive(VECTORS)
def vector(e: _Emitter, x: Any, y: Any, z: Any) -> Vectors:
    return cgutils.pack_array(e.builder, [e.widen(part, FLOATS) for part in (x, y, z)])


@_primitive(VECTORS)
def vector_at(e: _Emitter, pointer: Any, index: Any) -> Vectors:
    """Three floats from memory, the same in every lane."""
    parts = [e.repeat(e.builder.load(e.item(pointer, index, axis))) for axis in range(3)]
    return cgutils.pack_array(e.builder, parts)


@_primitive(lambda given: FLOATS if given[0].dtype == types.float32 else INTS)
def load(e: _Emitter, pointer: Any, index: Any) -> Any:
    address = e.item(pointer, index)
    return e.load(address, ir.VectorType(address.type.pointee, WIDTH))


@_primitive(types.void)
def store(e: _Emitter, pointer: Any, index: Any, value: Any) -> None:
    e.store(e.item(pointer, index), value)


@_primitive(types.void)
def store_tile_bytes(e: _Emitter, pointer: Any, index: Any, row_stride: Any, value: Ints) -> None:
    """Write each lane's low byte, as four rows of four."""
    narrow = e.builder.trunc(value, ir.VectorType(ir.IntType(8), WIDTH))
    address = e.item(pointer, index)
    for row in range(4):
        e.store(address, shuffle(e.builder, narrow, range(4 * row, 4 * row + 4)))
        address = e.item(address, row_stride)


@_primitive(types.UniTuple(INTS, 2))
def gather_pairs(e: _Emitter, pointer: Any, indices: Ints) -> tuple[Ints, Ints]:
    """`pointer[indices]` and `pointer[indices + 1]`, by 64-bit loads, which beat hardware gathers."""
    builder = e.builder
    spilled = cgutils.alloca_once_value(builder, indices)
    each_index = builder.bitcast(spilled, _I32.as_pointer())
    pairs = ir.VectorType(_I64, WIDTH)(ir.Undefined)
    for lane in range(WIDTH):
        # An atomic load stays a load: otherwise LLVM extracts each index from the register, which is slower.
        index = builder.load_atomic(builder.gep(each_index, [_I32(lane)]), "monotonic", 4)
        pair = e.load(builder.gep(pointer, [builder.zext(index, _I64)]), _I64)
        pairs = builder.insert_element(pairs, pair, _I32(lane))
    words = builder.bitcast(pairs, ir.VectorType(_I32, 2 * WIDTH))
    halves = [shuffle(builder, words, range(first, 2 * WIDTH, 2)) for first in (0, 1)]
    return cgutils.pack_array(builder, halves)  # type: ignore[no-any-return]


@_primitive(lambda given: common_type(given[1:]))
def where(e: _Emitter, mask: Mask, chosen: Any, otherwise: Any) -> Any:
    return e.each(lambda a, b: e.builder.select(mask, a, b), chosen, otherwise)


@_primitive(common_type)
def minimum(e: _Emitter, value: Any, limit: Any) -> Any:
    """The lesser; `limit` where `value` is NaN."""
    return e.each(lambda a, b: e.builder.select(e.less(a, b), a, b), value, limit)


@_primitive(common_type)
def maximum(e: _Emitter, value: Any, limit: Any) -> Any:
    """The greater; `limit` where `value` is NaN."""
    return e.each(lambda a, b: e.builder.select(e.less(b, a), a, b), value, limit)


@_primitive(FLOATS)
def sqrt(e: _Emitter, value: Floats) -> Floats:
    return call_llvm(e.builder, "llvm.sqrt.v16f32", FLOATS.llvm, value)


@_primitive(FLOATS)
def floor(e: _Emitter, value: Floats) -> Floats:
    return call_llvm(e.builder, "llvm.floor.v16f32", FLOATS.llvm, value)


@_primitive(FLOATS)
def dot(e: _Emitter, a: Vectors, b: Vectors) -> Floats:
    builder = e.builder
    x, y, z = (builder.fmul(*(builder.extract_value(v, i) for v in (a, b)), flags=FUSE) for i in range(3))
    return builder.fadd(builder.fadd(x, y, flags=FUSE), z, flags=FUSE)


@_primitive(lambda given: INTS if given[0] == FLOATS else FLOATS)
def reinterpret(e: _Emitter, value: Any) -> Any:
    """The bits of floats as integers, or the reverse."""
    return e.builder.bitcast(value, INTS.llvm if value.type == FLOATS.llvm else FLOATS.llvm)


@_primitive(types.int64)
def bits(e: _Emitter, mask: Mask) -> int:
    """One bit a lane: nonzero if any lane is set."""
    return e.builder.zext(e.builder.bitcast(mask, ir.IntType(WIDTH)), _I64)  # type: ignore[no-any-return]


@_primitive(types.int64)
def first_bit(e: _Emitter, word: Any) -> int:
    return e.builder.cttz(word, ir.IntType(1)(0))  # type: ignore[no-any-return]


@_primitive(lambda given: given[0].scalar)
def first_lane(e: _Emitter, value: Any) -> Any:
    return e.builder.extract_element(value, _I32(0))


@_primitive(lambda given: given[0])
def least(e: _Emitter, value: Any) -> Any:
    """The least of all lanes, in every lane."""
    for distance in (8, 4, 2, 1):
        other = shuffle(e.builder, value, [lane ^ distance for lane in range(WIDTH)])
        value = e.builder.select(e.less(value, other), value, other)
    return value


@_primitive(types.UniTuple(FLOATS, 2))
def quad_steps(e: _Emitter, value: Floats) -> tuple[Floats, Floats]:
    """The change to the next column and to the next row, taken once for each 2x2 pixels as OpenGL does."""
    corner = [(lane & 0b1010) | 0b0100 for lane in range(WIDTH)]
    origin, beside, above = (shuffle(e.builder, value, [at ^ step for at in corner]) for step in (0, 1, 4))
    steps = [e.builder.fsub(beside, origin), e.builder.fsub(above, origin)]
    return cgutils.pack_array(e.builder, steps)  # type: ignore[no-any-return]


@_primitive(MASK)
def no_lanes(e: _Emitter) -> Mask:
    return MASK.llvm([0] * WIDTH)


@inline
def load_vectors(pointer: Any, index: int) -> Vectors:
    at = 3 * WIDTH * index
    return vector(load(pointer, at), load(pointer, at + WIDTH), load(pointer, at + 2 * WIDTH))


@inline
def store_vectors(pointer: Any, index: int, value: Vectors) -> None:
    at = 3 * WIDTH * index
    store(pointer, at, value.x)
    store(pointer, at + WIDTH, value.y)
    store(pointer, at + 2 * WIDTH, value.z)


@inline
def lane_of(pointer: Any, lane: int) -> Vectors:
    """One lane of stored vectors, in every lane."""
    return vector(pointer[lane], pointer[lane + WIDTH], pointer[lane + 2 * WIDTH])


@inline
def keep(pointer: Any, start: int, step: int, value: Vectors) -> None:
    """Write the first lane's three components."""
    pointer[start], pointer[start + step] = first_lane(value.x), first_lane(value.y)
    pointer[start + 2 * step] = first_lane(value.z)


@inline
def cross(a: Vectors, b: Vectors) -> Vectors:
    return vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@inline
def unit(direction: Vectors) -> Vectors:
    return direction * (1.0 / sqrt(dot(direction, direction) + 1e-30))


@inline
def log2(value: Floats) -> Floats:
    """To about 1e-5, for positive values."""
    exponent = (reinterpret(value) - 0x3F3504F3) >> 23  # leaves a mantissa within a factor sqrt(2) of 1
    mantissa = reinterpret(reinterpret(value) - (exponent << 23))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return ratio * (2.8853901 + square * (0.9617967 + square * 0.5770780)) + exponent


@inline
def power(base: Floats, exponent: float) -> Floats:
    """For bases in [0, 1], by squaring. The exponent is rounded, by at most 3%."""
    base = maximum(base, _TINY)
    while 0.0 < exponent < 16.0 and exponent != int(exponent):
        base, exponent = sqrt(base), 2.0 * exponent
    result, remaining = floats(1.0), int(exponent + 0.5)
    while True:
        if remaining & 1:
            result = result * base
        remaining >>= 1
        if not remaining:
            return result
        base = maximum(base * base, _TINY)


@inline
def turns(x: Floats, y: Floats) -> Floats:
    """The angle of (x, y) as a fraction of a turn, in [0, 1], to about 1e-4."""
    ratio = minimum(abs(x), abs(y)) / maximum(maximum(abs(x), abs(y)), 1e-30)
    square = ratio * ratio
    angle = ratio * (0.1584143 + square * (-0.0459464 + square * 0.0126278))
    angle = where(abs(y) > abs(x), 0.25 - angle, angle)
    angle = where(x < 0.0, 0.5 - angle, angle)
    return where(y < 0.0, 1.0 - angle, angle)
