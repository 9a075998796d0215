"""MuJoCo's viewer, for `headless=False`."""

import copy
import importlib
import time
from typing import Any

from envwrap.backends.display import require_display
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.tabletop.world import TabletopWorld
from envwrap.core.forks import finalize_unless_forked

_CLOSING_SECONDS = 10.0


def _close(viewer: Any) -> None:
    """Close a viewer and wait for its thread, which crashes if the interpreter ends first."""
    viewer.close()
    deadline = time.monotonic() + _CLOSING_SECONDS
    while viewer.m is not None and time.monotonic() < deadline:
        time.sleep(0.01)


class ViewerWindow:
    """A window that shows a copy of the simulation, so that nothing done in it has an effect."""

    def __init__(self, world: TabletopWorld) -> None:
        require_display()
        self._world, self._model = world, copy.copy(world.model)
        self._data = mujoco.MjData(self._model)
        viewer = importlib.import_module("mujoco.viewer")
        self._viewer = viewer.launch_passive(self._model, self._data, show_left_ui=False, show_right_ui=False)
        camera = self._viewer.cam
        camera.lookat[:] = self._model.stat.center
        camera.azimuth, camera.elevation, camera.distance = 160, -25, 2
        self.close = finalize_unless_forked(self, _close, self._viewer)

    def update(self) -> None:
        """Show the simulation's current state."""
        if self._viewer.is_running():
            with self._viewer.lock():
                mujoco.mj_copyData(self._data, self._model, self._world.data)
                self._model.geom_rgba[:] = self._world.model.geom_rgba
            self._viewer.sync()
