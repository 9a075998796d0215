"""Time the renderer's frames against earlier commits, in one run. Run nothing else meanwhile.

Both versions draw the same states, by turns. Other projects' scenes run in the first `--python` that has
them, as in `benchmarks.suites`.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil

import envwrap
from benchmarks import report
from benchmarks.suite_loops import SUITES
from benchmarks.suites import has_module
from benchmarks.timing import ROOT, TimedProcess, unpacked

_MESHES = [
    ("kitchen_kettle", 128),
    ("kitchen_kettle", 224),
    ("dmc_dog_trot", 224),
    ("dmc_jaco_reach_top_left", 224),
    ("dmc_quadruped_escape", 224),
    ("tabletop_stack_blocks", 256),
]
_SMALL_MESHES = [(name, 64) for name, size in _MESHES if size > 128]
_PRIMITIVES = [
    (f"dmc_{name}", size)
    for size in (64, 84, 224)
    for name in ("walker_walk", "cheetah_run", "cartpole_swingup", "quadruped_walk", "humanoid_walk")
]
_SUITES = {
    "robosuite's Lift, two cameras at 84": ["robosuite"],
    "Meta-World's pick-place, 64": ["metaworld", "64"],
    "Meta-World's pick-place, 224": ["metaworld", "224"],
    "gym-aloha, three cameras at 480x640": ["aloha"],
}
_TURNS, _WARM_UP = 20, 3
_FIRST_FRAME = """import time, envwrap
envwrap.make({!r}, obs_type="pixels").reset()
print("took", time.process_time())"""
_MANY_ENVS = """import sys, envwrap
envs = envwrap.make_vec({!r}, {}, obs_type="pixels", img_size={})
envs.reset()
for line in sys.stdin:
    for _ in range(int(line)):
        envs.step(envs.action_space.sample())
    print("took 0", flush=True)"""


def _row(label: str, command: Sequence[str], earlier: str, steps: int) -> list[object]:
    """Return the milliseconds of a step's frames in the earlier version and in this one, and their ratio."""
    variables = {"PYTHONPATH": str(ROOT), "MUJOCO_GL": "osmesa", "OPENBLAS_NUM_THREADS": "1"}
    with contextlib.ExitStack() as stack:
        sides = [
            stack.enter_context(
                contextlib.closing(TimedProcess(command, variables | {"EARLIER_ENVWRAP": each}))
            )
            for each in (earlier, "")
        ]
        turns = [[side.seconds(steps) / steps * 1e3 for side in sides] for _ in range(_WARM_UP + _TURNS)]
    before, now = map(statistics.mean, zip(*turns[_WARM_UP:], strict=True))
    return [label, f"{before:.3g}", f"{now:.3g}", before / now]


def _table(title: str, commit: str, rows: list[list[object]]) -> str:
    rows.append(["Geometric mean", "", "", statistics.geometric_mean(row[-1] for row in rows)])
    rows = [[*row[:-1], f"{row[-1]:.2f}"] for row in rows]
    return report.table(title, ["Scene", f"{commit}, ms", "This checkout, ms", "Times faster"], rows)


def _tasks(title: str, scenes: list[tuple[str, int]], steps: int, commit: str, earlier: str) -> str:
    trial = [sys.executable, "-m", "benchmarks.frame_trial"]
    rows = [_row(f"{name}, {size}", [*trial, name, str(size)], earlier, steps) for name, size in scenes]
    return _table(title, commit, rows)


def _suites(pythons: list[str], commit: str) -> Iterator[str]:
    rows = []
    earlier = unpacked(commit)
    for title, (name, *size) in _SUITES.items():
        if python := next((each for each in pythons if has_module(each, SUITES[name].module)), None):
            rows.append(_row(title, [python, "-m", "benchmarks.frame_trial", name, *size], earlier, 3))
        else:
            print(f"{name} is not installed", file=sys.stderr)
    if rows:
        yield _table("Other projects' scenes", commit, rows)


def _threads() -> str:
    rows = []
    for name, camera in [("kitchen_kettle", "overview"), ("dmc_quadruped_escape", 2), ("dmc_walker_walk", 0)]:
        env = envwrap.make(name, action_repeat=2, seed=0)
        env.reset()
        renderers = [envwrap.Renderer(env.physics.model.ptr, 480, 640, threads=count) for count in (1, 2)]
        times = [[], []]
        for _ in range(100):
            env.step(env.action_space.sample())
            for renderer, own in zip(renderers, times, strict=True):
                renderer.update_scene(env.physics.data.ptr, camera)
                start = time.perf_counter()
                renderer.render()
                own.append((time.perf_counter() - start) * 1e3)
        one, two = map(statistics.median, times)
        rows.append([name, one, two, f"{one / two:.2f}"])
    return report.table(
        "A frame of 480x640, wall time", ["Scene", "1 thread, ms", "2 threads, ms", "Times faster"], rows
    )


def _first_run_seconds(name: str, folder: str) -> float:
    """Return the CPU time from a new process to its first frame, with nothing compiled."""
    with tempfile.TemporaryDirectory() as cache:
        variables = {"PYTHONPATH": folder, "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-P", "-c", _FIRST_FRAME.format(name)]
        with contextlib.closing(TimedProcess(command, variables)) as process:
            return process.seconds("")


def _megabytes_an_env(name: str, size: int, folder: str) -> float:
    resident = []
    for count in (16, 48):
        command = [sys.executable, "-P", "-c", _MANY_ENVS.format(name, count, size)]
        with contextlib.closing(TimedProcess(command, {"PYTHONPATH": folder})) as envs:
            envs.seconds(3)
            parent = psutil.Process(envs.process.pid)
            resident.append(sum(each.memory_info().rss for each in [parent, *parent.children(True)]))
    return (resident[1] - resident[0]) / 32 / 1e6


def _costs(commit: str, earlier: str) -> str:
    rows = []
    for name, size in [("dmc_walker_walk", 64), ("kitchen_kettle", 224)]:
        folders = earlier, str(ROOT)
        with ThreadPoolExecutor() as pool:  # at once, so that the machine's drift falls on both
            rows.append([f"{name}: first run, CPU s", *pool.map(_first_run_seconds, [name] * 2, folders)])
        for folder in folders:  # so that neither compiles while its memory is read
            TimedProcess(
                [sys.executable, "-P", "-c", _FIRST_FRAME.format(name)], {"PYTHONPATH": folder}
            ).close()
        rows.append(
            [f"{name}, {size}: MB an env", *(_megabytes_an_env(name, size, each) for each in folders)]
        )
    rows = [[*row, f"{row[2] / row[1] - 1:+.0%}"] for row in rows]
    return report.table("Compiling and memory", ["", commit, "This checkout", "Change"], rows)


def main() -> None:
    parts = ["meshes", "small", "primitives", "suites", "threads", "costs"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.frames", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--commit", default="3a4194d", help="to compare the built-in tasks with")
    parser.add_argument("--suites-commit", default="d291457", help="likewise, one that has replace_gl")
    parser.add_argument("--python", action="append", help="an environment's interpreter; by default this one")
    arguments = parser.parse_args()
    commit, pythons = arguments.commit, list(map(os.path.abspath, arguments.python or [sys.executable]))
    earlier = unpacked(commit)
    tables = {
        "meshes": lambda: [_tasks("Meshes", _MESHES, 4, commit, earlier)],
        "small": lambda: [_tasks("Meshes in small frames", _SMALL_MESHES, 4, commit, earlier)],
        "primitives": lambda: [_tasks("Primitives", _PRIMITIVES, 20, commit, earlier)],
        "suites": lambda: _suites(pythons, arguments.suites_commit),
        "threads": lambda: [_threads()],
        "costs": lambda: [_costs(commit, earlier)],
    }
    cores = os.sched_getaffinity(0)
    for part in arguments.only:
        # Virtual cores differ in speed from minute to minute, so both versions get the same one.
        os.sched_setaffinity(0, cores if part == "threads" else {max(cores)})
        print(*tables[part](), sep="\n", flush=True)


if __name__ == "__main__":
    main()
