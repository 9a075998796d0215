"""Imports MuJoCo, also on a machine where OpenGL is broken."""

from typing import Any

from envwrap.core.environ import temporary_environ

NO_GL = {"MUJOCO_GL": "disable"}


def _import_mujoco() -> Any:
    """Import MuJoCo with the user's GL backend, or with none if that backend cannot be loaded."""
    try:
        import mujoco
    except (AttributeError, OSError):  # how PyOpenGL reports a missing library
        with temporary_environ(NO_GL):
            import mujoco
    return mujoco


mujoco = _import_mujoco()
