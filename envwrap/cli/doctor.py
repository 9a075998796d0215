"""Check what works on this machine, and say how to mend what does not."""

import argparse
import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

import envwrap

_VERSIONS = (
    "numpy",
    "numba",
    "gymnasium",
    "dm_env",
    "mujoco",
    "dm_control",
    "h5py",
    "pymunk",
    "gymnasium_robotics",
    "pybullet",
    "ray",
    "torch",
    "transformers",
    "stable_baselines3",
)
_REINSTALL = "pip install --force-reinstall"


class _Check(NamedTuple):
    title: str
    code: str
    remedy: str
    required: bool = True


_CHECKS = (
    _Check(
        "DeepMind Control", "envwrap.make('dmc_cartpole_balance').reset()", f"{_REINSTALL} dm_control mujoco"
    ),
    _Check(
        "fast renderer",
        "envwrap.make('dmc_cartpole_balance', obs_type='pixels').reset()",
        f"{_REINSTALL} numba",
    ),
    _Check("recording", "import h5py, isal", f"{_REINSTALL} h5py isal"),
    _Check(
        "video", "import imageio_ffmpeg; imageio_ffmpeg.get_ffmpeg_version()", f"{_REINSTALL} imageio-ffmpeg"
    ),
    _Check("PushT", "envwrap.make('pusht').reset()", 'pip install "pymunk>=7.4"', required=False),
    _Check(
        "Kitchen",
        "envwrap.make('kitchen_kettle').reset()",
        'pip install "gymnasium-robotics>=1.4.2"',
        required=False,
    ),
    _Check("Ravens", "import pybullet", "pip install pybullet", required=False),
    _Check("torch tensors", "import envwrap.compat.torch", "pip install torch", required=False),
    _Check(
        "video embeddings",
        "from envwrap.embed import catalog; catalog.require(*catalog.LIBRARIES)",
        'pip install ".[embed]", in envwrap\'s folder',
        required=False,
    ),
    _Check("Stable-Baselines3", "import envwrap.compat.sb3", "pip install stable-baselines3", required=False),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def _version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _failure_of(code: str) -> str | None:
    """In a process of its own, since a broken library can crash."""
    trial = subprocess.run([sys.executable, "-c", f"import envwrap; {code}"], capture_output=True, text=True)
    return (
        None
        if trial.returncode == 0
        else (trial.stderr.strip().splitlines() or [f"exit code {trial.returncode}"])[-1]
    )


def _findings() -> Iterator[tuple[_Check, str | None]]:
    from envwrap.backends.mujoco import gl_choice

    for check in _CHECKS:
        yield check, _failure_of(check.code)
    for backend in ("egl", "osmesa", "glfw") if gl_choice.has_display() else ("egl", "osmesa"):
        remedy = f"apt-get install {gl_choice.PACKAGES[backend]}"
        yield (
            _Check(f"native renderer on {backend}", "", remedy, required=False),
            gl_choice.failure_of(backend),
        )


def run(arguments: argparse.Namespace) -> int:
    print(f"envwrap {envwrap.__version__}, Python {platform.python_version()}, {platform.platform()}")
    for name in _VERSIONS:
        print(f"  {name} {_version(name)}")
    print(f"  MUJOCO_GL {os.environ.get('MUJOCO_GL', 'not set')}")
    healthy = True
    for check, failure in _findings():
        if failure is None:
            print(f"ok       {check.title}", flush=True)
        else:
            healthy &= not check.required
            print(f"{'BROKEN' if check.required else 'optional':8} {check.title}: {failure}")
            print(f"         mend: {check.remedy}", flush=True)
    return 0 if healthy else 1
