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
from envwrap.core.environ import temporary_environ
from envwrap.render.mujoco.imports import NO_GL
from envwrap.render.mujoco.imports import mujoco as mujoco


def _import_dm_control() -> None:
    if "dm_control._render" in sys.modules:
        return
    if os.environ.get("MUJOCO_GL") or has_display():
        with contextlib.suppress(ImportError, AttributeError, OSError, RuntimeError):
            importlib.import_module("dm_control._render")
            return
    with temporary_environ(NO_GL):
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


_import_dm_control()
