"""Emitting LLVM instructions for the SIMD types: their operators, and the means to add functions."""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from envwrap.jit.functions import declare_callable
from envwrap.jit.numba_internals import Context, Signature, VolatileStore, cgutils
from envwrap.render.simd_types import FLOATS, INTS, LANES, MASK, VECTORS, SimdType, common_type

ALLOW_FMA = ("contract",)  # LLVM may fuse a multiplication and an addition that both have this flag


class Emitter:
    """Writes the LLVM instructions of one call of an operator or a `primitive`."""

    def __init__(
        self, context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]
    ) -> None:
        self.builder = builder
        self._context = context
        self._types = {id(value): given for value, given in zip(args, call.args, strict=True)}

    def broadcast(self, value: ir.Value, wanted: SimdType) -> ir.Value:
        """Convert one of the call's arguments to a type with at least as many values."""
        given = self._types[id(value)]
        if given == wanted:
            return value
        if wanted == VECTORS:
            return self.pack([self.broadcast(value, FLOATS)] * 3)
        if given == INTS:
            return self.builder.sitofp(value, FLOATS.llvm)
        return self.repeat(self._context.cast(self.builder, value, given, wanted.scalar))

    def repeat(self, scalar: ir.Value) -> ir.Value:
        """Put one number in every lane."""
        empty = ir.VectorType(scalar.type, LANES)(ir.Undefined)
        return self.shuffle(self.builder.insert_element(empty, scalar, ir.IntType(32)(0)), [0] * LANES)

    def componentwise(self, apply: Callable[..., ir.Value], *arguments: ir.Value) -> ir.Value:
        """Broadcast arguments to their common type, and `apply` to them: once a component, for vectors."""
        common = common_type([self._types[id(value)] for value in arguments])
        values = [self.broadcast(value, common) for value in arguments]
        if common != VECTORS:
            return apply(*values)
        return self.pack([apply(*(self.builder.extract_value(v, axis) for v in values)) for axis in range(3)])

    def pack(self, parts: Sequence[ir.Value]) -> ir.Value:
        """Join values of one type into vectors or a tuple."""
        return cgutils.pack_array(self.builder, parts)

    def shuffle(self, value: ir.Value, order: Sequence[int], second: ir.Value | None = None) -> ir.Value:
        """Take the lanes that `order` lists. Those of `second` count on from the last of `value`."""
        indices = ir.VectorType(ir.IntType(32), len(order))(list(order))
        return self.builder.shuffle_vector(value, second or value, indices)

    def compare(self, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
        """Compare floats or integers. A comparison with NaN is false."""
        compare = self.builder.fcmp_ordered if a.type == FLOATS.llvm else self.builder.icmp_signed
        return compare(symbol, a, b)

    def call_llvm(self, name: str, floats: ir.Value) -> ir.Value:
        """Apply one of LLVM's own functions of floats, such as "sqrt"."""
        signature = ir.FunctionType(FLOATS.llvm, [FLOATS.llvm])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v16f32")
        return self.builder.call(function, [floats])

    def address(self, pointer: ir.Value, index: ir.Value, offset: int = 0) -> ir.Value:
        """Return the address of `pointer[index + offset]`, where `index` is one of the call's arguments."""
        wide = self._context.cast(self.builder, index, self._types[id(index)], types.int64)
        return self.builder.gep(pointer, [self.builder.add(wide, ir.IntType(64)(offset))])

    def load(self, address: ir.Value, value_type: ir.Type) -> ir.Value:
        return self.builder.load(self.builder.bitcast(address, value_type.as_pointer()), align=4)

    def store(self, address: ir.Value, value: ir.Value) -> None:
        store = self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=1)
        # Otherwise LLVM turns blends into masked stores, which are very slow on AMD's AVX2 cores.
        store.__class__ = VolatileStore


def _lowering(emit: Callable[..., ir.Value | None]) -> Callable[..., ir.Value]:
    """Adapt `emit(emitter, *arguments)` to the form in which Numba calls it."""

    def lower(context: Context, builder: ir.IRBuilder, call: Signature, args: list[ir.Value]) -> ir.Value:
        value = emit(Emitter(context, builder, call, args), *args)
        return context.get_dummy_value() if value is None else value

    return lower


def primitive(result: types.Type | Callable[..., types.Type]) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for a function that emits LLVM. Compiled code calls it without the first argument.

    `result` is the type that it returns, or a function from the list of argument types to that.
    """

    def declare(emit: Callable[..., Any]) -> Any:
        names = list(inspect.signature(emit).parameters)[1:]
        result_type = (lambda given: result) if isinstance(result, types.Type) else result
        declare_callable(emit, names, result_type, _lowering(emit))
        return emit

    return declare


def _define_binary(name: str, emit: Callable[..., ir.Value], result: SimdType | None = None) -> None:
    """Define `operator.<name>` by `emit(emitter, a, b)`, which is given operands of one type."""

    def typer(left: types.Type, right: types.Type) -> SimdType | None:
        if isinstance(left, SimdType) or isinstance(right, SimdType):
            return result or common_type((left, right))
        return None

    lower = _lowering(lambda e, *args: e.componentwise(lambda a, b: emit(e, a, b), *args))
    type_callable(getattr(operator, name))(lambda context: typer)
    for operands in ((SimdType, SimdType), (SimdType, types.Number), (types.Number, SimdType)):
        lower_builtin(getattr(operator, name), *operands)(lower)


def _define_unary(function: Callable[..., Any], emit: Callable[[Emitter, ir.Value], ir.Value]) -> None:
    type_callable(function)(lambda context: lambda value: value if isinstance(value, SimdType) else None)
    lower = _lowering(lambda e, value: e.componentwise(lambda part: emit(e, part), value))
    lower_builtin(function, SimdType)(lower)


def _arithmetic(name: str) -> Callable[..., ir.Value]:
    """Return an emitter of LLVM's instruction `name` for integers, and of `f<name>` for floats."""

    def emit(e: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
        if a.type == FLOATS.llvm:
            return getattr(e.builder, f"f{name}")(a, b, flags=ALLOW_FMA)
        return getattr(e.builder, name)(a, b)

    return emit


def _define_operators() -> None:
    """Let compiled code use Python's operators, and `abs`, on these types."""
    for name in ("add", "sub", "mul", "and_", "or_"):
        _define_binary(name, _arithmetic(name))
        _define_binary(f"i{name.rstrip('_')}", _arithmetic(name))
    _define_binary("truediv", lambda e, a, b: e.builder.fdiv(a, b))
    _define_binary("lshift", _arithmetic("shl"))
    _define_binary("rshift", _arithmetic("ashr"))
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        _define_binary(name, lambda e, a, b, symbol=symbol: e.compare(symbol, a, b), MASK)
    _define_unary(operator.neg, lambda e, value: e.builder.fneg(value, flags=ALLOW_FMA))
    _define_unary(operator.invert, lambda e, value: e.builder.not_(value))
    _define_unary(abs, lambda e, value: e.call_llvm("fabs", value))


_define_operators()
