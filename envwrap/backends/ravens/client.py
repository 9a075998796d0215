"""A connection to PyBullet."""

import contextlib
import functools
import importlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from envwrap.backends.display import require_display
from envwrap.core.extras import missing_extra_error


def _import_quietly() -> Any:
    """Its C code prints a build time on import, which every worker would repeat."""
    errors = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        return importlib.import_module("pybullet")
    except ModuleNotFoundError as error:
        raise missing_extra_error("The Ravens tasks need PyBullet", "ravens") from error
    finally:
        os.dup2(errors, 2)
        os.close(errors)


pybullet = _import_quietly()

_rows: list[list[float]] = []
_rows_lock = threading.Lock()


@contextlib.contextmanager
def as_lists(**arrays: NDArray[Any]) -> Iterator[dict[str, list[Any]]]:
    """PyBullet never frees the lists that a mesh is given in. So rows are reused, and the rest is emptied."""
    with _rows_lock:
        lists, used = {name: array.tolist() for name, array in arrays.items()}, 0
        for name in (name for name, array in arrays.items() if array.ndim == 2):
            start, used = used, used + len(lists[name])
            _rows.extend([] for _ in range(used - len(_rows)))
            for row, values in zip(_rows[start:used], lists[name], strict=True):
                row[:] = values
            lists[name] = _rows[start:used]
        yield lists
        for listed in lists.values():
            listed.clear()


def _connect(window: bool, shared_memory: bool | int) -> int:
    if shared_memory:
        key = () if shared_memory is True else (shared_memory,)
        number = pybullet.connect(pybullet.SHARED_MEMORY, *key)
        if number < 0:
            raise ConnectionError(f"shared_memory={shared_memory} found no running PyBullet server.")
        return int(number)
    if window:
        require_display()
    number = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
    if number < 0:
        raise RuntimeError("PyBullet has no room for another client in this process. Close some envs.")
    return int(number)


def _disconnect(number: int, process: int) -> None:
    # A fork must leave its parent's window and server alone.
    if os.getpid() == process and pybullet.isConnected(number):
        pybullet.disconnect(number)


class Client:
    """PyBullet's functions, bound to one connection. `pybullet_utils` would bind them at every call."""

    def __init__(self, window: bool = False, shared_memory: bool | int = False) -> None:
        self.number = _connect(window, shared_memory)
        self.watched = bool(window or shared_memory)
        self.close = weakref.finalize(self, _disconnect, self.number, os.getpid())
        if self.watched:
            self.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0)
            self.resetDebugVisualizerCamera(1.1, 90, -25, (0.3, 0, 0.1))

    def __getattr__(self, name: str) -> Any:
        bound = functools.partial(getattr(pybullet, name), physicsClientId=self.number)
        setattr(self, name, bound)
        return bound
