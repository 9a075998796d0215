"""What several tasks in one vector env cost, and what `step_async` gains: `python -m benchmarks.vector`."""

import argparse
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import envwrap

MT30 = [
    *(f"dmc_walker_{task}" for task in ("stand", "walk", "run")),
    "dmc_cheetah_run",
    *(f"dmc_reacher_{task}" for task in ("easy", "hard")),
    "dmc_acrobot_swingup",
    "dmc_pendulum_swingup",
    *(f"dmc_cartpole_{task}" for task in ("balance", "balance_sparse", "swingup", "swingup_sparse")),
    "dmc_ball_in_cup_catch",
    *(f"dmc_finger_{task}" for task in ("spin", "turn_easy", "turn_hard")),
    "dmc_fish_swim",
    *(f"dmc_hopper_{task}" for task in ("stand", "hop")),
    *(f"tdmpc2_walker_{task}" for task in ("walk_backwards", "run_backwards")),
    *(f"tdmpc2_cheetah_{task}" for task in ("run_backwards", "run_front", "run_back", "jump")),
    "tdmpc2_hopper_hop_backwards",
    *(f"tdmpc2_reacher_{task}" for task in ("three_easy", "three_hard")),
    "tdmpc2_cup_spin",
    "tdmpc2_pendulum_spin",
]
"""The tasks of TD-MPC2's MT30, in its order."""

_OPTIONS: dict[str, Any] = {"action_repeat": 2, "seed": 0}
_EPISODE = 501  # steps, with the one that resets
_TURN = 20  # steps; contenders alternate this often, so that the machine's drift falls on all alike


def _row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def _header(title: str, *cells: str) -> None:
    print(f"\n### {title}\n")
    _row(*cells)
    _row(*["---"] * len(cells))


def _seconds(work: Callable[[Any], object], inputs: Sequence[Any]) -> np.ndarray:
    """Return the wall time and this process's CPU time for doing `work` with each input."""
    start = time.perf_counter(), time.process_time()
    for each in inputs:
        work(each)
    return np.subtract((time.perf_counter(), time.process_time()), start)


def several_tasks(each: int, obs_type: str, steps: int) -> None:
    """Time MT30 in one vector env against a vector env for each task, on the same seeds and actions."""
    count, rng = len(MT30), np.random.default_rng(0)
    with contextlib.ExitStack() as closing:
        options = _OPTIONS | {"obs_type": obs_type}
        joint = closing.enter_context(envwrap.make_vec(MT30, count * each, **options))
        own = [closing.enter_context(envwrap.make_vec(name, each, **options)) for name in MT30]
        joint.reset(seed=0)
        for index, envs in enumerate(own):
            envs.reset(seed=list(range(index, count * each, count)))
        together, apart = np.zeros((2, 2))
        for done in range(0, steps, _TURN):
            actions = rng.uniform(-1, 1, (min(_TURN, steps - done), *joint.action_space.shape)).astype("f")
            together += _seconds(joint.step, actions)
            for index, envs in enumerate(own):
                apart += _seconds(envs.step, actions[:, index::count, : envs.action_space.shape[1]].copy())
    milliseconds = together[0] / steps * 1e3, apart[0] / steps * 1e3
    _row(obs_type, count * each, *milliseconds, *(together / apart), together[1] / together[0])


def _in_python(seconds: float) -> None:
    """A learner that holds the GIL all the time."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


_MATRIX = np.ones((128, 128), np.float32)


def _in_numpy(seconds: float) -> None:
    """A learner that computes on one core, and lets go of the GIL as torch does."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        np.tanh(_MATRIX)


_LEARNERS = {"NumPy": _in_numpy, "pure Python": _in_python, "waits, as for a GPU": time.sleep}


def overlap(name: str | list[str], num_envs: int, obs_type: str, turns: int) -> Iterator[float]:
    """Yield, for each learner, how many times the throughput `step_async` gives with one worker."""
    with envwrap.make_vec(name, num_envs, workers=1, obs_type=obs_type, **_OPTIONS) as envs:
        for learn in _LEARNERS.values():
            envs.reset()
            envs.step(envs.action_space.sample())
            in_turn, at_once = np.sum([_both_ways(envs, learn) for _ in range(turns)], axis=0)
            yield float(in_turn / at_once)


def _both_ways(envs: Any, learn: Callable[[float], None]) -> tuple[float, float]:
    """Time a step and then the learner, and both at once. The first step sets the learner's length."""
    first, second = envs.action_space.sample(), envs.action_space.sample()
    start = time.perf_counter()
    envs.step(first)
    learn(length := time.perf_counter() - start)
    middle = time.perf_counter()
    envs.step_async(second)
    learn(length)
    envs.step_wait()
    return middle - start, time.perf_counter() - middle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["tasks", "async"])
    parser.add_argument("--quick", action="store_true", help="take fewer steps")
    arguments = parser.parse_args()
    if arguments.only != "async":
        times = "One vector env, ms", "30 vector envs, ms", "Ratio (at most 1.15)", "Ratio in CPU time"
        _header("A step of MT30", "Observations", "Envs", *times, "Busy cores")
        for each, obs_type, steps in [(1, "states", _EPISODE), (8, "states", _EPISODE), (2, "pixels", 100)]:
            several_tasks(each, obs_type, steps // 5 if arguments.quick else steps)
    if arguments.only != "tasks":
        _header("Throughput of step_async over step (at least 1.6), by learner", "Task", "Envs", *_LEARNERS)
        for label, name, num_envs, obs_type in [
            ("walker, states", "dmc_walker_walk", 32, "states"),
            ("walker, pixels", "dmc_walker_walk", 32, "pixels"),
            ("MT30, states", MT30, 120, "states"),
            ("PushT, in a process", "pusht", 32, "states"),
        ]:
            _row(label, num_envs, *overlap(name, num_envs, obs_type, 40 if arguments.quick else 200))


if __name__ == "__main__":
    main()
