"""Importing PyBullet, and connecting to it."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from envwrap.backends.display import require_display
from envwrap.core.extras import import_optional
from envwrap.core.forks import finalize_unless_forked


def _import_quietly() -> Any:
    """Import PyBullet without the build time that it prints, which every worker would repeat."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        return import_optional("pybullet", "ravens")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


pybullet = _import_quietly()

_rows: list[list[float]] = []
_rows_lock = threading.Lock()


@contextlib.contextmanager
def as_lists(**arrays: NDArray[Any]) -> Iterator[dict[str, list[Any]]]:
    """Yield arrays as the lists that PyBullet takes a mesh in.

    PyBullet never frees such lists. So the inner lists are reused, and the outer ones are emptied afterwards.
    """
    with _rows_lock:
        lists, used = {name: array.tolist() for name, array in arrays.items()}, 0
        for name in [name for name, array in arrays.items() if array.ndim == 2]:
            start, used = used, used + len(lists[name])
            _rows.extend([] for _ in range(used - len(_rows)))
            for row, values in zip(_rows[start:used], lists[name], strict=True):
                row[:] = values
            lists[name] = _rows[start:used]
        yield lists
        for listed in lists.values():
            listed.clear()


def _connect(window: bool, shared_memory: bool | int) -> int:
    """Connect to a running server, a new window or a new headless simulation, and return the id."""
    if shared_memory:
        key = () if shared_memory is True else (shared_memory,)
        client_id = pybullet.connect(pybullet.SHARED_MEMORY, *key)
        if client_id < 0:
            raise ConnectionError(f"shared_memory={shared_memory} found no running PyBullet server.")
        return int(client_id)
    if window:
        require_display()
    client_id = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
    if client_id < 0:
        raise RuntimeError("PyBullet has no room for another client in this process. Close some envs.")
    return int(client_id)


def _disconnect(client_id: int) -> None:
    if pybullet.isConnected(client_id):
        pybullet.disconnect(client_id)


class BulletClient:
    """PyBullet's functions, bound to one connection.

    Each is bound once, where `pybullet_utils` would bind it at every call. `close()` disconnects.
    """

    def __init__(self, window: bool = False, shared_memory: bool | int = False) -> None:
        self.client_id = _connect(window, shared_memory)
        self.has_viewer = bool(window or shared_memory)
        self.close = finalize_unless_forked(self, _disconnect, self.client_id)
        if self.has_viewer:
            self.configureDebugVisualizer(pybullet.COV_ENABLE_GUI, 0)
            self.resetDebugVisualizerCamera(1.1, 90, -25, (0.3, 0, 0.1))

    def __getattr__(self, name: str) -> Any:
        bound = functools.partial(getattr(pybullet, name), physicsClientId=self.client_id)
        setattr(self, name, bound)
        return bound
