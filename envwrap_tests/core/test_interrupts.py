import signal
import threading

import pytest

from envwrap.core.interrupts import HeldInterrupts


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
