"""A contender of `domains.py`, in a process of its own. It prints the seconds that each command took.

A command, on stdin, is `["load", task, envs, threads]`, `["reset"]` or `["step", count]`.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contenders import Work, envpool_name, load_dm_control, random_actions

_STARTS = 32  # the most starting states that "physics" draws


class Envs(NamedTuple):
    reset: Callable[[], Any]
    step: Callable[[], Any]


def _actions(envs: int, low: np.ndarray, high: np.ndarray, dtype: Any = float) -> Callable[[], np.ndarray]:
    """Uniform within the bounds. `lqr` has none, and gets [-1, 1]."""
    bounded = (high > low) & (high < 1e6)
    return random_actions((envs, len(low)), dtype, np.where(bounded, low, -1), np.where(bounded, high, 1))


def envwrap(work: Work, threads: int) -> Envs:
    import envwrap

    envs = envwrap.make_vec(work.name, work.envs, workers=threads, seed=0)
    space = envs.single_action_space
    action = _actions(work.envs, space.low, space.high, space.dtype)
    return Envs(envs.reset, lambda: envs.step(action()))


def envpool(work: Work, threads: int) -> Envs:
    import envpool

    envs = envpool.make_gymnasium(envpool_name(work), num_envs=work.envs, num_threads=threads)
    action = _actions(work.envs, envs.action_space.low, envs.action_space.high)
    return Envs(envs.reset, lambda: envs.step(action()))


def physics(work: Work, threads: int) -> Envs:
    """MuJoCo's own batch, with no reward or observation. A reset only copies states drawn before."""
    import mujoco.batch

    env, starts = load_dm_control(work), []
    env.physics._make_rendering_contexts = lambda: None  # the quadruped's terrain would need OpenGL
    model, data = env.physics.model.ptr, env.physics.data
    for _ in range(min(work.envs, _STARTS)):
        env.reset()
        starts.append((data.qpos.copy(), data.qvel.copy(), data.act.copy()))
    qpos, qvel, act = (
        np.array(part)[np.arange(work.envs) % len(starts)] for part in zip(*starts, strict=True)
    )
    batch = mujoco.batch.Batch(model, work.envs, threads, persistent=True)
    action = _actions(work.envs, *model.actuator_ctrlrange.T)
    substeps = round(env.control_timestep() / model.opt.timestep)

    def reset() -> None:
        batch.qpos[:], batch.qvel[:], batch.act[:] = qpos, qvel, act

    def step() -> None:
        batch.ctrl[:] = action()
        batch.step(nstep=substeps)

    return Envs(reset, step)


def main() -> None:
    load, clock = globals()[sys.argv[1]], getattr(time, sys.argv[2])
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        start = clock()
        if command == "load":
            envs = None  # EnvPool's 256 envs take gigabytes
            envs = load(Work(*arguments[:2]), arguments[2])
        elif command == "reset":
            envs.reset()
        else:
            for _ in range(arguments[0]):
                envs.step()
        print("took", clock() - start, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
