"""Each library, set up to do the same work. A contender gives a function that takes one step of all envs."""

import functools
import itertools
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Work(NamedTuple):
    task: str  # as "walker_walk"
    envs: int = 1
    side: int = 0  # of the image; 0 for states
    repeat: int = 1

    @property
    def name(self) -> str:
        return self.task if self.task.startswith(("pusht", "kitchen")) else f"dmc_{self.task}"

    @property
    def camera(self) -> int:
        return 2 if self.task.startswith("quadruped") else 0


Step = Callable[[], Any]


def random_actions(
    shape: tuple[int, ...], dtype: Any, low: Any = -1, high: Any = 1
) -> Callable[[], np.ndarray]:
    return itertools.cycle(np.random.default_rng(0).uniform(low, high, (200, *shape)).astype(dtype)).__next__


def _gymnasium_step(env: Any, single: bool) -> Step:
    env.reset(seed=0)
    space = env.action_space
    action = random_actions(space.shape, space.dtype, space.low, space.high)
    if single:
        return lambda: any(env.step(action())[2:4]) and env.reset()
    return lambda: env.step(action())


def envwrap(work: Work, **options: Any) -> Step:
    import envwrap

    options |= {"action_repeat": work.repeat} | (
        {"obs_type": "pixels", "img_size": work.side} if work.side else {}
    )
    if work.envs == 1:
        return _gymnasium_step(envwrap.make(work.name, **options), single=True)
    return _gymnasium_step(envwrap.make_vec(work.name, work.envs, workers=2, **options), single=False)


def envwrap_native(work: Work) -> Step:
    return envwrap(work, renderer="native")


def envwrap_recording(work: Work) -> Step:
    folder = tempfile.TemporaryDirectory()
    step = envwrap(work, record=folder.name)
    return lambda: (step(), folder)


def envwrap_earlier(work: Work) -> Step:
    """The copy of envwrap that `against_commit` has unpacked."""
    sys.path.insert(0, os.environ["EARLIER_ENVWRAP"])
    return envwrap(work)


def envwrap_own_wrapper(work: Work, batched: bool = False) -> Step:
    """With a user's wrapper that doubles rewards."""
    from envwrap.wrappers import Wrapper

    class Doubled(Wrapper):
        supports_batch = batched

        def step(self, action: Any) -> Any:
            observation, reward, *rest = self.env.step(action)
            return observation, 2 * reward, *rest

    return envwrap(work, wrappers=[Doubled])


def envwrap_batch_wrapper(work: Work) -> Step:
    return envwrap_own_wrapper(work, batched=True)


def load_dm_control(work: Work) -> Any:
    from dm_control import suite

    domain, task = next(pair for pair in suite.ALL_TASKS if "_".join(pair) == work.task)
    return suite.load(domain, task, {"random": 0})


def dm_control(work: Work) -> Step:
    env = load_dm_control(work)
    env.reset()
    action = random_actions(env.action_spec().shape, float)

    def step() -> None:
        held = action()
        for _ in range(work.repeat):
            env.step(held)
        if work.side:
            env.physics.render(work.side, work.side, work.camera)

    return step


def _shimmy_env(work: Work) -> Any:
    import gymnasium
    import shimmy

    if not work.side:
        return shimmy.DmControlCompatibilityV0(load_dm_control(work))
    view = {"height": work.side, "width": work.side, "camera_id": work.camera}
    env = shimmy.DmControlCompatibilityV0(load_dm_control(work), render_mode="rgb_array", render_kwargs=view)
    return gymnasium.wrappers.AddRenderObservation(env)


def shimmy_sync(work: Work) -> Step:
    import gymnasium

    return _gymnasium_step(
        gymnasium.vector.SyncVectorEnv([functools.partial(_shimmy_env, work)] * work.envs), False
    )


def shimmy_async(work: Work) -> Step:
    import gymnasium

    makers = [functools.partial(_shimmy_env, work)] * work.envs
    return _gymnasium_step(gymnasium.vector.AsyncVectorEnv(makers, context="spawn"), single=False)


def envpool_name(work: Work) -> str:
    return "".join(word[0].upper() + word[1:] for word in work.task.split("_")) + "-v1"


def envpool(work: Work) -> Step:
    import envpool

    pixels = {"from_pixels": True, "render_width": work.side, "render_height": work.side} if work.side else {}
    envs = envpool.make_gymnasium(envpool_name(work), num_envs=work.envs, num_threads=2, **pixels)
    envs.reset()
    action = random_actions((work.envs, *envs.action_space.shape), float)
    return lambda: envs.step(action())


def gym_pusht(work: Work) -> Step:
    import gymnasium

    env = gymnasium.make("gym_pusht:gym_pusht/PushT-v0", obs_type="pixels" if work.side else "state")
    return _gymnasium_step(env, single=True)


def physics(work: Work) -> Step:
    """MuJoCo's own batch, with no task: no reward, observation or reset."""
    import mujoco.batch

    env = load_dm_control(work)
    env.reset()
    model, substeps = env.physics.model.ptr, round(env.control_timestep() / env.physics.timestep())
    batch = mujoco.batch.Batch(model, work.envs, min(work.envs, 2), persistent=True)
    batch.qpos[:] = env.physics.data.qpos
    action = random_actions((work.envs, model.nu), float)

    def step() -> None:
        batch.ctrl[:] = action()
        batch.step(nstep=substeps * work.repeat)

    return step


def variables(contender: str, work: Work) -> dict[str, str]:
    """What each needs in order to draw on a machine with no display."""
    if contender == "envpool":
        return {"LD_PRELOAD": "libEGL.so.1", "EGL_PLATFORM": "surfaceless"} if work.side else {}
    draws_with_gl = work.side and (contender == "envwrap_native" or not contender.startswith("envwrap"))
    return {"MUJOCO_GL": os.environ.get("MUJOCO_GL", "osmesa") if draws_with_gl else "disable"}
