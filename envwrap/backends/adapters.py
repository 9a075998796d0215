"""Choosing the adapter for an environment of another interface."""

import sys

import dm_env

from envwrap.backends.dm_env_adapter import FromDmEnv
from envwrap.core.simulator import Env


def from_dm_env(source: dm_env.Environment) -> Env:
    """Return a dm_env environment as a Gymnasium one. One of dm_control's also gets envwrap's cameras."""
    engine = sys.modules.get("dm_control.mujoco.engine")  # if it is not loaded, this is not one of its envs
    physics = getattr(source, "physics", None)
    if not (engine and isinstance(physics, engine.Physics) and hasattr(source, "control_timestep")):
        return FromDmEnv(source)
    from envwrap.backends.dmc.wrapped_env import WrappedControlEnv

    return WrappedControlEnv(source)
