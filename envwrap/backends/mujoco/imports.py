"""Imports MuJoCo and dm_control so that they work without OpenGL, and checks that they fit each other.

Both choose a GL backend when they are imported, and fail if it is broken. Here the choice waits until the
native renderer is first used. Backends must therefore import both through this module.
"""

import contextlib
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import Any

from envwrap.backends.dm_control_internals import GL_MODULE, check_arrays, replace_gl_context_factory
from envwrap.backends.mujoco.gl_choice import has_display, open_context
from envwrap.core.environ import temporary_environ
from envwrap.render.mujoco.gl.switch import is_gl_replaced
from envwrap.render.mujoco.imports import NO_GL, MjData, MjModel, MjvOption, mujoco
from envwrap.render.mujoco.versions import as_version_error

__all__ = ["MjData", "MjModel", "MjvOption", "dm_control_module", "mujoco", "without_harmless_notices"]

_HARMLESS_NOTICES = (
    "is deprecated",  # an attribute in dm_control's own XML
    "Failed to converge after",  # a reset's inverse kinematics, which tries again and raises if it gives up
)


def dm_control_module(name: str) -> Any:
    """Import and return a part of dm_control. A plain import could run before `_set_up_gl` has."""
    return importlib.import_module(f"dm_control.{name}")


@contextlib.contextmanager
def without_harmless_notices() -> Iterator[None]:
    """Hide those of dm_control's warnings that users can do nothing about, and need not."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return not any(notice in record.getMessage() for notice in _HARMLESS_NOTICES)

    logging.getLogger("absl").addFilter(is_wanted)
    try:
        yield
    finally:
        logging.getLogger("absl").removeFilter(is_wanted)


def _set_up_gl() -> None:
    """Let dm_control choose its GL backend where that works, and otherwise leave it to `open_context`."""
    if GL_MODULE in sys.modules or is_gl_replaced():
        return
    if os.environ.get("MUJOCO_GL") or has_display():
        with contextlib.suppress(ImportError, AttributeError, OSError, RuntimeError):
            importlib.import_module(GL_MODULE)
            return
    with temporary_environ(NO_GL), as_version_error("dm_control cannot be imported"):
        importlib.import_module(GL_MODULE)
    replace_gl_context_factory(open_context)


_set_up_gl()
with as_version_error("this dm_control is made for another MuJoCo"):
    check_arrays(dm_control_module("mujoco.wrapper"))
