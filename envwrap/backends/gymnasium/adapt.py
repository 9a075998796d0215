"""Choosing the layer that goes around a Gymnasium env. MuJoCo is imported only if the env has done so."""

import contextlib
import sys
from collections.abc import Iterator

from envwrap.backends.gymnasium.saved_env import SavedEnv
from envwrap.core.simulator import Env, layers


def adapt(env: Env, renderer: str | None, by_id: bool = False) -> Env:
    """Return an env inside the layer that suits it, or as it is if it needs none.

    An env on MuJoCo gets cameras and snapshots. Any other gets snapshots if it was made `by_id`.
    `renderer` makes the images that the env asks for meanwhile.
    """
    if any(type(layer).__module__.startswith("envwrap.") for layer in layers(env)):
        return env
    if "mujoco" in sys.modules:
        from envwrap.backends.gymnasium.mujoco_env import MujocoEnv, find_simulation

        with drawing_with(renderer):
            if path := find_simulation(env, may_reset=by_id):
                return MujocoEnv(env, path, isolated=by_id)
    return SavedEnv(env, isolated=True) if by_id else env


@contextlib.contextmanager
def drawing_with(renderer: str | None) -> Iterator[None]:
    """Let a renderer make the MuJoCo images that are asked for in a `with` block. None changes nothing."""
    if renderer is None or "mujoco" not in sys.modules:
        yield
        return
    from envwrap.backends.gymnasium.painter import Painter
    from envwrap.backends.gymnasium.redirect import redirecting

    with contextlib.closing(Painter(renderer)) as painter, redirecting(painter):
        yield
