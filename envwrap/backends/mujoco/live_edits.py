"""Deals with what users do to a live `Physics`: edits to its model or data, and reloads."""

import contextlib
import ctypes
from collections.abc import Iterator

from envwrap.backends.dm_control_internals import Physics
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.render.mujoco.c_api import LIBRARY

_CALLBACKS = [
    ctypes.c_size_t.in_dll(LIBRARY, f"mjcb_{name}")
    for name in ("control", "passive", "sensor", "contactfilter", "act_dyn", "act_gain", "act_bias")
]
_FIRST, *_, _LAST = sorted(map(ctypes.addressof, _CALLBACKS))
CALLBACK_MEMORY = (ctypes.c_char * (_LAST + ctypes.sizeof(ctypes.c_size_t) - _FIRST)).from_address(_FIRST)
"""A live view of the memory in which those lie. It changes if one is set."""


def has_callbacks() -> bool:
    """Return whether MuJoCo has a callback for the physics. Kernels would call it at other moments."""
    return any(_CALLBACKS)


@contextlib.contextmanager
def without_callbacks() -> Iterator[None]:
    """Take those callbacks away for a `with` block. MuJoCo cannot compile a model while one is in Python."""
    addresses = [callback.value for callback in _CALLBACKS]
    try:
        for callback in _CALLBACKS:
            callback.value = 0
        yield
    finally:
        for callback, address in zip(_CALLBACKS, addresses, strict=True):
            callback.value = address


def refuse_reloaded_physics(env: MujocoSimulator) -> None:
    """Raise if an env's `Physics` no longer holds the simulation that the env renders and saves."""
    if env.physics.data.ptr is not env.sims.datas[0]:
        raise RuntimeError("The physics was reloaded. Change its model in place, or use envwrap.wrap.")


def apply_pending_edits(physics: Physics) -> None:
    """Recompute what MuJoCo derives from positions and velocities. Without an edit, nothing changes.

    dm_control's step starts from what the step before derived, so an edit acts one physics step late. A
    snapshot cannot hold that lag, so it is removed from the env too, and both go on alike.
    """
    if physics.legacy_step:
        mujoco.mj_fwdPosition(physics.model.ptr, physics.data.ptr)
        mujoco.mj_fwdVelocity(physics.model.ptr, physics.data.ptr)
