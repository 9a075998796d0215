"""How `collect` scales, and how much disk `record_obs="states"` saves: python -m benchmarks.collecting"""

import argparse
import contextlib
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import envwrap
from benchmarks.report import table

PUSHT_EPISODES = 300
RESUMED = 10_000
SHORT = {"policy": "zero", "time_limit": 1}


def time_collect(name: str, out: Path, episodes: int, **options: Any) -> float:
    """Return the wall time of one call of `collect`, in seconds."""
    start = time.perf_counter()
    envwrap.collect(name, out, episodes, **options)
    return time.perf_counter() - start


def workers(folder: Path) -> str:
    """Return a table of the speed with one worker, with two, and on Ray."""
    time_collect("pusht", folder / "warm", 1)
    plans = {
        "1 worker": {"workers": 1},
        "2 workers": {"workers": 2},
        "2 on Ray": {"workers": 2, "executor": "ray"},
    }
    rates = {
        name: PUSHT_EPISODES / time_collect("pusht", folder / name, PUSHT_EPISODES, **plan)
        for name, plan in plans.items()
    }
    rows = [[name, rate, f"{rate / rates['1 worker']:.2f}x"] for name, rate in rates.items()]
    return table(
        f"{PUSHT_EPISODES} PushT demonstrations, start-up included", ["", "Episodes a second", "Gain"], rows
    )


def give_up(observation: object, info: object) -> None:
    """A policy that stops the run at its first action."""
    raise RuntimeError


def scale(folder: Path) -> str:
    """Return a table of the time to plan a very large run, and to make and resume a large one."""
    start = time.perf_counter()
    with contextlib.suppress(RuntimeError):
        envwrap.collect("tabletop_*", folder / "million", 1_000_000, policy=give_up, obs_type="states")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    rows = [
        ["A million episodes of every tabletop variation, to the first action", time.perf_counter() - start]
    ]
    options = {"keep_failures": True, **SHORT}
    rows.append(
        [f"Collecting {RESUMED:,} of one step", time_collect("pusht", folder / "many", RESUMED, **options)]
    )
    rows.append(["Resuming them", time_collect("pusht", folder / "many", RESUMED, **options)])
    return table(f"Scale; planning peaked at {peak:.0f} MB, imports included", ["", "Seconds"], rows)


def sizes(folder: Path) -> str:
    """Return a table of an episode's file size with images and with states."""
    rows = []
    for name, options in (
        ("dmc_walker_walk", {"obs_type": "pixels", "action_repeat": 2, "policy": "random"}),
        ("pusht", {"obs_type": "pixels"}),
        ("tabletop_reach_target", {"variations": 1}),
        ("ravens_block_insertion", {}),
    ):
        found = []
        for record_obs in (None, "states"):
            envwrap.collect(name, out := folder / f"{name}{record_obs}", 2, record_obs=record_obs, **options)
            found.append(sum(path.stat().st_size for path in out.glob("*.h5")) / 2e3)
        rows.append([name, *found, f"{found[0] / found[1]:.0f}x"])
    return table("An episode's file", ["Task", "Images, kB", "States, kB", "Smaller by"], rows)


def main() -> None:
    """Run the chosen parts, and print their tables."""
    parts = {part.__name__: part for part in (scale, workers, sizes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            print(parts[name](Path(folder)), flush=True)


if __name__ == "__main__":
    main()
