"""Check what works on this machine, and say how to fix what does not."""

import argparse
import os
import platform
import re
from collections.abc import Iterator
from typing import NamedTuple

import envwrap
from envwrap.core.environ import try_in_new_process
from envwrap.core.extras import install_command, installed_extras, installed_version, is_light_install

_BASE_LIBRARIES = ("numpy", "numba", "gymnasium", "dm_env", "mujoco", "dm_control", "h5py")
_LIGHT_LIBRARIES = ("numpy", "numba", "mujoco")
_REINSTALL = "pip install --force-reinstall"

# Each has a title, code that tries it, and what to install again.
_BASE_TRIALS = (
    ("DeepMind Control", "envwrap.make('dmc_cartpole_balance').reset()", "dm_control mujoco mujoco-core"),
    ("fast renderer", "envwrap.make('dmc_cartpole_balance', obs_type='pixels').reset()", "numba"),
    ("recording", "import h5py, isal", "h5py isal"),
    ("video", "import imageio_ffmpeg; imageio_ffmpeg.get_ffmpeg_version()", "imageio-ffmpeg"),
)
_LIGHT_TRIAL = (
    "from envwrap.render.mujoco.imports import mujoco; model = mujoco.MjModel.from_xml_string('<mujoco/>'); "
    "renderer = envwrap.Renderer(model); renderer.update_scene(mujoco.MjData(model)); renderer.render()"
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
    "rlds": "import google_crc32c, google.protobuf.message_factory",
    "gltf": "import pygltflib",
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
    return try_in_new_process(f"import envwrap; {code}").failure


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
    if is_light_install():
        yield _Finding("fast renderer", _failure_of(_LIGHT_TRIAL), f"{_REINSTALL} numba", required=True)
    else:
        for title, code, libraries in _BASE_TRIALS:
            yield _Finding(title, _failure_of(code), f"{_REINSTALL} {libraries}", required=True)
        yield from map(_examine, _EXTRA_TRIALS)
    yield from _gl_findings()


def _gl_findings() -> Iterator[_Finding]:
    """Check each OpenGL backend. One that works is given with its driver, and whether that is software."""
    from envwrap.backends.mujoco import gl_choice

    for backend in ("egl", "osmesa", "glfw") if gl_choice.has_display() else ("egl", "osmesa"):
        driver = gl_choice.driver_of(backend)
        if is_light_install():
            title, failure = f"OpenGL on {backend}", driver.failure
        else:
            title, failure = f"native renderer on {backend}", gl_choice.failure_of(backend)
        if not failure and driver.output:
            title += f": {driver.output}"
            if gl_choice.is_software(driver.output):
                title += (
                    "\n         This OpenGL is software, and slow. `envwrap run SCRIPT` draws without it."
                )
        yield _Finding(title, failure, f"apt-get install {gl_choice.PACKAGES[backend]}")


def _print_versions() -> None:
    print(f"envwrap {envwrap.__version__}, Python {platform.python_version()}, {platform.platform()}")
    if is_light_install():
        print("  This is the light install, envwrap-render.")
        libraries = list(_LIGHT_LIBRARIES)
    else:
        optional = (name for extra in _EXTRA_TRIALS for name in installed_extras()[extra])
        libraries = [*_BASE_LIBRARIES, *filter(installed_version, optional)]
        if installed_version("envwrap-render"):
            print(
                "  envwrap-render is installed too. The two share their files, so after uninstalling one, "
                "install the other again."
            )
    for name in dict.fromkeys(libraries):
        print(f"  {name} {installed_version(name) or 'not installed'}")
    print(f"  MUJOCO_GL {os.environ.get('MUJOCO_GL', 'not set')}")


def run(arguments: argparse.Namespace) -> int:
    """Print the versions and each finding. Return 1 if the base install is broken."""
    _print_versions()
    healthy = True
    for finding in _findings():
        if finding.failure is None:
            print(f"ok       {finding.title}", flush=True)
        else:
            healthy &= not finding.required
            print(f"{'BROKEN' if finding.required else 'optional':8} {finding.title}: {finding.failure}")
            print(f"         fix: {finding.remedy}", flush=True)
    return 0 if healthy else 1
