"""Deals with what users do to a live `Physics`: edits to its model or data, and reloads."""

import numpy as np

from envwrap.backends.dm_control_internals import Physics
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.backends.mujoco.simulator import MujocoSimulator
from envwrap.core.arrays import Floats

_FULL_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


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


def _full_state(physics: Physics) -> Floats:
    state = np.empty(mujoco.mj_stateSize(physics.model.ptr, _FULL_STATE))
    mujoco.mj_getState(physics.model.ptr, physics.data.ptr, state, _FULL_STATE)
    return state


def take_edits(env: MujocoSimulator, edited: Physics) -> None:
    """Make the edits in an env that were made in a copy of its `Physics`.

    Raises:
        ValueError: If `edited` is of another model.
    """
    fields, own = ModelChanges(edited.model.ptr).fields, env.model_changes.fields
    if fields.keys() != own.keys() or any(fields[name].shape != own[name].shape for name in own):
        raise ValueError("This physics is of another model. Edit the env's own, or use envwrap.wrap.")
    # Copying a `Physics` runs the solver again, so only what differs from another copy is an edit.
    wanted, unedited = _full_state(edited), _full_state(env.physics.copy())
    state = np.where(wanted != unedited, wanted, _full_state(env.physics))
    env.model_changes.write(fields)
    mujoco.mj_setState(env.sims.model, env.sims.datas[0], state, _FULL_STATE)
