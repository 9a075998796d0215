"""`replace_gl`, and the list of what it patches."""

import collections
import functools
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from envwrap.core.environ import temporary_environ
from envwrap.render.mujoco.gl import patching, short_cuts
from envwrap.render.mujoco.gl.contexts import DmControlContext, GLContext
from envwrap.render.mujoco.gl.patching import Patch

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")

_replaced = False


def replace_gl() -> None:
    """Make MuJoCo draw with envwrap's renderer, here and in the Python processes that this one starts.

    Call it before or after importing MuJoCo, and before making envs or renderers: a GL context that exists
    already keeps OpenGL, and so does a window. `MUJOCO_GL` is ignored from here on. It says on stderr that it
    is on. It cannot be undone, and a second call does nothing.
    """
    global _replaced
    if not _replaced:
        _replaced = True
        patching.install(_PATCHES)
    if _STARTUP not in sys.path:  # some programs, as envwrap's workers do, give a child this as PYTHONPATH
        sys.path.insert(1, _STARTUP)
    if _STARTUP not in _python_path():
        os.environ["PYTHONPATH"] = python_path_with_stand_in()
        announce()


def is_gl_replaced() -> bool:
    """Return whether `replace_gl` has been called, here or in a parent process."""
    return _replaced


def announce() -> None:
    """Say that the stand-in is on."""
    print("envwrap: MuJoCo draws with envwrap's renderer, in place of OpenGL.", file=sys.stderr, flush=True)


def _python_path() -> list[str]:
    listed = os.environ.get("PYTHONPATH")
    return listed.split(os.pathsep) if listed else []


def python_path_with_stand_in() -> str:
    """Return the PYTHONPATH under which a new process calls `replace_gl` as it starts."""
    return os.pathsep.join(dict.fromkeys([_STARTUP, *_python_path()]))


def python_path_with_real_gl() -> str:
    """Return the PYTHONPATH under which a new process uses OpenGL, even if this one does not."""
    return os.pathsep.join(folder for folder in _python_path() if folder != _STARTUP)


def _without_backend(run: Callable[[], None]) -> None:
    """Run a module that would load the GL backend which `MUJOCO_GL` names."""
    with temporary_environ({"MUJOCO_GL": "disable"}):
        run()


def _set_context_class(name: str, module: Any) -> None:
    if real := vars(module).get(name):
        patching.rebind([(real, GLContext)])
    setattr(module, name, GLContext)


def _context_module(class_name: str) -> Patch:
    """Return the patch for a module that loads a GL driver to define one class."""
    return Patch(functools.partial(_set_context_class, class_name), load=patching.skip)


def _patch_mujoco(mujoco: Any) -> None:
    from envwrap.render.mujoco.gl import calls

    patching.rebind(calls.replacements())
    _set_context_class("GLContext", mujoco)


def _patch_dm_control(render: Any) -> None:
    render.Renderer, render.BACKEND, render.USING_GPU = DmControlContext, "envwrap", False


def _refuse_dm_control_viewer(application: Any) -> None:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise RuntimeError(
            "dm_control's viewer needs OpenGL. Run it without `envwrap run` and envwrap.replace_gl(), "
            "or use mujoco.viewer."
        )

    application.Application.__init__ = refuse


def _accept_any_backend(rendering: Any) -> None:
    """Patch Gymnasium or Gym, which look `MUJOCO_GL` up in a table of their own."""
    if hasattr(rendering, "_ALL_RENDERERS"):
        rendering._ALL_RENDERERS = collections.defaultdict(lambda: GLContext, egl=GLContext)


def _patch_gymnasium(rendering: Any) -> None:
    _accept_any_backend(rendering)
    short_cuts.skip_gymnasium_depth(rendering.OffScreenViewer)


_PATCHES = {
    "mujoco": Patch(_patch_mujoco, load=_without_backend),
    "mujoco.gl_context": Patch(functools.partial(_set_context_class, "GLContext")),
    "mujoco.rendering.classic.gl_context": Patch(functools.partial(_set_context_class, "GLContext")),
    **{f"mujoco.{backend}": _context_module("GLContext") for backend in ("egl", "osmesa", "glfw", "cgl")},
    "dm_control._render": Patch(_patch_dm_control, load=_without_backend),
    "dm_control.mujoco.engine": Patch(short_cuts.keep_dm_control_cameras),
    "dm_control.viewer.application": Patch(_refuse_dm_control_viewer),
    "gymnasium.envs.mujoco.mujoco_rendering": Patch(_patch_gymnasium),
    "gym.envs.mujoco.mujoco_rendering": Patch(_accept_any_backend),
    "robosuite.renderers.context.egl_context": _context_module("EGLGLContext"),
    "robosuite.renderers.context.osmesa_context": _context_module("OSMesaGLContext"),
    "robosuite.renderers.context.glfw_context": _context_module("GLFWGLContext"),
}
