"""Other projects' own loops, on software OpenGL and under `envwrap run`. Run: python -m benchmarks.suites

The suites cannot all share an environment, so give `--python` once for each of yours. A suite runs in the
first that has it. An environment without envwrap needs Numba, and uses this checkout. The exit code is 1 if
images differ too much, or if a GL driver is loaded under `envwrap run`.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import suite_loops
from benchmarks.suite_loops import SUITES

ROOT = Path(__file__).resolve().parent.parent
MOST_ERROR = 2.5  # the mean difference from OpenGL, of 255
FAR_OFF, MOST_FAR_OFF = 32, 0.02  # a pixel that differs by more is far off; the share that may be
# Threads would add their waiting to the CPU time.
_ONE_THREAD = {"LP_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def has_module(python: str, module: str) -> bool:
    code = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return not subprocess.call([python, "-P", "-c", code])


class Side:
    """One process that runs a suite's loop."""

    def __init__(self, process: subprocess.Popen[str], folder: Path) -> None:
        self._process, self._folder = process, folder
        self.facts = self._answer()
        self.images = np.load(folder / "images.npy")  # by step and camera

    def _answer(self) -> Any:
        for line in self._process.stdout:
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
        raise SystemExit(f"{self._process.args} failed:\n{(self._folder / 'log').read_text()}")

    def milliseconds_a_step(self, seconds: float) -> float:
        print(seconds, file=self._process.stdin, flush=True)
        return self._answer() * 1e3


@contextlib.contextmanager
def started(launcher: list[str], name: str, variables: dict[str, str]) -> Iterator[Side]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [*launcher, suite_loops.__file__, name, "images.npy"]
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        variables = {**os.environ, **_ONE_THREAD, "LIBERO_CONFIG_PATH": folder, **variables}
        with subprocess.Popen(command, cwd=folder, env=variables, stderr=log, **pipes) as process:
            yield Side(process, Path(folder))


def save_picture(path: Path, gl: np.ndarray, ours: np.ndarray) -> None:
    """A row for each camera: OpenGL's image, envwrap's, and four times their difference."""
    difference = np.minimum(4 * np.abs(gl.astype(int) - ours), 255).astype(np.uint8)
    rows = np.concatenate(np.concatenate([gl, ours, difference], axis=2))
    zoom = max(1000 // rows.shape[1], 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rows.repeat(zoom, 0).repeat(zoom, 1)).save(path)


def measure(name: str, python: str, arguments: argparse.Namespace) -> list[str]:
    """Print a suite's row, and return what is wrong with its images."""
    suite, variables = SUITES[name], {"MUJOCO_GL": arguments.backend}
    if not has_module(python, "envwrap"):
        variables["PYTHONPATH"] = str(ROOT)
    with (
        started([python, "-m", "envwrap", "run"], name, variables) as ours,
        started([python], name, variables) as gl,
    ):
        turns = [
            [side.milliseconds_a_step(arguments.seconds) for side in (gl, ours)]
            for _ in range(arguments.rounds)
        ]
    slow, fast = (statistics.median(times) for times in zip(*turns, strict=True))
    difference = np.abs(gl.images.astype(int) - ours.images)
    error, far_off = difference.mean((2, 3, 4)).max(), (difference.max(-1) > FAR_OFF).mean((2, 3)).max()
    missed = f" (the target is {suite.least_ratio})" * (slow / fast < suite.least_ratio)
    figures = f"{slow:.0f} | {fast:.2f} | {slow / fast:.1f}{missed} | {error:.1f} | {far_off:.1%}"
    print(f"| {suite.title} | {ours.facts['mujoco']} | {figures} |", flush=True)
    if arguments.pictures:
        save_picture(arguments.pictures / f"{name}.png", gl.images[-1], ours.images[-1])
    faults = {
        f"loaded {ours.facts['drivers']} under envwrap run": ours.facts["drivers"],
        "loaded no GL driver without envwrap": not gl.facts["drivers"],
        "differs from OpenGL": error > MOST_ERROR or far_off > MOST_FAR_OFF,
    }
    return [f"{name} {fault}" for fault, found in faults.items() if found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default, those installed of: {' '.join(SUITES)}")
    parser.add_argument("--python", action="append", help="an environment's interpreter; by default this one")
    parser.add_argument("--backend", default="osmesa", help="MUJOCO_GL, on both sides")
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each side has")
    parser.add_argument("--seconds", type=float, default=2.0, help="the CPU time of a turn")
    parser.add_argument("--pictures", type=Path, help="a folder in which to save both sides' images")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suites: {' '.join(sorted(unknown))}")
    pythons, faults = list(map(os.path.abspath, arguments.python or [sys.executable])), []
    print("| A step, with its images | MuJoCo | OpenGL, ms | envwrap, ms | Times faster | Error | Far off |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.suites or SUITES:
        if python := next((each for each in pythons if has_module(each, SUITES[name].module)), None):
            faults += measure(name, python, arguments)
        elif arguments.suites:
            faults.append(f"{name} is not installed")
        else:
            print(f"{name} is not installed", file=sys.stderr)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
