"""The executor that runs jobs on this machine's cores."""

import pickle
import tempfile
from typing import Any

from envwrap.run.jobs import RETRIES, Crashed, NextJob, Results
from envwrap.workers.commands import pack, result_or_raise
from envwrap.workers.processes import WorkerDied, WorkerProcess, receive, stop_workers


def run_in_workers(make_handler: bytes, next_job: NextJob, workers: int) -> Results:
    """Run one job at a time in each worker. A worker starts only when there is a job for it.

    A job whose worker dies is given to another, up to `RETRIES` times.
    """
    # The workers keep their temporary files here, so that a killed one leaves nothing behind.
    folder = tempfile.TemporaryDirectory(prefix="envwrap-", ignore_cleanup_errors=True)
    idle: list[WorkerProcess] = []
    busy: dict[WorkerProcess, tuple[Any, int]] = {}  # its job, and how often that was retried

    def submit(job: object, retries: int) -> None:
        worker = idle.pop() if idle else WorkerProcess(make_handler, TMPDIR=folder.name)
        busy[worker] = job, retries
        worker.send(pack((job,)))

    try:
        while True:
            while len(busy) < workers and (job := next_job()) is not None:
                submit(job, retries=0)
            if not busy:
                return
            try:
                worker, reply = next(receive(busy))
            except WorkerDied as death:
                stop_workers([death.worker])
                job, retries = busy.pop(death.worker)
                if retries < RETRIES:
                    submit(job, retries + 1)
                else:
                    code = death.worker.child.returncode
                    yield job, Crashed(f"its worker died or timed out, with exit code {code}")
            else:
                idle.append(worker)
                yield busy.pop(worker)[0], result_or_raise(pickle.loads(reply))
    finally:
        for worker in busy:
            worker.child.kill()
        stop_workers([*idle, *busy])
        folder.cleanup()
