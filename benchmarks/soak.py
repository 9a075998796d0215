"""Whether long runs stay flat and lose nothing: python -m benchmarks.soak"""

import argparse
import functools
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil

import envwrap
from benchmarks.report import table

STEPS, FRAMES, EPISODES, CYCLES = 1_000_000, 100_000, 10_000, 200
MARKS = (0.1, 0.5, 1.0)
"""Caches fill before the first."""

Rows = list[list[Any]]


def usage() -> tuple[int, ...]:
    """MB, descriptors and threads, of this process and its children together; and how many children.

    Pages of mapped files are left out: the system may drop idle ones at any time, which would hide a leak.
    """
    children = psutil.Process().children(recursive=True)
    family = [psutil.Process(), *children]
    memory = [process.memory_info() for process in family]
    return (
        round(sum(each.rss - each.shared for each in memory) / 1e6),
        sum(process.num_fds() for process in family),
        sum(process.num_threads() for process in family),
        len(children),
    )


def watched(label: str, count: int, work: Callable[[], None]) -> list[Any]:
    seen, done = [], 0
    for mark in MARKS:
        for _ in range(round(count * mark) - done):
            work()
        done = round(count * mark)
        seen.append(usage())
    return [label, *(", ".join(map(str, figures)) for figures in zip(*seen, strict=True))]


def expect(what: str, found: Any, wanted: Any) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: {found}, where there should be {wanted}")


def steps(folder: Path, share: float, name: str, total: int = STEPS, **options: Any) -> Rows:
    """Every step and reward that the agent saw must be on disk."""
    count, earned = round(total * share), np.zeros(2)
    with envwrap.make_vec(name, 2, record=folder, autoreset_mode="same_step", seed=0, **options) as envs:
        envs.reset()

        def step() -> None:
            earned[:] += envs.step(envs.action_space.sample())[1]

        row = watched(f"{count:,} recorded steps of 2 `{name}`", count, step)
    saved = np.array([(len(episode), np.sum(episode.rewards)) for episode in envwrap.load(folder)])
    expect("steps on disk", saved[:, 0].sum(), 2 * count)
    expect("rewards on disk add up", np.isclose(saved[:, 1].sum(), earned.sum(), rtol=1e-9), True)
    return [row]


def _record(folder: Path, seeds: range) -> tuple[list[Any], dict[int, float]]:
    returns, waiting = {}, iter(seeds)
    with envwrap.make("dmc_cartpole_swingup", obs_type="both", time_limit=10, record=folder) as env:

        def episode() -> None:
            env.reset(seed=(seed := next(waiting)))
            returns[seed] = sum(env.step(env.action_space.sample())[1] for _ in range(10))

        return watched(f"{len(seeds):,} episodes", len(seeds), episode), returns


def episodes(folder: Path, share: float, writers: int) -> Rows:
    """Every episode must be on disk once, with the return that its writer saw."""
    count = round(EPISODES * share)
    with fresh_processes(writers) as pool:
        shares = [range(first, count, writers) for first in range(writers)]
        rows, returns = zip(*pool.map(_record, [folder] * writers, shares), strict=True)
    saved = [(episode.meta["seed"], sum(episode.rewards.tolist())) for episode in envwrap.load(folder)]
    expect(
        "the same returns", sorted(saved) == sorted(pair for part in returns for pair in part.items()), True
    )
    expect("files", len(list(folder.iterdir())), count + 1)
    return [
        [f"{label} into one folder, writer {number} of {writers}", *figures]
        for number, (label, *figures) in enumerate(rows, 1)
    ]


def cycles(folder: Path, share: float, name: str, *count: int, **options: Any) -> Rows:
    if name.startswith("rlbench"):
        _use_rlbench_stand_in(folder)

    def cycle() -> None:
        with (envwrap.make_vec if count else envwrap.make)(name, *count, obs_type="pixels", **options) as env:
            env.reset(seed=0)
            env.step(env.action_space.sample())

    rounds = round(CYCLES * share)
    return [watched(f'{rounds} of `{"make_vec" if count else "make"}("{name}")`', rounds, cycle)]


def several_tasks(folder: Path, share: float) -> Rows:
    """Step in two halves. Each task's steps must be in its own folder."""
    names, count = ["dmc_cartpole_swingup", "tdmpc2_pendulum_spin"], round(FRAMES * share)
    with envwrap.make_vec(names, 2, record=folder, autoreset_mode="same_step", seed=0) as envs:
        envs.reset()

        def step() -> None:
            envs.step_async(envs.action_space.sample())
            envs.step_wait()

        row = watched(f"{count:,} recorded `step_async` of two tasks", count, step)
    expect("steps on disk", [sum(map(len, envwrap.load(folder / name))) for name in names], [count] * 2)
    return [row]


def other_program(folder: Path, share: float) -> Rows:
    """Draw with Gymnasium's own viewer under `replace_gl`, in one env and then in many new ones."""
    envwrap.replace_gl()
    build = functools.partial(gymnasium.make, "Hopper-v5", render_mode="rgb_array", width=64, height=64)
    frames, rounds = round(FRAMES * share), round(CYCLES * share)

    def draw(env: gymnasium.Env) -> None:
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        expect("a frame that is not blank", env.render().any(), True)

    def cycle() -> None:
        with build() as env:
            env.reset()
            draw(env)

    with build() as env:
        env.reset(seed=0)
        row = watched(f"{frames:,} frames under `replace_gl`", frames, lambda: draw(env))
    return [row, watched(f"{rounds} new envs under `replace_gl`", rounds, cycle)]


def _use_rlbench_stand_in(folder: Path) -> None:
    (folder / "libcoppeliaSim.so").touch()
    os.environ.update(COPPELIASIM_ROOT=str(folder), DISPLAY="standin.invalid:0")
    sys.path.insert(0, str(Path(__file__).parent.parent / "envwrap_tests" / "support" / "standin"))


def fresh_processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


def part(function: Callable[..., Rows], *arguments: Any, **options: Any) -> Callable[..., Rows]:
    return functools.partial(_call, function, arguments, options)


def _call(function: Callable[..., Rows], arguments: tuple[Any, ...], options: Any, share: float) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        return function(Path(folder), share, *arguments, **options)


VARIED = {"randomize": {"body_mass": (0.5, 1.5)}, "distractions": "hard", "image_types": ("rgb", "depth")}
PARTS = {
    "threads": part(steps, "dmc_cartpole_swingup", obs_type="pixels", frame_stack=3),
    "processes": part(steps, "pusht", obs_type="states", workers=2),
    "varied": part(steps, "dmc_cartpole_swingup", FRAMES, obs_type="pixels", time_limit=100, **VARIED),
    "gymnasium": part(steps, "gym:Hopper-v5", FRAMES, obs_type="pixels", workers=2),
    "several_tasks": part(several_tasks),
    "other_program": part(other_program),
    "episodes": part(episodes, 1),
    "writers": part(episodes, 2),
    "dmc": part(cycles, "dmc_walker_walk"),
    "kitchen": part(cycles, "kitchen_kettle"),
    "pusht": part(cycles, "pusht"),
    "ravens": part(cycles, "ravens_block_insertion"),
    "tabletop": part(cycles, "tabletop_reach_target"),
    "rlbench": part(cycles, "rlbench_reach_target"),
    "varied_cycles": part(cycles, "dmc_walker_walk", **VARIED),
    "gymnasium_cycles": part(cycles, "gym:Hopper-v5"),
    "dmc_vector": part(cycles, "dmc_walker_walk", 2),
    "pusht_vector": part(cycles, "pusht", 2, workers=1),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--share", type=float, default=1.0, help="of the full length, for a shorter run")
    arguments = parser.parse_args()
    header = ["Run", "Private MB", "Descriptors", "Threads", "Child processes"]
    for name in arguments.only:
        with fresh_processes(1) as pool:
            rows = pool.submit(PARTS[name], arguments.share).result()
        print(table(f"{name}: after a tenth, half and all of the run", header, rows), flush=True)


if __name__ == "__main__":
    main()
