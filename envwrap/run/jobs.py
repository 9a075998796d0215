"""What the executors share, and the tools that a job uses inside its worker.

A job is one attempt of `collect`, or one episode of `replay`. A handler runs it, as `handler(job)`. An
executor is a generator that hands jobs to handlers, until none is running and there is no next one.
"""

import contextlib
import faulthandler
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeAlias

from envwrap.core.simulator import Env

RETRIES = 2  # of a job whose worker died or hung


class Crashed(NamedTuple):
    """The result of a job whose worker died or hung on every try."""

    reason: str


NextJob: TypeAlias = Callable[[], Any]
"""Returns a job, or None if it has none at the moment. It is asked again after each result."""

Results: TypeAlias = Generator[tuple[Any, Any], None, None]
"""What an executor yields: each job with its result, as they finish. Closing it ends the workers.

If a job raised an exception, the generator raises it.
"""


class EnvCache:
    """Keeps an env from one job to the next, since building one is slow."""

    def __init__(self) -> None:
        self._key: object = None
        self._env: Env | None = None

    def get(self, key: object, build: Callable[[], Env]) -> Env:
        """Return the last env if it had the same key, and otherwise a new one."""
        if self._env is None or key != self._key:
            self.close()  # first, since RLBench allows one env in a process
            self._env, self._key = build(), key
        return self._env

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()


@contextlib.contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    """End this process, and print where it was, if the `with` block takes longer than `seconds`.

    faulthandler's timer needs no GIL, so it works in any hang.
    """
    if seconds is not None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        if seconds is not None:
            faulthandler.cancel_dump_traceback_later()
