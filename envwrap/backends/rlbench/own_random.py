"""RLBench draws from NumPy's global generator, and `setup_chess` from Python's too."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import mtrand


class OwnRandom:
    """A state for both, which is theirs only while RLBench runs."""

    def __init__(self) -> None:
        self._generator = np.random.MT19937(0)
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._states: Any = np.random.RandomState(seed).get_state(), random.Random(seed).getstate()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        users = mtrand.get_bit_generator(), np.random.get_state(legacy=False), random.getstate()
        _install(self._generator, *self._states)
        try:
            yield
        finally:
            self._states = np.random.get_state(), random.getstate()
            _install(*users)


def _install(generator: Any, numpy_state: Any, python_state: Any) -> None:
    mtrand.set_bit_generator(generator)
    np.random.set_state(numpy_state)
    random.setstate(python_state)
