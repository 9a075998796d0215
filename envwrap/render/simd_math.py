"""Arithmetic on SIMD values, lane by lane. For compiled code only."""

import math

from envwrap.jit.functions import inline
from envwrap.render.simd_emitter import Emitter, primitive
from envwrap.render.simd_types import FLOATS, INTS, Floats, Ints, Mask, Simd, common_type

_TINY = 1e-5  # keeps products clear of denormal numbers, which are slow


@primitive(FLOATS)
def floats(e: Emitter, value: Simd) -> Floats:
    """Return a number in every lane, or integers as floats."""
    return e.broadcast(value, FLOATS)


@primitive(INTS)
def ints(e: Emitter, value: Simd) -> Ints:
    """Return a number in every lane, or floats rounded towards zero."""
    if value.type == FLOATS.llvm:
        return e.builder.fptosi(value, INTS.llvm)
    return e.broadcast(value, INTS)


@primitive(lambda given: common_type(given[1:]))
def where(e: Emitter, mask: Mask, chosen: Simd, otherwise: Simd) -> Simd:
    """Return `chosen` in the lanes where `mask` is true, and `otherwise` in the rest, as `np.where` does."""
    return e.componentwise(lambda a, b: e.builder.select(mask, a, b), chosen, otherwise)


@primitive(common_type)
def minimum(e: Emitter, value: Simd, limit: Simd) -> Simd:
    """Return the lesser of the two, or `limit` where `value` is NaN."""
    return e.componentwise(lambda a, b: e.builder.select(e.compare("<", a, b), a, b), value, limit)


@primitive(common_type)
def maximum(e: Emitter, value: Simd, limit: Simd) -> Simd:
    """Return the greater of the two, or `limit` where `value` is NaN."""
    return e.componentwise(lambda a, b: e.builder.select(e.compare("<", b, a), a, b), value, limit)


@inline
def clip(value: Simd, low: Simd, high: Simd) -> Simd:
    """Return `value` held between two limits, or `low` where it is NaN."""
    return minimum(maximum(value, low), high)


@primitive(common_type)
def sqrt(e: Emitter, value: Simd) -> Simd:
    return e.componentwise(lambda part: e.call_llvm("sqrt", part), value)


@primitive(FLOATS)
def floor(e: Emitter, value: Floats) -> Floats:
    return e.call_llvm("floor", value)


@primitive(lambda given: INTS if given[0] == FLOATS else FLOATS)
def _reinterpret(e: Emitter, value: Simd) -> Simd:
    """Return the bits of floats as integers, or the reverse."""
    return e.builder.bitcast(value, INTS.llvm if value.type == FLOATS.llvm else FLOATS.llvm)


@inline
def inverse_sqrt(value: Floats) -> Floats:
    """Return 1 / sqrt of positive values, to about 1e-6, at a fraction of the cost.

    The processor's own estimate would be as quick, but it differs from one make to another.
    """
    guess = _reinterpret(0x5F1FFFF9 - (_reinterpret(value) >> 1))
    guess = guess * (1.6819139 - (value * guess) * (guess * 0.70395225))
    return guess * (1.5 - (value * guess) * (guess * 0.5))


@inline
def quick_sqrt(value: Floats) -> Floats:
    """Return the square root by way of `inverse_sqrt`, and NaN for a negative value."""
    return where(value >= 0.0, value * inverse_sqrt(abs(value)), math.nan)


@inline
def log2(value: Floats) -> Floats:
    """Return the binary logarithm of positive values, to about 1e-5."""
    exponent = (_reinterpret(value) - 0x3F3504F3) >> 23  # leaves a mantissa within a factor sqrt(2) of 1
    mantissa = _reinterpret(_reinterpret(value) - (exponent << 23))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return ratio * (2.8853901 + square * (0.9617967 + square * 0.5770780)) + exponent


@inline
def power(base: Simd, exponent: float) -> Simd:
    """Return `base ** exponent` for bases in [0, 1], by squaring. The exponent is rounded, by at most 3%."""
    base = maximum(base, _TINY)
    while 0.0 < exponent < 16.0 and exponent != int(exponent):
        base, exponent = sqrt(base), 2.0 * exponent
    result, remaining = clip(base, 1.0, 1.0), int(exponent + 0.5)  # ones, of the same type
    while True:
        if remaining & 1:
            result = result * base
        remaining >>= 1
        if not remaining:
            return result
        base = maximum(base * base, _TINY)


@inline
def angle_in_turns(x: Floats, y: Floats) -> Floats:
    """Return the angle of (x, y) as a fraction of a full turn, in [0, 1], to about 1e-4."""
    ratio = minimum(abs(x), abs(y)) / maximum(maximum(abs(x), abs(y)), 1e-30)
    square = ratio * ratio
    angle = ratio * (0.1584143 + square * (-0.0459464 + square * 0.0126278))
    angle = where(abs(y) > abs(x), 0.25 - angle, angle)
    angle = where(x < 0.0, 0.5 - angle, angle)
    return where(y < 0.0, 1.0 - angle, angle)
