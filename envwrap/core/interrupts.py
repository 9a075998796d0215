"""Ctrl-C: holding it back while code must not stop halfway, and raising it again where Python drops it."""

# The `signal` module wraps these functions in conversions to enums, which take 20 times as long.
import _signal  # type: ignore[import-not-found]
import _thread
import functools
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

_SIGNALS: list[int] = sorted(_signal.valid_signals())
_PRESSES_TO_INSIST = 3
_RESEND_SECONDS = 0.005  # for the finalisers that are under way to end


class HeldInterrupts:
    """A `with` block in which Python's signal handlers wait. They run as it ends, even if it fails.

    So the KeyboardInterrupt of Ctrl-C, or the error of a handler for SIGTERM or SIGALRM, is raised after the
    block and never inside it. A third Ctrl-C is not held, in case the block hangs. Blocks may be nested.
    Off the main thread, where no handler runs, this does nothing. It costs a few microseconds.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._arrived: list[int] = []
        self._holding_process: int | None = None

    def __enter__(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        # Blocking the signals would not do: another thread would get them, and Python would still raise here.
        for number in itertools.compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS))):
            self._handlers[number] = _signal.getsignal(number)
            _signal.signal(number, self._receive)
        self._holding_process = os.getpid()

    def __exit__(self, *error: object) -> None:
        holding_process, self._holding_process = self._holding_process, None
        try:
            for number, handler in self._handlers.items():
                if _signal.getsignal(number) == self._receive:  # unless the block has set another
                    _signal.signal(number, handler)
        finally:
            if holding_process == os.getpid():
                self.let_through()

    def let_through(self) -> None:
        """Inside a long block, at a point where it may stop, run the handlers that have waited so far."""
        arrived, self._arrived = self._arrived, []
        if arrived:
            self._run_handlers(list(dict.fromkeys(arrived)))

    def _receive(self, number: int, frame: FrameType | None) -> None:
        """Note a signal. Outside the block, and in a fork, pass it on."""
        if self._holding_process == os.getpid():
            self._arrived.append(number)
            if number != _signal.SIGINT or self._arrived.count(number) < _PRESSES_TO_INSIST:
                return
            self._arrived = [other for other in self._arrived if other != number]
        self._handlers[number](number, frame)

    def _run_handlers(self, numbers: list[int]) -> None:
        """Run each signal's handler, even if an earlier one raises."""
        try:
            self._handlers[numbers[0]](numbers[0], sys._getframe())
        finally:
            if numbers[1:]:
                self._run_handlers(numbers[1:])


@functools.cache
def resend_dropped_interrupts() -> None:
    """From now on, if a finaliser or a C library's callback is hit by Ctrl-C, send the signal again.

    Python cannot raise out of such code, so it prints the KeyboardInterrupt and goes on. Garbage is collected
    at any time, so no `HeldInterrupts` can cover all finalisers. Other errors go to the earlier hook.
    """
    earlier = sys.unraisablehook

    def hook(dropped: Any) -> None:
        number = _interrupting_signal() if dropped.exc_type is KeyboardInterrupt else None
        # With no frame below this one, the interpreter is exiting.
        if number and threading.current_thread() is threading.main_thread() and sys._getframe().f_back:
            _thread.start_new_thread(_resend, (number,))  # a `Thread` takes locks that this one may hold
        else:
            earlier(dropped)

    if hasattr(_signal, "pthread_kill"):
        sys.unraisablehook = hook


def _interrupting_signal() -> int | None:
    """Return a signal whose handler is Python's own for Ctrl-C, or else SIGINT if that has a handler."""
    plain = (number for number in _SIGNALS if _signal.getsignal(number) is _signal.default_int_handler)
    return next(plain, _signal.SIGINT if callable(_signal.getsignal(_signal.SIGINT)) else None)


def _resend(number: int) -> None:
    time.sleep(_RESEND_SECONDS)
    if (main := threading.main_thread()).is_alive():
        _signal.pthread_kill(main.ident, number)
