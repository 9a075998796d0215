"""Choosing where jobs run."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from envwrap.core.checks import check_int, unknown_name_error
from envwrap.run.jobs import Executor, pack_work
from envwrap.run.local_executor import LocalExecutor
from envwrap.run.ray_executor import RayExecutor
from envwrap.vector.runners import available_cores


class Machines(NamedTuple):
    executor: str
    workers: int | None
    address: str | None

    def start(self, work: Callable[[Any], Any]) -> contextlib.closing[Executor]:
        if self.executor == "ray":
            return contextlib.closing(RayExecutor(pack_work(work), self.workers, self.address))
        return contextlib.closing(LocalExecutor(pack_work(work), self.workers or available_cores()))


def machines(executor: str, workers: int | None, address: str | None) -> Machines:
    if executor not in ("local", "ray"):
        raise unknown_name_error("executor", executor, ("local", "ray"))
    if address is not None and executor != "ray":
        raise ValueError("An address is that of a Ray cluster, so it needs the executor ray.")
    return Machines(executor, None if workers is None else check_int("workers", workers), address)
