"""The table of arrays in which the checked mode looks up the bounds of an address."""

import collections
import pkgutil
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CAPACITY = 1 << 20


class ArrayTable:
    """Where each array that kernels may use starts and ends, for as long as it lives.

    `words` holds the count, and then each start and end in rising order. Kernels read it while other threads
    change it. They may then pair a start with a later end, which only makes the bounds wider.
    """

    def __init__(self) -> None:
        self.words = np.zeros(1 + 2 * _CAPACITY, np.int64)
        self._rows = self.words[1:].reshape(-1, 2)
        self._owners: set[int] = set()  # by id
        self._changes: collections.deque[tuple[bool, int, int]] = collections.deque()
        self._lock = threading.Lock()

    def add(self, array: NDArray[Any], owner: NDArray[Any]) -> None:
        """Enter an array with no gaps, which lasts as long as `owner`. An owner's first entry stays."""
        if id(owner) not in self._owners:
            self._owners.add(id(owner))
            start = array.__array_interface__["data"][0]
            weakref.finalize(owner, self._remove, id(owner), start, start + array.nbytes).atexit = False
            self._change(True, start, start + array.nbytes)

    def add_all_whose_address_is_taken(self) -> None:
        """From now on, enter each array that NumPy has allocated when `ctypes` is read of it or of a view."""
        interface: Any = pkgutil.resolve_name("numpy._core._internal:_ctypes")
        construct = interface.__init__

        def add_and_construct(self_: object, array: Any, *arguments: object) -> None:
            owner = array
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if owner.flags.owndata:
                self.add(owner, owner)
            construct(self_, array, *arguments)

        interface.__init__ = add_and_construct

    def _remove(self, owner: int, start: int, end: int) -> None:
        self._owners.remove(owner)
        self._change(False, start, end)

    def _change(self, adds: bool, start: int, end: int) -> None:
        """Add or remove a row. One change may interrupt another, since the garbage collector removes rows."""
        self._changes.append((adds, start, end))
        while self._changes and self._lock.acquire(blocking=False):
            try:
                if self._changes:
                    self._apply(*self._changes.popleft())
            finally:
                self._lock.release()

    def _apply(self, adds: bool, start: int, end: int) -> None:
        rows, count = self._rows, int(self.words[0])
        at = int(rows[:count, 0].searchsorted(start))
        if adds:
            rows[at + 1 : count + 1] = rows[at:count]
            rows[at] = start, end
        else:
            rows[at : count - 1] = rows[at + 1 : count]
        self.words[0] = count + (1 if adds else -1)


def find_bounds(words: Any, address: int) -> tuple[int, int]:
    """In compiled code, return the bounds of the array at an address, or all memory if there is none."""
    if address == 0:
        return 0, 0
    low, high = 0, words[0]
    while low < high:
        middle = (low + high) >> 1
        if words[1 + 2 * middle] <= address:
            low = middle + 1
        else:
            high = middle
    if low > 0:
        start, end = words[2 * low - 1], words[2 * low]
        if start <= address < end or start == address:
            return start, end
    return 0, 1 << 62
