"""Time vector envs on every DeepMind Control domain, beside EnvPool and physics alone. Run nothing else.

After a reset, the contenders take turns at stepping through an episode. A costly task takes only its first
part. A step's cost includes its share of the reset, a thousandth. EnvPool needs about 10 GB for 256 envs.
"""

import argparse
import contextlib
import json
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.timing import ROOT, TimedProcess, peers_python

# A task of each domain, and the quadruped's two on other models, with the number of envs.
_TASKS = {
    "acrobot_swingup": 256,
    "ball_in_cup_catch": 256,
    "cartpole_swingup": 256,
    "cheetah_run": 64,
    "dog_walk": 32,
    "finger_turn_hard": 64,
    "fish_swim": 32,
    "hopper_hop": 32,
    "humanoid_walk": 32,
    "humanoid_CMU_walk": 32,
    "lqr_lqr_6_2": 256,
    "manipulator_bring_ball": 32,
    "pendulum_swingup": 256,
    "point_mass_easy": 256,
    "quadruped_walk": 32,
    "quadruped_escape": 32,
    "quadruped_fetch": 32,
    "reacher_hard": 256,
    "stacker_stack_4": 32,
    "swimmer_swimmer6": 32,
    "walker_walk": 32,
}
_FIVE = ("fish_swim", "manipulator_bring_ball", "quadruped_fetch", "stacker_stack_4", "swimmer_swimmer6")
_CONTENDERS = ("envwrap", "envpool", "physics")
_EPISODE, _TURNS, _WARM_UP = 1000, 10, 5  # steps, turns in an episode, and steps


class _Contender(TimedProcess):
    def __init__(self, name: str, python: Path, clock: str) -> None:
        super().__init__([python, "-m", "benchmarks.episodes", name, clock], {"MUJOCO_GL": "disable"})

    def run(self, *command: object) -> float:
        return self.seconds(json.dumps(command))


def _time_task(
    contenders: Sequence[_Contender], task: str, envs: int, threads: int, seconds: float
) -> list[float]:
    """Each contender's microseconds for one step of one env. The first gets about `seconds` in all."""
    for contender in contenders:
        contender.run("load", task, envs, threads), contender.run("reset"), contender.run("step", 1)
    affordable = seconds * _WARM_UP / contenders[0].run("step", _WARM_UP)
    turn = max(int(min(affordable, _EPISODE - 1) / _TURNS), 1)

    def episode() -> list[float]:
        resets = [contender.run("reset") / _EPISODE for contender in contenders]
        turns = [[contender.run("step", turn) / turn for contender in contenders] for _ in range(_TURNS)]
        return [reset + statistics.mean(steps) for reset, *steps in zip(resets, *turns, strict=True)]

    episodes = [episode() for _ in range(min(max(int(affordable / _EPISODE), 1), 3))]
    return [statistics.median(times) / envs * 1e6 for times in zip(*episodes, strict=True)]


def _rows(times: report.Times, counts: dict[str, int]) -> Iterator[list[object]]:
    speed = {task: row["envpool"] / row["envwrap"] for task, row in times.items()}
    cost = {task: row["envwrap"] / row["physics"] for task, row in times.items()}
    for task, row in times.items():
        yield [task, counts[task], *row.values(), f"{speed[task]:.2f}x", f"{cost[task] - 1:+.0%}"]
    blank, mean = [""] * (len(_CONTENDERS) + 1), statistics.geometric_mean
    yield ["Geometric mean", *blank, f"**{mean(speed.values()):.2f}x**", f"{mean(cost.values()) - 1:+.0%}"]
    slowest, costliest = min(speed, key=speed.get), max(cost, key=cost.get)
    yield [
        "Worst",
        *blank,
        f"**{speed[slowest]:.2f}x** ({slowest})",
        f"{cost[costliest] - 1:+.0%} ({costliest})",
    ]
    if set(_FIVE) <= set(times):
        title = "Geometric mean of fish, manipulator, quadruped fetch, stacker and swimmer"
        yield [title, *blank, f"{mean(speed[task] for task in _FIVE):.2f}x", ""]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.domains", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_TASKS, default=list(_TASKS), metavar="TASK")
    parser.add_argument("--envs", type=int, help="the same number of envs for every task")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2.0, help="about how long envwrap steps each task")
    parser.add_argument("--cpu", action="store_true", help="count CPU time instead, as on a busy machine")
    parser.add_argument(
        "--python", type=Path, help="an interpreter that has EnvPool; by default, .venv-peers"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    options = parser.parse_args(argv)
    pythons = {"envpool": options.python or peers_python(ROOT / ".venv-peers")}
    clock = "process_time" if options.cpu else "perf_counter"
    counts, times = {task: options.envs or _TASKS[task] for task in options.only}, {}
    with contextlib.ExitStack() as stack:
        starting = (_Contender(name, pythons.get(name, Path(sys.executable)), clock) for name in _CONTENDERS)
        contenders = [stack.enter_context(contextlib.closing(each)) for each in starting]
        for task, envs in counts.items():
            measured = _time_task(contenders, task, envs, options.threads, options.seconds)
            times[task] = dict(zip(_CONTENDERS, measured, strict=True))
            print("timed", task, *(f"{time:.2f}" for time in measured), file=sys.stderr)
    header = ["Task", "Envs", *map(report.LABELS.get, _CONTENDERS), "Against EnvPool", "Cost over physics"]
    table = report.table("Every domain, from states", header, _rows(times, counts))
    print(table)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "domains.md").write_text(table)


if __name__ == "__main__":
    main()
