"""Checks whether a window can open. PyBullet and CoppeliaSim end the process if theirs cannot."""

import ctypes
import ctypes.util
import os
import sys

_THIS_MACHINE = ("", "unix", "localhost")


def _x_server_answers() -> bool:
    """Return whether a connection to the X server at `DISPLAY` succeeds."""
    library = ctypes.util.find_library("X11")
    if not library:
        return False
    x11 = ctypes.CDLL(library)
    x11.XOpenDisplay.restype = ctypes.c_void_p
    display = x11.XOpenDisplay(None)
    if display:
        x11.XCloseDisplay(ctypes.c_void_p(display))
    return bool(display)


def missing_display() -> str | None:
    """Return why there is no X server, or None if there is one. One on another machine is not checked."""
    if sys.platform != "linux":
        return None
    display = os.environ.get("DISPLAY")
    if not display:
        return "DISPLAY is not set"
    if display.rpartition(":")[0] in _THIS_MACHINE and not _x_server_answers():
        return f"no X server answers at DISPLAY={display}"
    return None


def require_display(who_needs: str = "headless=False needs", instead: str = "headless=True") -> None:
    """Raise RuntimeError if there is no X server. The arguments are the message's start and its remedy."""
    if cause := missing_display():
        raise RuntimeError(
            f"{who_needs} an X server with OpenGL, and {cause}. Install one with `apt-get install xvfb` and "
            f"start Python with `xvfb-run -a python ...`, or use {instead}."
        )
