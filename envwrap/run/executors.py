"""Running jobs where the user asked: in this process, in local workers, or on Ray."""

import contextlib
import functools
import os
import pickle

from envwrap.core.checks import check_choice, check_int
from envwrap.registry import with_registrations
from envwrap.run.jobs import NextJob, Results
from envwrap.run.local_executor import run_in_workers
from envwrap.run.ray_executor import run_on_ray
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

    def run(self, make_handler: MakeHandler, next_job: NextJob) -> Results:
        """Yield each job with its result. Workers get this process's registrations and working folder."""
        if self._workers == 0:
            return _run_here(make_handler, next_job)
        packed = pack(with_registrations(functools.partial(_make_in_folder, os.getcwd(), pack(make_handler))))
        if self._uses_ray:
            return run_on_ray(packed, next_job, self._workers, self._address)
        return run_in_workers(packed, next_job, self._workers or available_cores())


def _run_here(make_handler: MakeHandler, next_job: NextJob) -> Results:
    """Run the jobs one by one in this process."""
    with contextlib.closing(make_handler()) as handler:
        for job in iter(next_job, None):
            yield job, handler(job)


def _make_in_folder(folder: str, make_handler: bytes) -> Handler:
    """In a worker: change to the parent's working folder, and then unpack and make the handler."""
    with contextlib.suppress(OSError):  # another machine may lack it
        os.chdir(folder)
    handler: Handler = pickle.loads(make_handler)()
    return handler
