"""Launching, seeding and shutting down CoppeliaSim, of which a process can have only one.

This is the only module that uses RLBench's private API, which is `TaskEnvironment._scene`.
"""

import contextlib
import gc
import os
import random
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from envwrap.backends.display import missing_display, require_display
from envwrap.backends.global_random import as_global_random
from envwrap.backends.rlbench.action_mode import ArmThenGripper
from envwrap.backends.rlbench.cameras import CAMERAS
from envwrap.backends.rlbench.installation import RLBenchScene
from envwrap.backends.rlbench.options import ArmOptions
from envwrap.core.environ import temporary_environ
from envwrap.core.forks import finalize_unless_forked

_running: list[str] = []  # the task's name, while there is one


def _claim(name: str) -> None:
    """Reserve this process's CoppeliaSim for a task, or raise RuntimeError if another env has it."""
    if _running:
        gc.collect()  # closes an env that was dropped without being closed
    if _running:
        raise RuntimeError(
            f"A process can hold one CoppeliaSim, and {_running[0]} has it. Close that env first, "
            "or use envwrap.make_vec, which gives each env a process."
        )
    _running.append(name)


def _shut_down(environment: Any, name: str) -> None:
    """Shut RLBench's environment down, and give up the reservation."""
    try:
        environment.shutdown()
    finally:
        _running.remove(name)


def render_mode(options: ArmOptions) -> Any:
    """Return PyRep's `RenderMode` for the option `shading`."""
    return import_module("pyrep.const").RenderMode[options.shading.upper()]


class PrivateRandomState:
    """Seeded states for the global generators, which replace the user's only while RLBench runs.

    RLBench draws from NumPy's global generator, and in `setup_chess` from Python's too.
    """

    def __init__(self, seed: int) -> None:
        self._numpy_state, self._python_state = np.random.RandomState(seed), random.Random(seed).getstate()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Put these states in the global generators for a while, and then put the user's back."""
        callers_state = random.getstate()
        random.setstate(self._python_state)
        try:
            with as_global_random(self._numpy_state):
                yield
        finally:
            self._python_state = random.getstate()
            random.setstate(callers_state)


class CoppeliaSession:
    """A running CoppeliaSim with one task loaded. `close()` shuts it down.

    RLBench removes the cameras that are off at launch. So they are on then, and are switched off afterwards,
    so that they render only when an image is asked for.
    """

    def __init__(self, name: str, task_class: type, options: ArmOptions) -> None:
        if not options.headless:
            require_display()
        rlbench, self.has_cameras = import_module("rlbench"), not missing_display()
        mode = render_mode(options)
        cameras = {f"{camera}_camera": rlbench.CameraConfig(render_mode=mode) for camera in CAMERAS}
        config = rlbench.ObservationConfig(**cameras)
        config.set_all_low_dim(True)
        config.set_all_high_dim(self.has_cameras)
        action_mode = ArmThenGripper(options)
        environment = rlbench.Environment(action_mode, obs_config=config, headless=options.headless)
        # Qt aborts if it finds no display, or if it loads the plug-ins that importing OpenCV points it to.
        qt = {"QT_QPA_PLATFORM_PLUGIN_PATH": os.environ["COPPELIASIM_ROOT"]}
        if not self.has_cameras:
            qt["QT_QPA_PLATFORM"] = "offscreen"
        self.random = PrivateRandomState(0)
        _claim(name)
        self.close = finalize_unless_forked(self, _shut_down, environment, name)
        try:
            with temporary_environ(qt), self.random.installed():
                environment.launch()
                config.set_all_high_dim(False)
                self._task = environment.get_task(task_class)
        except BaseException:
            with contextlib.suppress(Exception):  # the first error says more
                self.close()
            raise

    def check_open(self) -> None:
        """Raise RuntimeError if the simulator has shut down, since a call into it would crash."""
        if not self.close.alive:
            raise RuntimeError("This env is closed, and its CoppeliaSim has shut down.")

    @property
    def task(self) -> Any:
        """RLBench's `TaskEnvironment`."""
        self.check_open()
        return self._task

    @property
    def scene(self) -> RLBenchScene:
        return self.task._scene
