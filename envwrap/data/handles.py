"""Open files that survive being sent to another process."""

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Calls `make` at first use in each process, since a fork must not share a file's position or locks."""

    def __init__(self, make: Callable[..., T], *arguments: Any) -> None:
        self._make, self._arguments = make, arguments
        self._process: int | None = None

    def __call__(self) -> T:
        if self._process != os.getpid():
            self._made, self._process = self._make(*self._arguments), os.getpid()
        return self._made

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make, *self._arguments)
