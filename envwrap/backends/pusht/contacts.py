"""Counts a body's contact points in compiled code. Only this module uses pymunk's private interface.

pymunk's public way is a callback in Python. It is slow, and a KeyboardInterrupt that arrives in it is lost.
"""

import functools

import numpy as np
import pymunk

from envwrap.jit.kernels import Ptr, c_function, kernel
from envwrap.jit.structs import Pointer, Struct

_TALLY = Struct("ContactTally", count_points=np.uintp, total=np.int64)
_call_count_points = c_function(np.int32)

try:
    from pymunk._chipmunk_cffi import ffi, lib

    _COUNT_POINTS = int(ffi.cast("uintptr_t", ffi.addressof(lib, "cpArbiterGetCount")))
    _ITERATOR = ffi.typeof("cpBodyArbiterIteratorFunc")
    _each_arbiter, _ = lib.cpBodyEachArbiter, pymunk.Body()._body
except (ImportError, AttributeError) as error:
    raise ImportError(
        f"PushT cannot work with pymunk {pymunk.version} ({error}). Run: pip install pymunk==7.4.0"
    ) from error


@kernel(Pointer(np.uint8), Pointer(np.uint8), _TALLY)
def _add_points(_body: Ptr, arbiter: Ptr, tally: Ptr) -> None:
    """Add the contact points of one pair of touching shapes, which Chipmunk calls an arbiter."""
    tally.total += _call_count_points(tally.count_points, arbiter)


class ContactCounter:
    """Sums the contact points of a body over physics steps. Call `add()` after each."""

    def __init__(self, body: pymunk.Body) -> None:
        tally = _TALLY.new(count_points=_COUNT_POINTS)
        self._total = tally["total"]  # this view keeps the struct alive
        iterator, data = ffi.cast(_ITERATOR, _add_points.address), ffi.cast("void *", tally.ctypes.data)
        self.add = functools.partial(_each_arbiter, body._body, iterator, data)

    def take(self) -> int:
        """Return the sum so far, and start again from 0."""
        total, self._total[0] = self._total.item(), 0
        return int(total)
