"""The executor that runs jobs as Ray tasks. Ray places them, and retries those whose worker is lost."""

import contextlib
import functools
import os
import pickle
import site
import tempfile
from pathlib import Path
from typing import Any

from envwrap.core.environ import temporary_environ
from envwrap.core.extras import import_optional
from envwrap.run.jobs import RETRIES, Crashed
from envwrap.workers.commands import CommandServer, pack, result_or_raise

_POLL_SECONDS = 1.0


_servers: list[CommandServer] = []
"""In a Ray worker: the server of the current run, which keeps its handler from one task to the next."""


def _run_job(home: str | None, make_handler: bytes, command: bytes) -> bytes:
    """The Ray task: return the pickled reply to a job. `home` undoes the private cluster's HOME."""
    if home:
        os.environ["HOME"] = home
    if _servers and _servers[0].make_handler != make_handler:
        _servers.pop().close()
    if not _servers:
        _servers.append(CommandServer(make_handler))
    return _servers[0].reply_to(command)


@functools.cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """Return the HOME of all this process's private clusters. Ray writes its token there only once."""
    return tempfile.TemporaryDirectory(prefix="envwrap-")


def private_cluster_variables(home: Path) -> dict[str, str]:
    """Return the environment variables under which Ray starts on loopback and contacts nobody.

    `home` is a folder for Ray alone, which must outlast the cluster.
    """
    # Without this file a head asks the clouds' metadata services where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or a head may report that statistics are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to 127.0.0.1
    }


class RayExecutor:
    """Runs jobs on the caller's own connection to Ray, on the cluster at `address`, or on a new one."""

    def __init__(self, make_handler: bytes, workers: int | None, address: str | None) -> None:
        self._workers, self._home = workers, None
        self._running: dict[Any, Any] = {}  # each job, by its Ray object reference
        with contextlib.ExitStack() as closing:
            variables = private_cluster_variables(Path(_private_home().name)) if address is None else {}
            with temporary_environ(variables):  # Ray reads some as it is imported
                self._ray = ray = import_optional("ray", "ray")
                connects = not ray.is_initialized()
                if connects:
                    closing.callback(ray.shutdown)
                    own = {"num_cpus": workers, "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
                    ray.init(address or "local", logging_level="error", **({} if address else own))
                elif address is not None:
                    raise ValueError("This process is connected to Ray already, so leave out the address.")
            if connects and address is None:
                self._home = str(Path.home())
            self._make_handler = ray.put(make_handler)
            self._task = ray.remote(num_cpus=1, max_retries=RETRIES)(_run_job)
            self._closing = closing.pop_all()
        self._count_cores()

    def _count_cores(self) -> None:
        self._cores = int(self._ray.cluster_resources().get("CPU", 0))

    def has_room(self) -> bool:
        """Allow twice the cores by default: a queue hides network delays, and makes an autoscaler act."""
        return len(self._running) < (self._workers or max(2 * self._cores, 1))

    def submit(self, job: Any) -> None:
        self._running[self._task.remote(self._home, self._make_handler, pack((job,)))] = job

    def next_result(self) -> tuple[Any, Any]:
        """Wait for any job. The wait is in short turns, so that Ctrl-C can end it."""
        ray = self._ray
        ready: list[Any] = []
        while not ready:
            ready, _ = ray.wait(list(self._running), timeout=_POLL_SECONDS)
        self._count_cores()
        job, errors = self._running.pop(ready[0]), ray.exceptions
        try:
            reply = ray.get(ready[0])
        except (
            errors.WorkerCrashedError,
            errors.NodeDiedError,
            errors.OutOfMemoryError,
            errors.ObjectLostError,
        ) as error:
            return job, Crashed(f"its worker died or timed out (Ray's {type(error).__name__})")
        return job, result_or_raise(pickle.loads(reply))

    def close(self) -> None:
        with self._closing:
            for task in self._running:
                self._ray.cancel(task, force=True)
