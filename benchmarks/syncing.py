"""What it costs that episodes survive a power cut. Run: python -m benchmarks.syncing [FOLDER]

Times are wall milliseconds on the disk of FOLDER, by default the working folder: the least of turns with and
without syncing.
"""

import contextlib
import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import envwrap

TURNS, EPISODES = 5, 10


def record(out: Path, **options: Any) -> float:
    """Record episodes of the cartpole, and return the seconds that each takes."""
    with envwrap.make("dmc_cartpole_swingup", seed=0, record=out, **options) as env:
        start = time.perf_counter()
        for _ in range(EPISODES):
            env.reset()
            while not env.step([0.5])[3]:
                pass
        return (time.perf_counter() - start) / EPISODES


def convert(out: Path, source: Path, to: str) -> float:
    start = time.perf_counter()
    envwrap.convert(source, out, to)
    return (time.perf_counter() - start) / EPISODES


def main(folder: Path) -> None:
    record(source := folder / "source", obs_type="pixels", time_limit=100)
    jobs: dict[str, Callable[[Path], float]] = {
        "Record 20 steps of states": functools.partial(record, time_limit=20),
        "Record 1,000 steps of 64x64 pixels": functools.partial(record, obs_type="pixels"),
        "Convert 100 such steps to robomimic": functools.partial(convert, source=source, to="robomimic"),
        "The same to RLBench, a file a frame": functools.partial(convert, source=source, to="rlbench"),
    }
    print("| Milliseconds an episode | Not synced | Synced |\n|---|--:|--:|")
    for name, job in jobs.items():
        seconds: dict[bool, list[float]] = {False: [], True: []}
        for syncs in (False, True) * TURNS:
            with contextlib.nullcontext() if syncs else mock.patch.object(os, "fsync", lambda _: None):
                seconds[syncs].append(job(Path(tempfile.mkdtemp(dir=folder), "out")))
        plain, synced = (1000 * min(each) for each in seconds.values())
        print(f"| {name} | {plain:.1f} | {synced:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else ".") as scratch:
        main(Path(scratch))
