"""Resets an env of a batch with dm_control's own code, but with less physics in the calling thread."""

import contextlib
from collections.abc import Callable, Iterator

from envwrap.backends.dm_control_internals import Physics, without_new_gl_context
from envwrap.backends.dmc.suite_env import SuiteEnv
from envwrap.backends.mujoco.imports import MjData, MjModel, mujoco
from envwrap.backends.mujoco.live_edits import refuse_reloaded_physics
from envwrap.backends.mujoco.simulator import raise_physics_error

# Their resets try poses until one has no contact, and read nothing but positions and the number of contacts.
_TRYING_POSES = ("ball_in_cup", "finger", "humanoid", "humanoid_CMU", "manipulator", "quadruped", "stacker")
_NO_ACTUATION = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)


@contextlib.contextmanager
def _with_methods(physics: Physics, **methods: Callable[..., object]) -> Iterator[None]:
    """Replace some methods of a `Physics` for a while."""
    for name, method in methods.items():
        setattr(physics, name, method)
    try:
        yield
    finally:
        for name in methods:
            delattr(physics, name)


def forward_without_actuation(model: MjModel, data: MjData) -> None:
    """Do what dm_control's `after_reset` does, but for its check of MuJoCo's warnings."""
    options = model.opt
    flags = options.disableflags
    options.disableflags = flags | _NO_ACTUATION
    try:
        mujoco.mj_forward(model, data)
    finally:
        options.disableflags = flags


def start_episode_unsettled(env: SuiteEnv, domain: str) -> int:
    """Start an episode, but skip any physics steps at the end of the reset, and return their number.

    The batch then takes those steps on its threads.
    """
    if domain == "jaco":  # its reset is Composer's, which reads more
        env.start_episode()
        return 0
    refuse_reloaded_physics(env)
    physics, model, data = env.physics, env.sims.model, env.sims.datas[0]
    mujoco.mj_resetData(model, data)
    if domain == "cheetah":  # no other reset ends with physics steps
        step_counts: list[int] = []
        forward_without_actuation(model, data)
        with _with_methods(physics, step=lambda nstep: step_counts.append(nstep)):
            env.task.initialize_episode(physics)
        return sum(step_counts)

    def clear() -> None:
        mujoco.mj_resetData(model, data)

    def find_contacts() -> None:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)

    mujoco.mj_kinematics(model, data)  # of the model's own pose, a task reads only positions
    if domain in _TRYING_POSES:
        with without_new_gl_context(physics), _with_methods(physics, reset=clear, after_reset=find_contacts):
            env.task.initialize_episode(physics)
    else:
        with raise_physics_error(" during a reset"):
            env.task.initialize_episode(physics)
    forward_without_actuation(model, data)
    if data.warning.number.any():
        with raise_physics_error(" during a reset"):
            physics.after_reset()
    return 0
