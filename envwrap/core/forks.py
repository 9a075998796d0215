"""Keeping a forked process away from its parent's files, threads, workers and simulators."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ForkGuard:
    """Remembers the process that made it."""

    def __init__(self) -> None:
        self._process = os.getpid()

    def forked(self) -> bool:
        """Return whether this is another process."""
        return os.getpid() != self._process


def finalize_unless_forked(
    owner: object, clean_up: Callable[..., object], *arguments: object
) -> "weakref.finalize[..., Any]":
    """Like `weakref.finalize`, but do nothing in a fork, where the resource is still the parent's."""
    guard = ForkGuard()
    return weakref.finalize(owner, lambda: None if guard.forked() else clean_up(*arguments))


class PerProcess(Generic[T]):
    """A value that each process makes for itself at first use, by calling `make(*arguments)`.

    It is for open files: a fork must not share their positions or locks, and they cannot be pickled.
    """

    def __init__(self, make: Callable[..., T], *arguments: object) -> None:
        self._make, self._arguments = make, arguments
        self._guard: ForkGuard | None = None

    def __call__(self) -> T:
        if self._guard is None or self._guard.forked():
            self._made, self._guard = self._make(*self._arguments), ForkGuard()
        return self._made

    def __reduce__(self) -> tuple[object, ...]:
        return PerProcess, (self._make, *self._arguments)
