"""Jobs on this machine's cores, one process a worker."""

import contextlib
import os
import tempfile
from multiprocessing.connection import wait
from typing import Any

from envwrap.run.jobs import RETRIES, Crashed, unwrapped
from envwrap.workers.processes import Process, stop

_POLL_SECONDS = 0.5


class LocalExecutor:
    """A worker starts when it has a job, and a dead one is replaced."""

    def __init__(self, work: bytes, workers: int) -> None:
        self._work, self._workers = work, workers
        self._idle: list[Process] = []
        self._busy: dict[Process, tuple[Any, int]] = {}  # a job, and how often it was retried
        # Whatever a killed worker leaves goes with this.
        self._scratch = tempfile.TemporaryDirectory(prefix="envwrap-", ignore_cleanup_errors=True)

    def has_room(self) -> bool:
        return len(self._busy) < self._workers

    def submit(self, job: Any, retries: int = 0) -> None:
        messages = [job] if self._idle else [self._work, job]
        process = self._idle.pop() if self._idle else Process("envwrap.run.worker_main", [self._scratch.name])
        self._busy[process] = job, retries
        with contextlib.suppress(ConnectionError):  # found when its result is awaited
            for message in messages:
                process.connection.send(message)

    def next_result(self) -> tuple[Any, Any]:
        while True:
            process = self._finished()
            try:
                if not process.connection.poll():
                    raise EOFError
                result = process.connection.recv()
            except (EOFError, OSError):
                stop([process], os.getpid())
                job, retries = self._busy.pop(process)
                if retries == RETRIES:
                    code = process.child.returncode
                    return job, Crashed(f"its worker died or timed out, with exit code {code}")
                self.submit(job, retries + 1)
            else:
                self._idle.append(process)
                return self._busy.pop(process)[0], unwrapped(result)

    def _finished(self) -> Process:
        """A process that an env has forked may keep the socket open after its worker's death."""
        while True:
            ready = wait([process.connection for process in self._busy], _POLL_SECONDS)
            for process in self._busy:
                if process.connection in ready or process.child.poll() is not None:
                    return process

    def close(self) -> None:
        for process in self._busy:
            process.child.kill()
        stop([*self._idle, *self._busy], os.getpid())
        self._scratch.cleanup()
