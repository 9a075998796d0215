"""The one CoppeliaSim that a process may have."""

import contextlib
import gc
import os
import weakref
from typing import Any

from envwrap.backends.display import missing_display, require_display
from envwrap.backends.rlbench.control import ArmThenGripper
from envwrap.backends.rlbench.installation import upstream
from envwrap.backends.rlbench.optics import CAMERAS
from envwrap.backends.rlbench.own_random import OwnRandom
from envwrap.backends.rlbench.settings import Settings
from envwrap.core.environ import temporary_environ

_running: list[str] = []  # the task's name, while there is one


def _claim(name: str) -> None:
    if _running:
        gc.collect()  # an env that was dropped unclosed gives way
    if _running:
        raise RuntimeError(
            f"A process can hold one CoppeliaSim, and {_running[0]} has it. Close that env first, "
            "or use envwrap.make_vec, which gives each env a process."
        )
    _running.append(name)


def _shut_down(environment: Any, name: str, owner: int) -> None:
    if os.getpid() == owner:
        try:
            environment.shutdown()
        finally:
            _running.remove(name)


def render_mode(settings: Settings) -> Any:
    return upstream("pyrep.const").RenderMode[settings.shading.upper()]


class Session:
    """RLBench removes the cameras that are off at launch. So they are on then, and off for its observations:
    the adapter draws with them when a picture is asked for.
    """

    def __init__(self, name: str, task_class: Any, settings: Settings) -> None:
        if not settings.headless:
            require_display()
        rlbench, self.has_cameras = upstream("rlbench"), not missing_display()
        cameras = {
            f"{camera}_camera": rlbench.CameraConfig(render_mode=render_mode(settings)) for camera in CAMERAS
        }
        config = rlbench.ObservationConfig(**cameras)
        config.set_all_low_dim(True)
        config.set_all_high_dim(self.has_cameras)
        environment = rlbench.Environment(
            ArmThenGripper(settings), obs_config=config, headless=settings.headless
        )
        # Qt aborts if it finds no display, or the plug-ins that importing OpenCV points it to.
        qt = {"QT_QPA_PLATFORM_PLUGIN_PATH": os.environ["COPPELIASIM_ROOT"]}
        self.random = OwnRandom()
        _claim(name)
        self.close = weakref.finalize(self, _shut_down, environment, name, os.getpid())
        try:
            with (
                temporary_environ(qt if self.has_cameras else qt | {"QT_QPA_PLATFORM": "offscreen"}),
                self.random.installed(),
            ):
                environment.launch()
                config.set_all_high_dim(False)
                self._task = environment.get_task(task_class)
        except BaseException:
            with contextlib.suppress(Exception):  # the first error says more
                self.close()
            raise

    def check_open(self) -> None:
        """A call into a simulator that has shut down would crash."""
        if not self.close.alive:
            raise RuntimeError("This env is closed, and its CoppeliaSim has shut down.")

    @property
    def task(self) -> Any:
        """RLBench's `TaskEnvironment`."""
        self.check_open()
        return self._task

    @property
    def scene(self) -> Any:
        return self.task._scene
