import ctypes
import functools
import signal
import sys
import threading
import time

import pytest

from envwrap.backends.mujoco.batch_api import _TIMER
from envwrap.backends.mujoco.imports import mujoco
from envwrap.core.interrupts import HeldInterrupts, resend_dropped_interrupts
from envwrap_tests.support.helpers import run_python


@pytest.fixture(autouse=True)
def handlers():
    """Ctrl-C raises even in a background job, and SIGUSR1 raises TimeoutError."""

    def time_out(number, frame):
        raise TimeoutError

    before = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.default_int_handler),
        signal.SIGUSR1: signal.signal(signal.SIGUSR1, time_out),
    }
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize(
    "number, error", [(signal.SIGINT, KeyboardInterrupt), (signal.SIGUSR1, TimeoutError)]
)
def test_a_signal_raises_after_the_outermost_block(number, error):
    handler, done = signal.getsignal(number), []
    with pytest.raises(error), HeldInterrupts():
        with HeldInterrupts():
            signal.raise_signal(number)
            done.append("inner")
        done.append("outer")
    assert done == ["inner", "outer"] and signal.getsignal(number) is handler


def test_every_handler_runs_even_if_the_block_fails():
    with pytest.raises(KeyboardInterrupt) as caught, HeldInterrupts():
        signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGINT)
        raise OSError
    assert isinstance(caught.value.__context__, TimeoutError)
    assert isinstance(caught.value.__context__.__context__, OSError)


def test_the_third_ctrl_c_is_not_held():
    survived = 0
    with pytest.raises(KeyboardInterrupt) as caught, HeldInterrupts():
        for _ in range(5):
            signal.raise_signal(signal.SIGINT)
            survived += 1
    assert survived == 2 and caught.value.__context__ is None


def test_a_handler_that_the_block_sets_stays():
    with HeldInterrupts():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_IGN


def test_another_thread_changes_no_handler():
    seen = []

    def hold():
        with HeldInterrupts():
            seen.append(signal.getsignal(signal.SIGINT))

    thread = threading.Thread(target=hold)
    thread.start()
    thread.join()
    assert seen == [signal.default_int_handler]


class Finalised:
    def __init__(self, call):
        self.call = call

    def __del__(self):
        self.call()


def test_ctrl_c_in_a_finaliser_or_a_callback_arrives_afterwards(monkeypatch):
    dropped, press = [], functools.partial(signal.raise_signal, signal.SIGINT)
    monkeypatch.setattr(sys, "unraisablehook", lambda error: dropped.append(error.exc_type))
    resend_dropped_interrupts.__wrapped__()
    for call in (lambda: Finalised(press), ctypes.CFUNCTYPE(None)(lambda: press())):
        with pytest.raises(KeyboardInterrupt):
            call()
            time.sleep(60)
    Finalised(lambda: 1 / 0)
    assert dropped == [ZeroDivisionError]


def test_ctrl_c_in_mujocos_timer_arrives_as_itself(make):
    env = make("dmc_cartpole_swingup")
    env.reset()
    before = _TIMER.value
    mujoco.set_mjcb_time(lambda: signal.raise_signal(signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            env.step([0.0])
    finally:
        mujoco.set_mjcb_time(None)
        _TIMER.value = before


@pytest.mark.slow
def test_ctrl_c_in_any_of_pymunks_finalisers_arrives_and_corrupts_nothing():
    """Ctrl-C hits each call in turn, as an episode's bodies are freed. Freed memory is overwritten."""
    code = """
        import gc, itertools, signal, sys, time, envwrap
        signal.signal(signal.SIGINT, signal.default_int_handler)
        env = envwrap.make("pusht", seed=0)
        gc.collect(), gc.freeze(), gc.disable(), env.reset()
        for target in itertools.count():
            old = [env.unwrapped.physics]
            env.reset()
            calls = itertools.count()
            def press(frame, event, argument):
                if event == "call" and next(calls) == target:
                    signal.raise_signal(signal.SIGINT)
            try:
                sys.setprofile(press), old.clear(), gc.collect(), sys.setprofile(None)
                if next(calls) <= target:
                    break
                time.sleep(60)
                sys.exit("lost")
            except KeyboardInterrupt:
                pass
        print(target)
    """
    done = run_python(code, MALLOC_PERTURB_=77)
    assert int(done.stdout) >= 10 and "KeyboardInterrupt" not in done.stderr
