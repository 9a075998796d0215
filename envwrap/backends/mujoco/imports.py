"""MuJoCo and dm_control, imported so that a machine without GL can use them.

Both pick a GL backend while they are imported, and die if it is broken. Here the choice waits for the first
native frame.
"""

import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from envwrap.backends.mujoco.gl_choice import has_display, open_context


@contextlib.contextmanager
def _without_gl() -> Iterator[None]:
    chosen = os.environ.get("MUJOCO_GL")
    os.environ["MUJOCO_GL"] = "disable"
    try:
        yield
    finally:
        del os.environ["MUJOCO_GL"]
        if chosen is not None:
            os.environ["MUJOCO_GL"] = chosen


def _import_mujoco() -> Any:
    try:
        return importlib.import_module("mujoco")
    except (AttributeError, OSError):  # how PyOpenGL reports a missing library
        with _without_gl():
            return importlib.import_module("mujoco")


def _import_dm_control() -> None:
    if "dm_control._render" in sys.modules:
        return
    if os.environ.get("MUJOCO_GL") or has_display():
        with contextlib.suppress(ImportError, AttributeError, OSError, RuntimeError):
            importlib.import_module("dm_control._render")
            return
    with _without_gl():
        contexts: Any = importlib.import_module("dm_control._render")
    contexts.Renderer = open_context


@contextlib.contextmanager
def without_deprecation_notices() -> Iterator[None]:
    """dm_control's own XML files use attributes that MuJoCo has deprecated, which users cannot mend."""

    def is_news(record: logging.LogRecord) -> bool:
        return "is deprecated" not in record.getMessage()

    logging.getLogger("absl").addFilter(is_news)
    try:
        yield
    finally:
        logging.getLogger("absl").removeFilter(is_news)


def dm_control_module(name: str) -> Any:
    """A part of dm_control, which an import statement might load before this module has dealt with GL."""
    return importlib.import_module(f"dm_control.{name}")


mujoco = _import_mujoco()
_import_dm_control()
