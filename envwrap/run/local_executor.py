"""The executor that runs jobs on this machine's cores."""

import tempfile
from typing import Any

from envwrap.run.jobs import RETRIES, Crashed
from envwrap.workers.commands import pack, result_or_raise
from envwrap.workers.processes import WorkerDied, WorkerProcess, receive, stop_workers


class LocalExecutor:
    """Runs one job at a time in each worker. A worker starts when there is a job for it, or one has died."""

    def __init__(self, make_handler: bytes, workers: int) -> None:
        # The workers keep their temporary files here, so that a killed one leaves nothing behind.
        self._folder = tempfile.TemporaryDirectory(prefix="envwrap-", ignore_cleanup_errors=True)
        self._make_handler, self._workers = make_handler, workers
        self._idle: list[WorkerProcess] = []
        self._busy: dict[WorkerProcess, tuple[Any, int]] = {}  # its job, and how often that was retried

    def has_room(self) -> bool:
        return len(self._busy) < self._workers

    def submit(self, job: Any, retries: int = 0) -> None:
        worker = (
            self._idle.pop() if self._idle else WorkerProcess(self._make_handler, TMPDIR=self._folder.name)
        )
        self._busy[worker] = job, retries
        worker.send(pack((job,)))

    def next_result(self) -> tuple[Any, Any]:
        """Wait for any job. One whose worker dies is given to another, up to `RETRIES` times."""
        while True:
            try:
                worker, reply = next(receive(self._busy))
            except WorkerDied as death:
                stop_workers([death.worker])
                job, retries = self._busy.pop(death.worker)
                if retries == RETRIES:
                    code = death.worker.child.returncode
                    return job, Crashed(f"its worker died or timed out, with exit code {code}")
                self.submit(job, retries + 1)
            else:
                self._idle.append(worker)
                return self._busy.pop(worker)[0], result_or_raise(reply)

    def close(self) -> None:
        for worker in self._busy:
            worker.child.kill()
        stop_workers([*self._idle, *self._busy])
        self._folder.cleanup()
