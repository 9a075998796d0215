"""Running several calls in turns, so that what they wait for can be done for all of them at once.

Each call runs in a greenlet, which pauses until all the others have paused or finished. Unlike a thread, a
greenlet is quick to switch to, and leaves an env on the thread that owns its GL context.
"""

import contextvars
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import greenlet


class _Finished(NamedTuple):
    """How a call ended."""

    result: Any
    error: Exception | None


class _IdleGreenlets(threading.local):
    """This thread's greenlets that have finished a call. A new one costs as much as a small env's step."""

    def __init__(self) -> None:
        self.greenlets: list[greenlet.greenlet] = []


_IDLE = _IdleGreenlets()


def _outcome(run: Callable[[int], Any], key: int) -> _Finished:
    try:
        return _Finished(run(key), None)
    except Exception as error:
        return _Finished(None, error)


def _serve(mailbox: list[Any]) -> NoReturn:
    """Run one call after another. Each comes and goes in a list, so that an idle greenlet keeps nothing."""
    while True:
        mailbox.append(_outcome(*mailbox.pop()))
        mailbox = greenlet.getcurrent().parent.switch(None)


def pause(request: object) -> Any:
    """Pause the current call of `run_interleaved`, and return the answer to a request, or raise it."""
    scheduler = greenlet.getcurrent().parent
    if scheduler is None:
        raise RuntimeError("The vector env's own process is out of reach outside one of its calls.")
    answer = scheduler.switch(request)
    if isinstance(answer, Exception):
        raise answer
    return answer


def run_interleaved(
    run: Callable[[int], Any],
    keys: Iterable[int],
    answer: Callable[[list[Any]], list[Any]],
    before_turn: Callable[[int], object] | None = None,
) -> dict[int, Any]:
    """Return `run(key)` for each key. If some raise, the others finish, and then the first error is raised.

    Args:
        run: It may call `pause`, any number of times.
        keys: The argument of each call.
        answer: Given the requests of all paused calls, it returns an answer or an exception for each.
        before_turn: Called with a call's key each time before that starts or goes on.
    """
    idle, scheduler = _IDLE.greenlets, greenlet.getcurrent()
    mailboxes: dict[int, list[Any]] = {key: [(run, key)] for key in keys}
    running = {key: idle.pop() if idle else greenlet.greenlet(_serve) for key in mailboxes}
    for each in running.values():
        each.parent, each.gr_context = scheduler, contextvars.copy_context()  # with NumPy's error settings
    inputs: dict[int, Any] = mailboxes  # and later the answers
    try:
        while running:
            requests = {}
            for key, value in inputs.items():
                if before_turn:
                    before_turn(key)
                request = running[key].switch(value)
                if mailboxes[key]:
                    idle.append(running.pop(key))
                else:
                    requests[key] = request
            inputs = dict(zip(requests, answer(list(requests.values())), strict=True)) if requests else {}
    finally:
        for each in running.values():  # after an interrupt, the paused calls unwind now and not later
            each.throw()
    outcomes = {key: mailbox.pop() for key, mailbox in mailboxes.items()}
    if failed := [key for key, outcome in outcomes.items() if outcome.error is not None]:
        raise outcomes[min(failed)].error
    return {key: outcome.result for key, outcome in outcomes.items()}
