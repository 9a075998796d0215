"""Stand-ins for the classes that open a GL context, and the question of whether a window is being drawn."""

import contextlib
import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")

_EGL_DRAW = 0x3059
# For each library, the call that gives the surface which this thread draws on.
_SURFACE_QUERIES = (
    ("libGLX.so.0", "glXGetCurrentDrawable", ()),
    ("libGL.so.1", "glXGetCurrentDrawable", ()),
    ("libEGL.so.1", "eglGetCurrentSurface", (_EGL_DRAW,)),
)

_thread = threading.local()


def _current_window() -> int:
    """Return a number for the window whose real GL context is current in this thread, or else 0."""
    if glfw := sys.modules.get("glfw"):
        with warnings.catch_warnings(), contextlib.suppress(glfw.GLFWError):
            warnings.simplefilter("ignore")  # it complains if it has not been initialised
            if window := glfw.get_current_context():
                # A hidden window is the usual way to get a context for offscreen images.
                return ctypes.addressof(window.contents) * bool(glfw.get_window_attrib(window, glfw.VISIBLE))
    for library, name, arguments in _SURFACE_QUERIES if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):  # the library is not loaded, so it has no window
            query = getattr(ctypes.CDLL(library, os.RTLD_NOLOAD), name)
            query.restype = ctypes.c_size_t
            if surface := query(*arguments):
                return int(surface)
    return 0


def is_for_window() -> bool:
    """Return whether the `MjrContext` that is being made is for a window, and so needs real GL.

    It is if a window's context is current, unless a `GLContext` was opened for it while that was so.
    """
    behind_stand_in = vars(_thread).pop("window", 0)
    return _current_window() not in (0, behind_stand_in)


class GLContext:
    """Stands in for MuJoCo's and robosuite's classes of GL contexts. There is nothing to open or to free."""

    def __init__(self, max_width: int = 0, max_height: int = 0, device_id: int = 0) -> None:
        _thread.window = _current_window()

    def make_current(self) -> None:
        pass

    def as_current(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def free(self) -> None:
        pass


class DmControlContext:
    """Stands in for dm_control's classes of GL contexts. Calls run in the caller's thread, one at a time."""

    terminated = False

    def __init__(self, max_width: int, max_height: int) -> None:
        GLContext()
        self.lock = threading.RLock()
        self.cameras: dict[tuple[object, ...], Any] = {}
        """dm_control's `Camera` objects and their eyes, which `short_cuts` keeps for `physics.render`."""
        self._kept: list[object] = []

    @property
    def thread(self) -> threading.Thread:
        return threading.current_thread()

    @contextlib.contextmanager
    def make_current(self) -> Iterator[Self]:
        with self.lock:
            yield self

    def call(self, function: Callable[..., T], /, *arguments: object, **keywords: object) -> T:
        return function(*arguments, **keywords)

    def to_pixels(self, buffer: Any) -> Any:
        """Turn an image that has its bottom row first upright."""
        return buffer[::-1]

    def keep_alive(self, value: object) -> None:
        self._kept.append(value)

    def dont_keep_alive(self, value: object) -> None:
        self._kept = [kept for kept in self._kept if kept is not value]

    def increment_refcount(self) -> None:
        pass

    def decrement_refcount(self) -> None:
        pass

    def free(self) -> None:
        self.cameras.clear()
