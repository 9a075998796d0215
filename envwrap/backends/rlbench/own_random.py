"""RLBench draws from NumPy's global generator, and `setup_chess` from Python's too."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from envwrap.backends.global_random import as_global


class OwnRandom:
    """A state for both, which is theirs only while RLBench runs."""

    def __init__(self) -> None:
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._numpys, self._pythons = np.random.RandomState(seed), random.Random(seed).getstate()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        users = random.getstate()
        random.setstate(self._pythons)
        try:
            with as_global(self._numpys):
                yield
        finally:
            self._pythons = random.getstate()
            random.setstate(users)
