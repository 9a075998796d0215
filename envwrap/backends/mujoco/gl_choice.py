"""Finds a GL backend that works."""

import functools
import os
import re
import sys

from envwrap.backends.dm_control_internals import gl_context_class
from envwrap.core.environ import Trial, try_in_new_process
from envwrap.render.mujoco.gl.switch import is_gl_replaced, python_path_with_real_gl

# The Debian packages that each backend needs.
PACKAGES = {
    "egl": "libegl1 libegl-mesa0 libgl1-mesa-dri libgl1",
    "osmesa": "libosmesa6",
    "glfw": "libgl1 libglx-mesa0",
}
_TRIAL = """
from dm_control import mujoco
physics = mujoco.Physics.from_xml_string("<mujoco/>")
physics.render(8, 8)
physics.free()
"""
_DRIVER_TRIAL = """
import mujoco
with mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8):
    from OpenGL import GL
    print(GL.glGetString(GL.GL_RENDERER).decode())
"""
_SOFTWARE = re.compile(
    "llvmpipe|softpipe|swrast|swiftshader|software|GDI Generic|Basic Render", re.IGNORECASE
)


def has_display() -> bool:
    """Return whether there may be a display for GLFW. Only Linux is checked."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@functools.cache
def failure_of(backend: str) -> str | None:
    """Return why a backend cannot render, or None if it can.

    It is tried in a new process, since PyOpenGL can bind to only one backend in each.
    """
    return _try_on(backend, _TRIAL).failure


def driver_of(backend: str) -> Trial:
    """Ask a backend for its driver's name, in a new process. This needs no dm_control."""
    return _try_on(backend, _DRIVER_TRIAL)


def is_software(driver: str) -> bool:
    """Return whether a driver of that name draws on the CPU."""
    return bool(_SOFTWARE.search(driver))


def _try_on(backend: str, code: str) -> Trial:
    return try_in_new_process(code, MUJOCO_GL=backend, PYTHONPATH=python_path_with_real_gl())


def require_real_gl() -> None:
    """Raise RuntimeError if envwrap stands in for OpenGL, so that its frames never pass for OpenGL's."""
    if is_gl_replaced():
        raise RuntimeError(
            'renderer="native" needs OpenGL, which `envwrap run` or envwrap.replace_gl() has replaced in '
            'this process. Run without that, or use renderer="fast".'
        )


def no_gl_error(failures: dict[str, str]) -> RuntimeError:
    """Return the error that says why each backend failed, and what to install."""
    tried = "; ".join(f"{backend} ({reason})" for backend, reason in failures.items())
    packages = next((PACKAGES[name] for name in failures if name in PACKAGES), PACKAGES["osmesa"])
    chosen = os.environ.get("MUJOCO_GL")
    return RuntimeError(
        f'renderer="native" needs OpenGL, and none works. Tried: {tried}. '
        + (f"MUJOCO_GL={chosen} rules out the others. " if chosen else "")
        + f'Install it with `apt-get install {packages}`, or use renderer="fast", which needs none.'
    )


def open_context(max_width: int, max_height: int) -> object:
    """Return a GL context of the backend in `MUJOCO_GL`, or else of the first that works."""
    chosen = os.environ.get("MUJOCO_GL")
    failures = {}
    for backend in [chosen] if chosen else ["egl", "osmesa"]:
        failure = failure_of(backend)
        if failure is None:
            return gl_context_class(backend)(max_width=max_width, max_height=max_height)
        failures[backend] = failure
    raise no_gl_error(failures)
