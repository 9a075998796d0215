"""Choosing the OpenGL that a new process compares with."""

from envwrap.backends.mujoco import gl_choice
from envwrap_tests.support.helpers import lacking


def working_gl_backend():
    """A value of MUJOCO_GL that works here. Without one, the test is skipped."""
    working = (backend for backend in ("egl", "osmesa") if not gl_choice.failure_of(backend))
    return next(working, None) or lacking("no OpenGL backend works here")
