"""Freeing the call stacks that another library keeps alive."""

import sys


def drop_pyopengl_tracebacks() -> None:
    """Take the tracebacks from the errors that PyOpenGL keeps of its optional imports.

    A traceback holds each caller of that import with its variables, and so the first env of a process.
    """
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "OpenGL":
            for value in list(getattr(module, "__dict__", {}).values()):
                if issubclass(type(value), BaseException):
                    value.__traceback__ = None
