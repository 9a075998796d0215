"""Switches the stand-in for OpenGL on as Python starts.

Any Python that the program starts runs this, also an old one or one without envwrap.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _replace_gl() -> None:
    try:
        from envwrap.render.mujoco.gl.switch import replace_gl
    except (ImportError, SyntaxError):
        if importlib.util.find_spec("mujoco"):
            sys.stderr.write("envwrap: " + sys.executable + " cannot import envwrap, so it uses OpenGL.\n")
    else:
        replace_gl()


def _run_hidden_sitecustomize() -> None:
    """Run the `sitecustomize` that Python would have found without this one, if there is one."""
    after = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec(__name__, after)
    if spec and spec.loader:
        module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    _replace_gl()
    _run_hidden_sitecustomize()
