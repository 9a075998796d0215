"""Lets a simulator use NumPy's global generator without disturbing the user's."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.random import mtrand

_STAND_IN = np.random.MT19937(0)  # the user's may be of another kind, which could not take the state


@contextlib.contextmanager
def as_global_random(random: np.random.RandomState) -> Iterator[None]:
    """Make `np.random`'s functions use and advance `random` inside a `with` block."""
    generator, state = mtrand.get_bit_generator(), np.random.get_state(legacy=False)
    mtrand.set_bit_generator(_STAND_IN)
    np.random.set_state(random.get_state(legacy=False))
    try:
        yield
    finally:
        random.set_state(np.random.get_state(legacy=False))
        mtrand.set_bit_generator(generator)
        np.random.set_state(state)
