"""Numba types that hold 16 values and compile to SIMD instructions, whatever the processor's width.

Each of the 16 is called a lane. The lanes are usually the pixels of a 4x4 tile, row by row.

Operators work lane by lane. Plain numbers are repeated across the lanes, and floats across a vector's three
components. The operators are defined in `simd_emitter.py`, and the functions in `simd.py`, `simd_math.py` and
`vectors.py`.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from envwrap.jit.numba_internals import declare_attributes

LANES = 16

# For annotations.
Mask: TypeAlias = Any  # 16 bools
Ints: TypeAlias = Any  # 16 int32
Floats: TypeAlias = Any  # 16 float32
Vectors: TypeAlias = Any  # 16 points, directions or colours, as the Floats x, y and z
Simd: TypeAlias = Any  # any of those, or a plain number


class SimdType(types.Type):
    """A Numba type whose lanes each hold a `scalar`, and which LLVM knows as `llvm`."""

    def __init__(self, name: str, scalar: types.Type, llvm: ir.Type) -> None:
        super().__init__(name)
        self.scalar = scalar
        self.llvm = llvm


MASK = SimdType("Mask", types.boolean, ir.VectorType(ir.IntType(1), LANES))
INTS = SimdType("Ints", types.int32, ir.VectorType(ir.IntType(32), LANES))
FLOATS = SimdType("Floats", types.float32, ir.VectorType(ir.FloatType(), LANES))
VECTORS = SimdType("Vectors", types.float32, ir.ArrayType(FLOATS.llvm, 3))


@register_model(SimdType)
class _SimdModel(models.PrimitiveModel):
    """Tells Numba to pass these types by value."""

    def __init__(self, manager: object, simd_type: SimdType) -> None:
        super().__init__(manager, simd_type, simd_type.llvm)


declare_attributes(
    VECTORS,
    type_of=lambda vectors, name: FLOATS if name in ("x", "y", "z") else None,
    read=lambda context, builder, vectors, value, name: builder.extract_value(value, "xyz".index(name)),
)


def common_type(operands: Sequence[types.Type]) -> SimdType:
    """Return the type that operands are broadcast to before they are combined."""
    if VECTORS in operands:
        return VECTORS
    if any(operand == FLOATS or isinstance(operand, types.Float) for operand in operands):
        return FLOATS
    return MASK if MASK in operands else INTS
