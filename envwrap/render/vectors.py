"""Making and multiplying `Vectors`, lane by lane. For compiled code only."""

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render.simd_emitter import ALLOW_FMA, Emitter, primitive
from envwrap.render.simd_math import inverse_sqrt
from envwrap.render.simd_types import FLOATS, VECTORS, Floats, Simd, Vectors


@primitive(VECTORS)
def vector(e: Emitter, x: Simd, y: Simd, z: Simd) -> Vectors:
    """Return `Vectors` from three components, each of which may be a plain number."""
    return e.pack([e.broadcast(part, FLOATS) for part in (x, y, z)])


@primitive(VECTORS)
def vector_at(e: Emitter, pointer: Ptr, index: int) -> Vectors:
    """Return the three floats from `pointer[index]` on, as the same vector in every lane."""
    return e.pack([e.repeat(e.builder.load(e.address(pointer, index, axis))) for axis in range(3)])


@primitive(FLOATS)
def dot(e: Emitter, a: Vectors, b: Vectors) -> Floats:
    multiply, add, part = e.builder.fmul, e.builder.fadd, e.builder.extract_value
    x, y, z = (multiply(part(a, axis), part(b, axis), flags=ALLOW_FMA) for axis in range(3))
    return add(add(x, y, flags=ALLOW_FMA), z, flags=ALLOW_FMA)


@inline
def cross(a: Vectors, b: Vectors) -> Vectors:
    return vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@inline
def normalize(direction: Vectors) -> Vectors:
    """Scale to unit length. Zero stays zero."""
    return direction * (inverse_sqrt(dot(direction, direction) + 1e-30))
