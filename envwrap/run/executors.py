"""Running jobs where the user asked: in this process, in local workers, or on Ray."""

import contextlib
import functools
import os
import pickle
from collections.abc import Callable, Generator
from typing import Any

from envwrap.core.checks import check_choice, check_int
from envwrap.registry import with_registrations
from envwrap.run.jobs import Executor
from envwrap.run.local_executor import LocalExecutor
from envwrap.run.ray_executor import RayExecutor
from envwrap.vector.runners import available_cores
from envwrap.workers.commands import Handler, MakeHandler, pack


class ExecutorConfig:
    """Where jobs run. It checks the arguments, which are `collect`'s of the same names."""

    def __init__(self, executor: str, workers: int | None, address: str | None = None) -> None:
        self._uses_ray = check_choice("executor", executor, ("local", "ray")) == "ray"
        if address is not None and not self._uses_ray:
            raise ValueError("An address is that of a Ray cluster, so it needs the executor ray.")
        self._address = address
        self._workers = None if workers is None else check_int("workers", workers, 1 if self._uses_ray else 0)

    def run(self, make_handler: MakeHandler, next_job: Callable[[], Any]) -> Generator[Any, None, None]:
        """Yield each job with its result, as they finish. Close the generator to end the workers.

        `next_job` returns None when it has no job at the moment. It is asked again after each result.
        """
        if self._workers == 0:
            with contextlib.closing(make_handler()) as handler:
                while (job := next_job()) is not None:
                    yield job, handler(job)
            return
        with contextlib.closing(self._start(make_handler)) as executor:
            running = 0
            while True:
                while executor.has_room() and (job := next_job()) is not None:
                    executor.submit(job)
                    running += 1
                if not running:
                    return
                running -= 1
                yield executor.next_result()

    def _start(self, make_handler: MakeHandler) -> Executor:
        """Return an executor whose workers have this process's registrations and working folder."""
        packed = pack(with_registrations(functools.partial(_make_in_folder, os.getcwd(), pack(make_handler))))
        if self._uses_ray:
            return RayExecutor(packed, self._workers, self._address)
        return LocalExecutor(packed, self._workers or available_cores())


def _make_in_folder(folder: str, make_handler: bytes) -> Handler:
    """In a worker: change to the parent's working folder, and then unpack and make the handler."""
    with contextlib.suppress(OSError):  # another machine may lack it
        os.chdir(folder)
    handler: Handler = pickle.loads(make_handler)()
    return handler
