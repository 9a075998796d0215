"""Check what works on this machine, and say how to fix what does not."""

import argparse
import os
import platform
import re
from collections.abc import Iterator
from typing import NamedTuple

import envwrap
from envwrap.core.environ import failure_in_new_process
from envwrap.core.extras import install_command, installed_extras, installed_version

_BASE_LIBRARIES = ("numpy", "numba", "gymnasium", "dm_env", "mujoco", "dm_control", "h5py")
_REINSTALL = "pip install --force-reinstall"

# Each has a title, code that tries it, and what to install again.
_BASE_TRIALS = (
    ("DeepMind Control", "envwrap.make('dmc_cartpole_balance').reset()", "dm_control mujoco mujoco-core"),
    ("fast renderer", "envwrap.make('dmc_cartpole_balance', obs_type='pixels').reset()", "numba"),
    ("recording", "import h5py, isal", "h5py isal"),
    ("video", "import imageio_ffmpeg; imageio_ffmpeg.get_ffmpeg_version()", "imageio-ffmpeg"),
)
_EXTRA_TRIALS = {
    "pusht": "envwrap.make('pusht').reset()",
    "kitchen": "envwrap.make('kitchen_kettle').reset()",
    "ravens": "envwrap.make('ravens_block_insertion', obs_type='states').reset()",
    "tabletop": "envwrap.make('tabletop_reach_target', obs_type='states').reset()",
    "ray": "import ray",
    "torch": "import envwrap.compat.torch",
    "embed": "import ftfy, envwrap.embed.torch_model, envwrap.embed.xclip",
    "torchrl": "from envwrap.data import ReplayBuffer",
    "zarr": "import numcodecs, zarr",
    "minari": "import minari",
    "lerobot": "import av, pyarrow.parquet",
    "sb3": "import envwrap.compat.sb3",
}


class _Finding(NamedTuple):
    """The result of one check: what failed, if anything, and the command that would fix it."""

    title: str
    failure: str | None
    remedy: str
    required: bool = False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: the command takes no arguments."""


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _failure_of(code: str) -> str | None:
    """Run code after `import envwrap` in a new process, and return its error, or None."""
    return failure_in_new_process(f"import envwrap; {code}")


def _examine(extra: str) -> _Finding:
    """Check that an extra's libraries are installed, new enough and working."""
    title, libraries = f"extra {extra}", installed_extras()[extra]
    for name, least in libraries.items():
        version = installed_version(name)
        if version is None:
            return _Finding(title, f"{name} is not installed", install_command(extra))
        if _numbers(version) < _numbers(least):
            return _Finding(title, f"{name} {version} is older than {least}", install_command(extra))
    return _Finding(title, _failure_of(_EXTRA_TRIALS[extra]), f"{_REINSTALL} {' '.join(libraries)}")


def _findings() -> Iterator[_Finding]:
    """Check the base install, each extra and each OpenGL backend in turn."""
    from envwrap.backends.mujoco import gl_choice

    for title, code, libraries in _BASE_TRIALS:
        yield _Finding(title, _failure_of(code), f"{_REINSTALL} {libraries}", required=True)
    yield from map(_examine, _EXTRA_TRIALS)
    for backend in ("egl", "osmesa", "glfw") if gl_choice.has_display() else ("egl", "osmesa"):
        remedy = f"apt-get install {gl_choice.PACKAGES[backend]}"
        yield _Finding(f"native renderer on {backend}", gl_choice.failure_of(backend), remedy)


def run(arguments: argparse.Namespace) -> int:
    """Print the versions and each finding. Return 1 if the base install is broken."""
    print(f"envwrap {envwrap.__version__}, Python {platform.python_version()}, {platform.platform()}")
    optional = (
        name for extra in _EXTRA_TRIALS for name in installed_extras()[extra] if installed_version(name)
    )
    for name in dict.fromkeys([*_BASE_LIBRARIES, *optional]):
        print(f"  {name} {installed_version(name) or 'not installed'}")
    print(f"  MUJOCO_GL {os.environ.get('MUJOCO_GL', 'not set')}")
    healthy = True
    for finding in _findings():
        if finding.failure is None:
            print(f"ok       {finding.title}", flush=True)
        else:
            healthy &= not finding.required
            print(f"{'BROKEN' if finding.required else 'optional':8} {finding.title}: {finding.failure}")
            print(f"         fix: {finding.remedy}", flush=True)
    return 0 if healthy else 1
