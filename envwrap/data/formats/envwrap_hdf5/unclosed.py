"""Saving the episodes of recorders that nobody closes."""

import atexit
import multiprocessing.util
import weakref
from typing import Protocol

import h5py  # noqa: F401  (its own exit function must be registered first, so that it runs after ours)

from envwrap.core.forks import PerProcess


class _Writer(Protocol):
    """A `DatasetWriter`."""

    def close_or_warn(self) -> None: ...


_unclosed: dict[_Writer, None] = {}
_dropped: list[_Writer] = []


def _close(writers: list[_Writer]) -> None:
    for writer in writers:
        if writer in _unclosed:
            forget(writer)
            writer.close_or_warn()


def _close_all() -> None:
    _close(list(_unclosed))


atexit.register(_close_all)
# A child of multiprocessing leaves without calling atexit's functions.
_register_in_child = PerProcess(lambda: multiprocessing.util.Finalize(None, _close_all, exitpriority=0))


def close_at_exit(writer: _Writer) -> None:
    """Have a writer closed when this process exits, unless `forget` comes first."""
    _register_in_child()
    _unclosed[writer] = None


def forget(writer: _Writer) -> None:
    _unclosed.pop(writer, None)


def watch(owner: object, writer: _Writer) -> None:
    """Leave a writer to `close_dropped` once its owner is garbage.

    It cannot be closed there and then: the collector may run in the middle of any other write.
    """
    weakref.finalize(owner, lambda: _dropped.append(writer) if writer in _unclosed else None)


def close_dropped() -> None:
    """Close the writers whose owners have gone, so that their episodes do not pile up in memory."""
    while _dropped:
        _close([_dropped.pop(0)])
