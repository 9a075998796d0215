"""`step_async` and `step_wait` are `step` in two halves, and the caller works in between."""

import os
import signal
import threading

import numpy as np
import pytest
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError, ResetNeeded

import envwrap
from envwrap.wrappers import Wrapper
from envwrap_tests.support.helpers import assert_same, random_actions, wait_for
from envwrap_tests.support.toys import Counter

SWINGUP = "dmc_cartpole_swingup"


class Gated(Counter):
    """Its step leaves a file, and then waits for another."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def step(self, action):
        (self.folder / "began").touch()
        wait_for((self.folder / "go").exists)
        return super().step(action)


@pytest.fixture
def interruptible():
    """Let SIGINT raise KeyboardInterrupt. A shell's background job ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("name", "workers"), [(SWINGUP, 0), (SWINGUP, 1), ([SWINGUP, "drift", "dmc_reacher_easy"], 1)]
)
def test_the_halves_give_what_step_gives(make, name, workers):
    options = {"seed": 0, "time_limit": 3, "normalize_obs": True}
    envs, plain = make(name, 4, workers=workers, **options), make(name, 4, workers=0, **options)
    envs.reset(), plain.reset()
    for actions in random_actions(envs.action_space, 9):
        envs.step_async(actions)
        expected = plain.step(actions)
        actions[:] = 0
        assert_same(envs.step_wait(), expected)
    assert_same(envs.step(actions), plain.step(actions))


def test_time_steps_in_two_halves(make):
    envs, plain = (make(SWINGUP, 2, seed=0, time_limit=2, api="dm_env") for _ in range(2))
    for actions in random_actions(envs.env.action_space, 6):
        envs.step_async(actions)
        step, expected = envs.step_wait(), plain.step(actions)
        assert_same([*step, step.action], [*expected, expected.action])
    with pytest.raises(NoAsyncCallError):
        envs.step_wait()


def test_a_step_on_threads_goes_on_beside_the_caller(make):
    stepped, go = threading.Event(), threading.Event()

    class Waiting(Wrapper):
        supports_batch = True

        def step(self, action):
            result = self.env.step(action)
            stepped.set()
            assert go.wait(60)
            return result

    envs = make(SWINGUP, 2, workers=1, wrappers=[Waiting])
    envs.reset(), envs.step_async(np.zeros((2, 1)))
    assert stepped.wait(60)
    go.set()
    assert envs.step_wait()[0].shape == (2, 5)


def test_a_step_in_a_worker_goes_on_beside_the_caller_until_an_interrupt(make, tmp_path, interruptible):
    envwrap.register("gated", Gated)
    envs = make("gated", 1, workers=1, folder=tmp_path)
    envs.reset(), envs.step_async(np.zeros((1, 2)))
    wait_for((tmp_path / "began").exists)
    (tmp_path / "go").touch()
    assert envs.step_wait()[1].tolist() == [1]

    (tmp_path / "go").unlink()
    envs.step_async(np.zeros((1, 2)))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        envs.step_wait()
    assert envs._runner._processes[0].child.poll() is not None
    with pytest.raises(RuntimeError, match="Make a new vector env"):
        envs.reset()


@pytest.mark.parametrize("workers", [0, 1])
def test_calls_out_of_order_are_refused_and_lose_nothing(make, workers):
    envs, plain = (make(SWINGUP, 2, seed=0, workers=workers) for _ in range(2))
    actions = np.ones((2, 1))
    with pytest.raises(ResetNeeded):
        envs.step_async(actions)
    envs.reset(), plain.reset()
    with pytest.raises(ValueError, match="shape"):
        envs.step_async(np.ones(2))
    with pytest.raises(NoAsyncCallError):
        envs.step_wait()
    saved = envwrap.snapshot(envs)
    envs.step_async(actions)
    for function, *arguments in [
        (envs.reset,),
        (envs.render,),
        (envs.step, actions),
        (envs.step_async, actions),
        (envs.set_attr, "limit", 1),
        (envs.get_attr, "limit"),
        (envwrap.snapshot, envs),
        (envwrap.restore, envs, saved),
    ]:
        with pytest.raises(AlreadyPendingCallError):
            function(*arguments)
    assert_same(envs.step_wait(), plain.step(actions))


@pytest.mark.parametrize("workers", [0, 1])
def test_an_envs_error_comes_from_step_wait(make, workers):
    envs = make("dmc_cheetah_run", 2, workers=workers)
    first, saved = envs.reset(seed=0), envwrap.snapshot(envs)
    saved[1]["layers"][-1][1]["integration"][10:19] = 1e30
    envwrap.restore(envs, saved)
    envs.step_async(np.zeros((2, 6)))
    with pytest.raises(envwrap.PhysicsError, match="env 1"):
        envs.step_wait()
    assert_same(envs.reset(seed=0), first)


def test_closing_finishes_and_records_a_pending_step_and_ends_the_thread(make, tmp_path):
    before = set(threading.enumerate())
    with make(SWINGUP, 2, workers=1, record=tmp_path) as envs:
        envs.reset(), envs.step_async(np.zeros((2, 1)))
    assert list(map(len, envwrap.load(tmp_path))) == [1, 1]
    assert not [each for each in set(threading.enumerate()) - before if "envwrap-step" in each.name]
