"""What `randomize`, `distractions` and `image_types` cost. Run: python -m benchmarks.variations

Each env takes turns with the same env without the option, for whole episodes with their resets.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import envwrap
from benchmarks import report, suites

_RANGES = {"body_mass": (0.5, 1.5), "geom_friction": (0.5, 1.5), "opt.gravity": (0.9, 1.1)}
_PIXELS = {"obs_type": "pixels", "img_size": 84}
_STEPS = 1000  # one episode
_TURN = 50  # steps


class _Case(NamedTuple):
    task: str
    envs: int
    plain: dict[str, Any]
    option: dict[str, Any]


_HARD = {"distractions": "hard"}
_CASES = {
    "`randomize`, 64 cheetahs, states": _Case("dmc_cheetah_run", 64, {}, {"randomize": _RANGES}),
    '`distractions="hard"`, a walker, 84x84': _Case("dmc_walker_walk", 1, _PIXELS, _HARD),
    '`distractions="hard"`, 8 walkers, 84x84': _Case("dmc_walker_walk", 8, _PIXELS, _HARD),
    '`distractions="hard"`, a cheetah, 84x84': _Case("dmc_cheetah_run", 1, _PIXELS, _HARD),
    '`distractions="hard"`, a cartpole, 84x84': _Case("dmc_cartpole_swingup", 1, _PIXELS, _HARD),
    "All three `image_types`, a walker, 84x84": _Case(
        "dmc_walker_walk", 1, _PIXELS, {"image_types": ["rgb", "depth", "segmentation"]}
    ),
}


def _microseconds_a_step(case: _Case, clock: Callable[[], float], workers: int | None, rounds: int) -> Any:
    """Return the median times of one env's step without the option and with it."""
    batch = {"num_envs": case.envs, "workers": workers} if case.envs > 1 else {}
    make = envwrap.make_vec if batch else envwrap.make
    pair = [make(case.task, seed=0, **batch, **case.plain, **option) for option in ({}, case.option)]
    actions = np.random.default_rng(0).uniform(-1, 1, (_STEPS, *pair[0].action_space.shape))
    seconds = np.zeros((1 + rounds, 2))  # the first round compiles
    for spent in seconds:
        for first in range(0, _STEPS, _TURN):
            for side, env in enumerate(pair):
                start = clock()
                if not first:
                    env.reset()
                for action in actions[first : first + _TURN]:
                    env.step(action)
                spent[side] += clock() - start
    for env in pair:
        env.close()
    return np.median(seconds[1:], axis=0) * 1e6 / _STEPS / case.envs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cpu", action="store_true", help="CPU time on one thread, not wall time on all cores"
    )
    parser.add_argument("--rounds", type=int, default=5, help="how many episodes each side has")
    parser.add_argument(
        "--python", default=sys.executable, help="an interpreter that has distracting_control"
    )
    parser.add_argument("--backend", default="osmesa", help="MUJOCO_GL for the Distracting Control Suite")
    arguments = parser.parse_args()
    clock, workers = (time.process_time, 0) if arguments.cpu else (time.perf_counter, None)
    rows = []
    for title, case in _CASES.items():
        plain, varied = _microseconds_a_step(case, clock, workers, arguments.rounds)
        rows.append([title, plain, varied, f"{varied / plain:.2f}"])
    print(report.table("Microseconds for a step of one env", ["Option", "Without", "With", "Ratio"], rows))
    if not suites.has_module(arguments.python, "distracting_control"):
        sys.exit("distracting_control is not installed, so it was not compared. See --python.")
    variables = dict.fromkeys(("MUJOCO_GL", "PYOPENGL_PLATFORM"), arguments.backend)
    with suites.started([arguments.python], "distracting", variables) as theirs:
        milliseconds = statistics.median(theirs.milliseconds_a_step(2) for _ in range(arguments.rounds))
    ratio = milliseconds * 1e3 / rows[1][2]
    print(f"The Distracting Control Suite's walker takes {milliseconds:.0f} ms, {ratio:.0f} times as long.")


if __name__ == "__main__":
    main()
