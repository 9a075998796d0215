"""Seeding RLBench, which draws from NumPy's global generator, and in `setup_chess` from Python's too."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from envwrap.backends.global_random import as_global_random


class PrivateRandomState:
    """States for both global generators, which replace the user's only while RLBench runs."""

    def __init__(self) -> None:
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._numpy_state, self._python_state = np.random.RandomState(seed), random.Random(seed).getstate()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Put these states in the global generators for a while, and then put the user's back."""
        callers_state = random.getstate()
        random.setstate(self._python_state)
        try:
            with as_global_random(self._numpy_state):
                yield
        finally:
            self._python_state = random.getstate()
            random.setstate(callers_state)
