"""Lending NumPy's global generator, which is the user's, to a simulator that draws from it."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.random import mtrand

_LENT = np.random.MT19937(0)  # the user's may be of another kind, which could not take the state


@contextlib.contextmanager
def as_global(random: np.random.RandomState) -> Iterator[None]:
    generator, state = mtrand.get_bit_generator(), np.random.get_state(legacy=False)
    mtrand.set_bit_generator(_LENT)
    np.random.set_state(random.get_state(legacy=False))
    try:
        yield
    finally:
        random.set_state(np.random.get_state(legacy=False))
        mtrand.set_bit_generator(generator)
        np.random.set_state(state)
