"""Holding back Ctrl-C until code that must not stop halfway has ended."""

# The `signal` module wraps these functions in conversions to enums, which take 20 times as long.
import _signal  # type: ignore[import-not-found]
import itertools
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType

_SIGNALS: list[int] = sorted(_signal.valid_signals())
_PRESSES_TO_INSIST = 3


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
            if self._arrived and holding_process == os.getpid():
                self._run_handlers(list(dict.fromkeys(self._arrived)))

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
