"""Locks by which threads take turns on one env or renderer."""

import _thread
import os
import weakref
from typing import NoReturn


class _Lock(_thread.RLock):  # type: ignore[misc]  # only its stub is final
    """A re-entrant lock, as a class whose instances can be turned into `_Abandoned`."""


class _Abandoned(_Lock):  # type: ignore[misc]
    """In a fork, a lock that another of the parent's threads held. Waiting for it would never end."""

    def __enter__(self, *_: object) -> NoReturn:
        raise RuntimeError(
            "Another thread was using this env or renderer when the process forked, so this copy of it is "
            "halfway through a call. Make a new one in the fork."
        )


_locks: dict[int, _Lock] = {}  # by the id of the owner


def lock_of(owner: object) -> _thread.RLock:
    """Return an object's re-entrant lock, for a `with` block. A copy of the object has another."""
    if id(owner) not in _locks:
        _locks.setdefault(id(owner), _Lock())
        weakref.finalize(owner, _locks.pop, id(owner), None).atexit = False
    return _locks[id(owner)]


def _abandon_held_locks() -> None:
    for lock in list(_locks.values()):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock.__class__ = _Abandoned


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_held_locks)
