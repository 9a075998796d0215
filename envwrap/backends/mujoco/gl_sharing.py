"""Lets any thread use dm_control's GL contexts, and keeps forks away from them. It uses private API."""

import contextlib
import functools
import importlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

from envwrap.backends.dm_control_internals import GL_MODULE, Physics, free_gl_context, has_gl_context
from envwrap.core.forks import ForkGuard
from envwrap.core.tracebacks import drop_pyopengl_tracebacks

_with_contexts: "weakref.WeakSet[Physics]" = weakref.WeakSet()
_inherited: list[object] = []  # in a fork, the parent's objects in OpenGL, which must never be freed
_first_process: ForkGuard | None = None  # the one that opened the first context


def share_context(physics: Physics) -> None:
    """Let the GL context of `physics` pass from thread to thread, and see that it is freed in time."""
    global _first_process
    if _first_process is None:
        _first_process = ForkGuard()
        drop_pyopengl_tracebacks()
        # Contexts are freed on dm_control's thread, which has gone by the time that `atexit` runs.
        threading._register_atexit(_free_all_contexts)  # type: ignore[attr-defined]
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_disown_contexts)
    _with_contexts.add(physics)
    context = physics.contexts.gl
    if context.__class__.__name__ in ("EGLContext", "GLFWContext"):  # OSMesa's has a thread of its own
        context.__class__ = _released_after_use(context.__class__)
        with context.make_current():  # it has been current since it was made
            pass


def refuse_in_fork() -> None:
    """Raise RuntimeError in a fork of a process that has used OpenGL, where rendering would hang."""
    if _first_process and _first_process.forked() and not _driver_has_no_threads():
        _refuse()


def _refuse() -> NoReturn:
    raise RuntimeError(
        'renderer="native" cannot work in a fork of a process that has used OpenGL. Start the process with '
        '"spawn", or use envwrap.make_vec or renderer="fast".'
    )


def _driver_has_no_threads() -> bool:
    """Return whether Mesa has been told to render in the calling thread, which a fork has too."""
    return os.environ.get("LP_NUM_THREADS") == "0"


def _free_all_contexts() -> None:
    for physics in list(_with_contexts):
        free_gl_context(physics)


def _disown_contexts() -> None:
    """In a new fork, mark the parent's contexts as freed. Freeing them would wait for absent threads."""
    executors: Any = importlib.import_module(f"{GL_MODULE}.executor.render_executor")
    executors._THREAD_POOL_EXECUTOR_POOL = executors._ThreadPoolExecutorPool()
    for context in [physics.contexts.gl for physics in _with_contexts if has_gl_context(physics)]:
        executor = context._render_executor
        if isinstance(executor, executors.OffloadingRenderExecutor) or not _driver_has_no_threads():
            _inherited.extend(context._patients)
            executor._mutex, executor._terminated = threading.RLock(), True
            context.make_current = _refuse


@functools.cache
def _released_after_use(kind: Any) -> type:
    """Return a subclass of contexts that are current only inside `make_current`.

    dm_control leaves a context current, and then no other thread may use it.
    """
    base = importlib.import_module(f"{GL_MODULE}.base")

    @contextlib.contextmanager
    def make_current(context: Any) -> Iterator[Any]:
        executor = context._render_executor
        with executor._mutex:
            is_outermost, context.is_in_use = not context.is_in_use, True
            try:
                with kind.make_current(context) as calls:
                    yield calls
            finally:
                if is_outermost:
                    context.is_in_use = False
                    if not executor.terminated:
                        _release_current_context(kind)
                    current = base._CURRENT_CONTEXT_FOR_THREAD.pop(threading.current_thread(), None)
                    base._CURRENT_THREAD_FOR_CONTEXT.pop(current, None)

    return type(f"Shared{kind.__name__}", (kind,), {"make_current": make_current, "is_in_use": False})


def _release_current_context(kind: type) -> None:
    module = importlib.import_module(kind.__module__)
    if egl := getattr(module, "EGL", None):
        egl.eglMakeCurrent(module.EGL_DISPLAY, egl.EGL_NO_SURFACE, egl.EGL_NO_SURFACE, egl.EGL_NO_CONTEXT)
    else:
        module.glfw.make_context_current(None)
