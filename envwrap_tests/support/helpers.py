import itertools
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest

import envwrap

ROOT = Path(__file__).parents[2]


def lacking(reason):
    """Skip the test, since a user's machine may lack a dependency. In CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared_file(name):
    """The path of a public sample or of reference numbers, which are kept beside the repository."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        lacking(f"../shared/{name} is absent")
    return path


def mp4_frames(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    about = next(reader)
    return about, [np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3) for frame in reader]


def _domain(name):
    return name.removeprefix("dmc_").removeprefix("tdmpc2_").split("_")[0]


def sampled(names, turn=0):
    """A domain's tasks share their code, so in a quick run one stands for them all.

    Checks with other `turn`s take other tasks. With ALL_TASKS set, as in CI, every check takes every task.
    """
    if os.environ.get("ALL_TASKS"):
        return list(names)
    domains = [list(tasks) for _, tasks in itertools.groupby(names, _domain)]
    return [tasks[turn % len(tasks)] for tasks in domains]


def assert_same(actual, expected, tolerance=0.0):
    """Nested values, with the same keys in the same order."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        for key in expected:
            assert_same(actual[key], expected[key], tolerance)
    elif isinstance(expected, list | tuple) or getattr(expected, "dtype", None) == np.dtype(object):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance)
    elif tolerance and np.asarray(expected).dtype.kind == "f":
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    else:
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_array_equal(actual, expected)


def running_total(values):
    """Added up one by one, as an agent's loop does. From Python 3.12, `sum` rounds otherwise."""
    return np.cumsum(list(values), axis=0)[-1]


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)


def random_actions(space, count, seed=0):
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def play(env, actions):
    """Every result, with a reset after each end."""
    results = []
    for action in actions:
        results.append(env.step(action))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def python_command(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def environment(**variables):
    """A variable given as None is unset."""
    merged = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_python(code, *arguments, **variables):
    command = python_command(code, *arguments)
    done = subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"status {done.returncode} after {done.stdout[-200:]!r}\n{done.stderr}"
    return done


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it never happened")


def contents(folder):
    """Every array of a dataset, and each episode's seed and ending."""
    fields = ("observations", "actions", "rewards", "discounts", "infos", "terminated", "truncated")
    return [
        {"seed": episode.meta["seed"], **{field: getattr(episode, field) for field in fields}}
        for episode in envwrap.load(folder)
    ]
