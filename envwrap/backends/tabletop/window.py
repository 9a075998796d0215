"""MuJoCo's viewer, for `headless=False`."""

import copy
import importlib
import time
import weakref
from typing import Any

from envwrap.backends.display import require_display
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.world import World

_CLOSING_SECONDS = 10.0


def _close(viewer: Any) -> None:
    """Waits for the viewer's thread, which crashes if the interpreter ends before it does."""
    viewer.close()
    deadline = time.monotonic() + _CLOSING_SECONDS
    while viewer.m is not None and time.monotonic() < deadline:
        time.sleep(0.01)


class Window:
    """It shows a copy, so nothing that is done in it reaches the simulation."""

    def __init__(self, world: World) -> None:
        require_display()
        self._world, self._model = world, copy.copy(world.model)
        self._data = mujoco.MjData(self._model)
        viewer = importlib.import_module("mujoco.viewer")
        self._viewer = viewer.launch_passive(self._model, self._data, show_left_ui=False, show_right_ui=False)
        eye = self._viewer.cam
        eye.lookat[:], eye.azimuth, eye.elevation, eye.distance = self._model.stat.center, 160, -25, 2
        self.close = weakref.finalize(self, _close, self._viewer)

    def show(self) -> None:
        if self._viewer.is_running():
            with self._viewer.lock():
                mujoco.mj_copyData(self._data, self._model, self._world.data)
                self._model.geom_rgba[:] = self._world.model.geom_rgba
            self._viewer.sync()
