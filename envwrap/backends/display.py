"""Whether a window can open. PyBullet and CoppeliaSim end the process if theirs cannot."""

import ctypes
import ctypes.util
import os
import sys

_THIS_MACHINE = ("", "unix", "localhost")


def _answers() -> bool:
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
    """Why there is no X server. One on another machine is taken on trust."""
    if sys.platform != "linux":
        return None
    display = os.environ.get("DISPLAY")
    if not display:
        return "DISPLAY is not set"
    if display.rpartition(":")[0] in _THIS_MACHINE and not _answers():
        return f"no X server answers at DISPLAY={display}"
    return None


def require_display(who_needs: str = "headless=False needs", instead: str = "headless=True") -> None:
    if cause := missing_display():
        raise RuntimeError(
            f"{who_needs} an X server with OpenGL, and {cause}. Install one with `apt-get install xvfb` and "
            f"start Python with `xvfb-run -a python ...`, or use {instead}."
        )
