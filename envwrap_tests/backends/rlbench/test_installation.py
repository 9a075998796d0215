"""What the RLBench adapter says when something that it needs is missing or taken."""

import gc
import os
import sys

import pytest

import envwrap
from envwrap.backends import display
from envwrap_tests.support import rlbench_fixtures
from envwrap_tests.support.helpers import play, random_actions
from envwrap_tests.support.rlbench_fixtures import INSTALLED, NAME, both_versions, forget_standin, simulation

standin, make = rlbench_fixtures.standin, rlbench_fixtures.make


@both_versions
def test_a_task_of_the_other_version_is_named_as_such(make, standin):
    tasks = {"rlbench_stack_chairs": r"RLBench 1\.2", "rlbench_slide_block_to_color_target": "PerAct's fork"}
    missing, present = list(tasks)[:: 1 if standin.FORK else -1]
    with pytest.raises(ValueError, match=tasks[missing]):
        make(missing)
    assert make(present, obs_type="states").reset()[1]["lang_goal"]


def test_one_simulator_a_process(make):
    with pytest.raises(ValueError, match="Unknown camera"):  # a failed make holds no place
        make(NAME, cameras="side")
    first = make(NAME)
    with pytest.raises(RuntimeError, match=f"one CoppeliaSim, and {NAME} has it"):
        make("rlbench_close_box")
    assert first.reset()[1]["lang_goal"] and len(sys.modules["pyrep"].simulations) == 2
    first.close()
    with pytest.raises(RuntimeError, match="closed"):
        first.reset()
    envwrap.make(NAME)  # nor does one that was dropped
    make(NAME)
    gc.collect()
    assert [each.running for each in sys.modules["pyrep"].simulations] == [False, False, False, True]


def test_without_a_display(make, monkeypatch):
    monkeypatch.setattr(display, "_x_server_answers", lambda: False)
    monkeypatch.setenv("DISPLAY", ":7")
    with pytest.raises(RuntimeError, match="no X server answers at DISPLAY=:7"):
        make(NAME)
    monkeypatch.setattr(display, "_x_server_answers", lambda: True)
    assert display.missing_display() is None
    monkeypatch.delenv("DISPLAY")
    for options in ({}, {"obs_type": "pixels"}, {"obs_type": "states", "headless": False}):
        with pytest.raises(RuntimeError, match=r"DISPLAY is not set.*xvfb-run"):
            make(NAME, **options)
    assert not sys.modules["pyrep"].simulations
    variables = dict(os.environ)
    env = make(NAME, obs_type="states")
    assert dict(os.environ) == variables and not simulation().sensors
    env.reset()
    play(env, random_actions(env.action_space, 2))
    with pytest.raises(RuntimeError, match="xvfb-run"):
        env.render()


def test_without_coppeliasim(make, monkeypatch, tmp_path):
    forget_standin()
    monkeypatch.setitem(sys.modules, "pyrep", None)  # as when its library cannot be loaded
    with pytest.raises(ImportError, match=r"(?s)cannot be imported.*LD_LIBRARY_PATH"):
        make(NAME)
    monkeypatch.setenv("COPPELIASIM_ROOT", str(tmp_path / "elsewhere"))
    with pytest.raises(ImportError, match="elsewhere holds no libcoppeliaSim"):
        make(NAME)
    monkeypatch.delenv("COPPELIASIM_ROOT")
    with pytest.raises(ImportError, match=r"(?s)COPPELIASIM_ROOT is not set.*export COPPELIASIM_ROOT"):
        make(NAME)


@pytest.mark.skipif(INSTALLED, reason="RLBench is installed")
def test_without_rlbench():
    with pytest.raises(ImportError, match=r"(?s)not installed.*pip install git\+https.*tabletop_"):
        envwrap.make(NAME)
