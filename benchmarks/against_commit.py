"""Time this checkout against an earlier commit of envwrap, in one run. Run nothing else meanwhile."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.contenders import Work
from benchmarks.timing import race, unpacked

_CASES = {
    "1 env, states": [Work(task) for task in ("walker_walk", "cheetah_run", "cartpole_swingup", "pusht")],
    "1 env, 64x64 pixels": [
        Work(task, 1, 64) for task in ("walker_walk", "cartpole_swingup", "kitchen_kettle")
    ],
    "64 envs on threads, states": [Work(task, 64) for task in ("cheetah_run", "cartpole_swingup")],
    "16 envs on threads, 64x64 pixels": [Work(task, 16, 64) for task in ("walker_walk", "cheetah_run")],
    "16 envs in workers, states": [Work(task, 16) for task in ("fish_swim", "pusht")],
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against_commit", description=__doc__)
    parser.add_argument("commit", help="the commit to compare with, such as a release")
    commit = parser.parse_args().commit
    os.environ["EARLIER_ENVWRAP"] = unpacked(commit)
    rows, ratios = [], []
    for title, works in _CASES.items():
        for work in works:
            now, earlier = race([("envwrap", work), ("envwrap_earlier", work)], Path(sys.executable))
            ratios.append(now / earlier)
            rows.append([title, work.task, now, earlier, f"{ratios[-1]:.2f}"])
    rows.append(["Geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    print(report.table(f"Against {commit}", ["Work", "Task", "This checkout", commit, "Ratio"], rows))


if __name__ == "__main__":
    main()
