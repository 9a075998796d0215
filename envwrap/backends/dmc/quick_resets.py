"""Resets an env of a batch with dm_control's own code, but with less physics in the calling thread."""

import contextlib
from collections.abc import Callable, Iterator

from envwrap.backends.dm_control_internals import Physics, without_new_gl_context
from envwrap.backends.dmc.suite_env import SuiteEnv
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.simulator import raise_physics_error

# Their resets try poses until one has no contact, and read nothing but positions and the number of contacts.
_TRYING_POSES = ("ball_in_cup", "finger", "humanoid", "humanoid_CMU", "manipulator", "quadruped", "stacker")


@contextlib.contextmanager
def _with_methods(physics: Physics, **methods: Callable[..., object]) -> Iterator[None]:
    """Replace some methods of a `Physics` for a while."""
    vars(physics).update(methods)
    try:
        yield
    finally:
        for name in methods:
            delattr(physics, name)


def start_episode_unsettled(env: SuiteEnv, domain: str) -> int:
    """Start an episode, but skip any physics steps at the end of the reset, and return their number.

    The batch then takes those steps on its threads.
    """
    physics, model, data = env.physics, env.sims.model, env.sims.datas[0]
    step_counts: list[int] = []

    def clear() -> None:
        mujoco.mj_resetData(model, data)

    def find_contacts() -> None:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)

    if domain == "cheetah":  # no other reset ends with physics steps
        physics.reset()
        with _with_methods(physics, step=lambda nstep: step_counts.append(nstep)):
            env.task.initialize_episode(physics)
    elif domain in _TRYING_POSES:
        with (
            raise_physics_error(" during a reset"),
            without_new_gl_context(physics),
            physics.reset_context(),
            _with_methods(physics, reset=clear, after_reset=find_contacts),
        ):
            env.task.initialize_episode(physics)
    else:
        env.start_episode()
    return sum(step_counts)
