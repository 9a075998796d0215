"""Costs other than stepping the simulator: wrappers, memory, start-up and planning."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces
from gymnasium import wrappers as theirs

import envwrap
from benchmarks.contenders import Work
from benchmarks.timing import trials
from envwrap import wrappers as ours


class _Idle(gymnasium.Env):
    def __init__(self, observation_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, spaces.Box(-2, 2, (6,))
        self._observation = observation_space.sample()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._observation, {}

    def step(self, action: Any) -> Any:
        return self._observation, 1.0, False, False, {}


_STATE = spaces.Box(-9, 9, (24,), np.float64)
_PIXELS = spaces.Box(0, 255, (3, 64, 64), np.uint8)
_ENTRIES = spaces.Dict(dict.fromkeys("abc", spaces.Box(-9, 9, (8,))))
_WRAPPERS = {
    "time limit": (_STATE, lambda e: ours.TimeLimit(e, 10**9), lambda e: theirs.TimeLimit(e, 10**9)),
    "action repeat, 2": (_STATE, lambda e: ours.ActionRepeat(e, 2), lambda e: theirs.RepeatAction(e, 2)),
    "frame stack, 3 images": (
        _PIXELS,
        lambda e: ours.FrameStack(e, 3),
        lambda e: theirs.FrameStackObservation(e, 3),
    ),
    "observation dtype": (_STATE, ours.ObservationDtype, lambda e: theirs.DtypeObservation(e, np.float32)),
    "action scaling": (
        _STATE,
        ours.NormalizeAction,
        lambda e: theirs.RescaleAction(e, np.float32(-1), np.float32(1)),
    ),
    "action clipping": (_STATE, ours.ClipAction, theirs.ClipAction),
    "flatten": (_ENTRIES, ours.FlattenObservation, theirs.FlattenObservation),
    "observation normalisation": (_STATE, ours.NormalizeObservation, theirs.NormalizeObservation),
    "reward normalisation": (_STATE, ours.NormalizeReward, theirs.NormalizeReward),
    "episode statistics": (_STATE, ours.EpisodeStatistics, theirs.RecordEpisodeStatistics),
}


def _microseconds(env: gymnasium.Env) -> float:
    env.reset()
    action = env.action_space.sample()
    return min(timeit.repeat(lambda: env.step(action), number=2000, repeat=7)) / 2000 * 1e6


def wrapper_costs() -> Iterator[list[Any]]:
    for name, (space, *wrappers) in _WRAPPERS.items():
        yield [name, *(_microseconds(wrap(_Idle(space))) - _microseconds(_Idle(space)) for wrap in wrappers)]


def megabytes_an_env(contender: str, side: int, counts: tuple[int, int], peers: Path) -> float:
    """The growth of resident memory between two env counts."""
    with trials([(contender, Work("walker_walk", count, side)) for count in counts], peers) as running:
        for trial in running:
            trial.seconds(100 if contender == "envwrap" or not side else 3)
        few, many = (psutil.Process(trial.process.pid).memory_info().rss for trial in running)
    return (many - few) / (counts[1] - counts[0]) / 1e6


def pusht_expert() -> list[Any]:
    env, lengths, start = envwrap.make("pusht", wrappers=["episode_statistics"]), [], time.perf_counter()
    policy, seeds = envwrap.expert(env), range(1_000_000, 1_000_100)
    for seed in seeds:
        observation, info = env.reset(seed=seed)
        while "episode" not in info:
            observation, *_, info = env.step(policy(observation, info))
        lengths += [info["episode"]["l"]] * info["success"]
    return [len(lengths), statistics.fmean(lengths), (time.perf_counter() - start) / len(seeds)]


def start_up() -> Iterator[list[Any]]:
    importing = "import time; start = time.perf_counter(); import envwrap; print(time.perf_counter() - start)"
    times = [float(subprocess.check_output([sys.executable, "-c", importing])) for _ in range(5)]
    yield ["`import envwrap`", f"{statistics.median(times) * 1e3:.1f} ms"]
    first_frame = "import envwrap; envwrap.make('dmc_walker_walk', obs_type='pixels').reset()"
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first run, which compiles", "later runs"):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", first_frame], env={**os.environ, "NUMBA_CACHE_DIR": cache}, check=True
            )
            yield [f"New process to first frame: {label}", f"{time.perf_counter() - start:.1f} s"]
