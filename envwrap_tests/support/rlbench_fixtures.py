"""Putting the stand-in in `standin/` in RLBench's place."""

import importlib.util
import sys
from pathlib import Path

import pytest

from envwrap.backends.rlbench import session
from envwrap.data.formats.rlbench import layout
from envwrap.data.formats.shared.unpickling import read_pickle

NAME = "rlbench_reach_target"
INSTALLED = importlib.util.find_spec("rlbench") is not None
both_versions = pytest.mark.parametrize("standin", ["upstream", "fork"], indirect=True)


def forget_standin():
    for name in [name for name in sys.modules if name.split(".")[0] in ("rlbench", "pyrep")]:
        del sys.modules[name]


@pytest.fixture
def standin(request, monkeypatch, tmp_path):
    """The stand-in's `rlbench`. Nothing connects to its display."""
    (tmp_path / "libcoppeliaSim.so").touch()
    monkeypatch.setenv("COPPELIASIM_ROOT", str(tmp_path))
    monkeypatch.setenv("DISPLAY", "standin.invalid:0")
    monkeypatch.setenv("STANDIN_FORK", "1" * (getattr(request, "param", None) == "fork"))
    monkeypatch.syspath_prepend(Path(__file__).parent / "standin")
    monkeypatch.setattr(session, "_running", [])
    yield importlib.import_module("rlbench")
    forget_standin()


@pytest.fixture
def make(standin, make):
    """So that envs close before the stand-in goes."""
    return make


def peract_labels(folder):
    """For each demo in a folder, each frame's `ignore_collisions`, from where PerAct reads it."""
    demos = (read_pickle(path, layout.Demo, layout.Observation) for path in sorted(folder.rglob(layout.DEMO)))
    return [[frame.ignore_collisions for frame in demo._observations] for demo in demos]


def simulation():
    return sys.modules["pyrep"].simulations[-1]
