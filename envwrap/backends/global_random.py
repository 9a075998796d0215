"""Lets a simulator use NumPy's global generator without disturbing the user's."""

import contextlib
import os
import threading
from collections.abc import Iterator

import numpy as np
from numpy.random import mtrand

_STAND_IN = np.random.MT19937(0)  # the user's may be of another kind, which could not take the state
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a fork has none of the other threads that may hold it
    os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.RLock()))


@contextlib.contextmanager
def as_global_random(random: np.random.RandomState) -> Iterator[None]:
    """Make `np.random`'s functions use and advance `random` inside a `with` block. Threads take turns."""
    with _lock:
        generator, state = mtrand.get_bit_generator(), np.random.get_state(legacy=False)
        try:
            mtrand.set_bit_generator(_STAND_IN)
            np.random.set_state(random.get_state(legacy=False))
            try:
                yield
            finally:
                random.set_state(np.random.get_state(legacy=False))
        finally:
            mtrand.set_bit_generator(generator)
            np.random.set_state(state)
