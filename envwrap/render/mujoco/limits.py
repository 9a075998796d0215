"""Warnings about what the fast renderer leaves out. This module imports neither MuJoCo nor Numba."""

import enum
import warnings

_warned: set[str] = set()


class Limit(enum.IntFlag):
    """A part of a scene that is not rendered as OpenGL would. Compiled code reports these bits."""

    LABELS = enum.auto()
    WIREFRAME = enum.auto()
    COARSE_SHADOWS = enum.auto()
    SKEWED_GEOM = enum.auto()
    CUBE_MAP_WITH_UVS = enum.auto()
    ENDLESS_CUBE_MAP = enum.auto()
    INSIDE_OUT = enum.auto()


_MESSAGES = {
    Limit.LABELS: "envwrap's renderer leaves out text, such as labels and overlays.",
    Limit.WIREFRAME: "envwrap's renderer ignores mjRND_WIREFRAME, and draws solid surfaces.",
    Limit.COARSE_SHADOWS: "envwrap's renderer draws sharp shadows. At this `shadowsize`, GL's are blocky.",
    Limit.SKEWED_GEOM: "envwrap's renderer leaves out a geom whose `mat` is not a rotation.",
    Limit.CUBE_MAP_WITH_UVS: (
        "A mesh with texture coordinates has a cube texture. envwrap's renderer wraps that around the mesh, "
        "but OpenGL shows whichever 2D texture it used last."
    ),
    Limit.ENDLESS_CUBE_MAP: (
        "An endless plane has a cube texture with `texuniform`. OpenGL leaves its colour undefined, so "
        "envwrap's renderer may show another."
    ),
    Limit.INSIDE_OUT: (
        "A geom has a negative size or a mirrored `mat`. OpenGL turns it inside out, and envwrap's renderer "
        "does not."
    ),
}


def warn_once(message: str) -> None:
    """Give a warning, unless this process has already given the same."""
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, stacklevel=2)


def warn_of(limits: int) -> None:
    """Warn once of each `Limit` whose bit is set."""
    for limit, message in _MESSAGES.items():
        if limits & limit.value:
            warn_once(message)
