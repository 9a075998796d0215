"""One scene in a process of its own, for `benchmarks.frames`. It may be running an earlier envwrap.

For each number of steps on stdin it takes that many, and prints the CPU seconds that their frames took.
"""

import gc
import os
import sys
import time
from collections.abc import Callable

import numpy as np

from benchmarks.suite_loops import SUITES

if earlier := os.environ.get("EARLIER_ENVWRAP"):
    sys.path.insert(0, earlier)

import envwrap


def task_frames(name: str, size: int) -> Callable[[], float]:
    """A built-in task under random actions. The time is all of `draw`, with `mjv_updateScene`."""
    options = {"obs_type": "states"} if name.startswith("tabletop") else {"action_repeat": 2}
    env, random = envwrap.make(name, seed=0, **options), np.random.default_rng(0)
    env.reset()
    space = env.action_space

    def step() -> float:
        if any(env.step(random.uniform(space.low, space.high).astype(space.dtype))[2:4]):
            env.reset()
        start = time.thread_time()
        env.unwrapped.draw(size=size)
        return time.thread_time() - start

    return step


def suite_frames(name: str, *size: int) -> Callable[[], float]:
    """Another project's own loop under `replace_gl`. The time is that spent in the renderer's views."""
    from envwrap.render.view import View

    draw, spent = View.rgb, []

    def timed(*arguments: object) -> object:
        start = time.thread_time()
        image = draw(*arguments)
        spent.append(time.thread_time() - start)
        return image

    View.rgb = timed
    envwrap.replace_gl()
    np.random.seed(0)
    loop = filter(None, SUITES[name].loop(*size))

    def step() -> float:
        spent.clear()
        next(loop)
        return sum(spent)

    return step


def main(name: str, *size: str) -> None:
    step = (suite_frames if name in SUITES else task_frames)(name, *map(int, size))
    gc.freeze()  # a full collection takes as long as hundreds of frames, and could fall within one
    for line in sys.stdin:
        print("took", sum(step() for _ in range(int(line))), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
