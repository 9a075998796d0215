"""Numba types that hold 16 values and compile to SIMD instructions, whatever the processor's width.

Operators work lane by lane. Plain numbers are repeated across the lanes, and floats across a vector's three
components. `lanes.py` has the functions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
FUSE = ("contract",)


class LaneType(types.Type):
    def __init__(self, name: str, scalar: Any, llvm: Any) -> None:
        super().__init__(name)
        self.scalar = scalar
        self.llvm = llvm


MASK = LaneType("Mask", types.boolean, ir.VectorType(ir.IntType(1), WIDTH))
INTS = LaneType("Ints", types.int32, ir.VectorType(ir.IntType(32), WIDTH))
FLOATS = LaneType("Floats", types.float32, ir.VectorType(ir.FloatType(), WIDTH))
VECTORS = LaneType("Vectors", types.float32, ir.ArrayType(FLOATS.llvm, 3))


@register_model(LaneType)
class _LaneModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        super().__init__(manager, lane_type, lane_type.llvm)


@infer_getattr
class _Components(AttributeTemplate):
    key = VECTORS

    def generic_resolve(self, vectors: LaneType, name: str) -> Any:
        return FLOATS if name in ("x", "y", "z") else None


@lower_getattr_generic(VECTORS)
def _component(context: Any, builder: Any, vectors: LaneType, value: Any, name: str) -> Any:
    return builder.extract_value(value, "xyz".index(name))


def common_type(operands: Sequence[Any]) -> LaneType:
    if VECTORS in operands:
        return VECTORS
    if any(operand == FLOATS or isinstance(operand, types.Float) for operand in operands):
        return FLOATS
    return MASK if MASK in operands else INTS


def shuffle(builder: Any, value: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), len(order))(list(order)))


def widen(context: Any, builder: Any, value: Any, given: Any, wanted: LaneType) -> Any:
    if given == wanted:
        return value
    if wanted == VECTORS:
        return cgutils.pack_array(builder, [widen(context, builder, value, given, FLOATS)] * 3)
    if given == INTS:
        return builder.sitofp(value, FLOATS.llvm)
    scalar = context.cast(builder, value, given, wanted.scalar)
    first = builder.insert_element(wanted.llvm(ir.Undefined), scalar, ir.IntType(32)(0))
    return shuffle(builder, first, [0] * WIDTH)


def componentwise(
    context: Any, builder: Any, given: Sequence[Any], args: Sequence[Any], apply: Callable[..., Any]
) -> Any:
    """Widen `args` to their common type and `apply` to them, once a component if they are vectors."""
    common = common_type(given)
    values = [widen(context, builder, *pair, common) for pair in zip(args, given, strict=True)]
    if common != VECTORS:
        return apply(*values)
    parts = [apply(*(builder.extract_value(value, axis) for value in values)) for axis in range(3)]
    return cgutils.pack_array(builder, parts)


def _define_binary(
    operators: Sequence[Any], on_floats: Any, on_integers: Any, result: LaneType | None = None
) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, LaneType) or isinstance(right, LaneType):
            return result or common_type((left, right))
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = on_floats if common_type(signature.args).scalar == types.float32 else on_integers
        return componentwise(context, builder, signature.args, args, lambda a, b: emit(builder, a, b))

    for each in operators:
        type_callable(each)(lambda context: typer)
        for operands in ((LaneType, LaneType), (LaneType, types.Number), (types.Number, LaneType)):
            lower_builtin(each, *operands)(lower)


def _instruction(name: str, *symbol: str, **flags: Any) -> Any:
    return lambda builder, a, b: getattr(builder, name)(*symbol, a, b, **flags)


def _define_operators() -> None:
    for name in ("add", "sub", "mul"):
        both = [getattr(operator, name), getattr(operator, f"i{name}")]
        _define_binary(both, _instruction(f"f{name}", flags=FUSE), _instruction(name))
    _define_binary([operator.truediv], _instruction("fdiv"), None)
    _define_binary([operator.and_, operator.iand], None, _instruction("and_"))
    _define_binary([operator.or_, operator.ior], None, _instruction("or_"))
    _define_binary([operator.lshift], None, _instruction("shl"))
    _define_binary([operator.rshift], None, _instruction("ashr"))
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        compare = _instruction("fcmp_ordered", symbol), _instruction("icmp_signed", symbol)
        _define_binary([getattr(operator, name)], *compare, result=MASK)
    _define_unary(operator.neg, lambda builder, value: builder.fneg(value, flags=FUSE))
    _define_unary(operator.invert, lambda builder, value: builder.not_(value))
    _define_unary(abs, lambda builder, value: call_llvm(builder, "llvm.fabs.v16f32", value.type, value))


def _define_unary(function: Any, emit: Any) -> None:
    type_callable(function)(lambda context: lambda value: value if isinstance(value, LaneType) else None)

    @lower_builtin(function, LaneType)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return componentwise(context, builder, signature.args, args, lambda value: emit(builder, value))


def call_llvm(builder: Any, name: str, result: Any, *values: Any, fastmath: Sequence[str] = ()) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, fastmath=fastmath)


_define_operators()
