"""Imports MuJoCo, also on a machine where OpenGL is broken."""

from typing import Any, TypeAlias

from envwrap.core.environ import temporary_environ
from envwrap.core.tracebacks import drop_pyopengl_tracebacks
from envwrap.render.mujoco.versions import version_error

# MuJoCo has no type information, so these names only tell the reader.
MjModel: TypeAlias = Any
MjData: TypeAlias = Any
MjvOption: TypeAlias = Any
MjvScene: TypeAlias = Any

NO_GL = {"MUJOCO_GL": "disable"}


def _import_mujoco() -> Any:
    """Import MuJoCo with the user's GL backend, or with none if that backend cannot be loaded."""
    try:
        import mujoco
    except ModuleNotFoundError as error:
        raise version_error(f"MuJoCo cannot be imported ({error})") from error
    except (AttributeError, OSError):  # how PyOpenGL reports a missing library
        with temporary_environ(NO_GL):
            import mujoco
    return mujoco


mujoco = _import_mujoco()
drop_pyopengl_tracebacks()
