"""Recordings whose program ends badly: without `close`, or by Ctrl-C."""

import gc
import signal
import sys

import numpy as np
import pytest

import envwrap
from envwrap_tests.support.helpers import play, run_python
from envwrap_tests.support.toys import Counter

ACTION = np.zeros(2)

UNCLOSED = """
    import gc, multiprocessing, os, shutil, sys, threading, envwrap
    from envwrap_tests.support.toys import Counter

    def begin(name):
        env = envwrap.wrap(Counter(end=10**9), record=os.path.join(sys.argv[1], name))
        env.reset(), env.step([0, 0]), env.step([0, 0])
        return env

    def step_for_ever(env):
        while True:
            env.step([0, 0])

    kept, deleted = begin("kept"), begin("deleted")
    shutil.rmtree(os.path.join(sys.argv[1], "deleted"))
    child = multiprocessing.get_context("fork").Process(target=begin, args=["child"])
    child.start(), child.join()
    threading.Thread(target=step_for_ever, args=[begin("thread")], daemon=True).start()
    begin("dropped"), gc.collect()
"""


@pytest.mark.slow
def test_an_exit_without_close_saves_the_open_episodes(tmp_path):
    assert "never closed" not in run_python(UNCLOSED, tmp_path).stderr
    for name in ("kept", "child", "dropped", "thread"):
        (episode,) = envwrap.load(tmp_path / name)
        assert episode.truncated and (len(episode) == 2 or name == "thread")
        assert episode.observations["state"].ravel().tolist() == list(range(len(episode) + 1))
    assert not (tmp_path / "deleted").exists()


def test_a_dropped_recorders_episode_is_saved_when_the_next_is_made(make, tmp_path):
    env = envwrap.make("counter", record=tmp_path / "dropped")
    env.reset(), env.step(ACTION)
    del env
    gc.collect()
    make("counter", record=tmp_path / "next")
    assert list(map(len, envwrap.load(tmp_path / "dropped"))) == [1]


@pytest.mark.slow
def test_ctrl_c_anywhere_in_the_last_step_arrives_and_costs_no_episode(tmp_path):
    """The signal is sent as the nth Python function begins, finalisers and HDF5's callbacks included."""

    def run(folder, target):
        calls, added = [0], [False]

        def profile(frame, event, _):
            added[0] |= event == "return" and frame.f_code.co_qualname == "EpisodeWriter.add"
            calls[0] += event == "call"
            if event == "call" and calls[0] == target:
                sys.setprofile(None)
                signal.raise_signal(signal.SIGINT)

        with envwrap.wrappers.Recorder(Counter(end=3), folder) as env:
            env.reset(), play(env, [ACTION] * 2)
            sys.setprofile(profile)
            try:
                env.step(ACTION)
            except KeyboardInterrupt:
                return None, added[0]
            finally:
                sys.setprofile(None)
        return calls[0], added[0]

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # other tests' garbage has finalisers too
    try:
        total = min(run(tmp_path / "whole", -1)[0] for _ in range(2))
        for target in (*range(1, 80), *range(80, total, total // 40)):
            uninterrupted, added = run(tmp_path / str(target), target)
            (episode,) = envwrap.load(tmp_path / str(target))
            assert not uninterrupted and (len(episode), episode.terminated) == (2 + added, added), target
    finally:
        gc.enable()
        signal.signal(signal.SIGINT, before)
