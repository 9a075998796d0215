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
from envwrap.run.jobs import RETRIES, Crashed, NextJob, Results
from envwrap.workers.commands import CommandServer, pack, result_or_raise

_POLL_SECONDS = 1.0  # Ctrl-C takes effect only between two waits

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


def _connect(workers: int | None, address: str | None, closing: contextlib.ExitStack) -> tuple[Any, bool]:
    """Import Ray and connect to it, until `closing` ends. Return it, and whether a cluster was started."""
    variables = private_cluster_variables(Path(_private_home().name)) if address is None else {}
    with temporary_environ(variables):  # Ray reads some as it is imported
        ray = import_optional("ray", "ray")
        if ray.is_initialized():
            if address is not None:
                raise ValueError("This process is connected to Ray already, so leave out the address.")
            return ray, False
        closing.callback(ray.shutdown)
        own = {"num_cpus": workers, "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        ray.init(address or "local", logging_level="error", **({} if address else own))
    return ray, address is None


def _result_of(ray: Any, reference: object) -> Any:
    """Return a finished task's result, or `Crashed` if Ray lost its worker on every try."""
    errors = ray.exceptions
    lost = errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError, errors.ObjectLostError
    try:
        reply = ray.get(reference)
    except lost as error:
        return Crashed(f"its worker died or timed out (Ray's {type(error).__name__})")
    return result_or_raise(pickle.loads(reply))


def run_on_ray(make_handler: bytes, next_job: NextJob, workers: int | None, address: str | None) -> Results:
    """Run jobs on the caller's own connection to Ray, on the cluster at `address`, or on a new one."""
    with contextlib.ExitStack() as closing:
        ray, is_private = _connect(workers, address, closing)
        home = str(Path.home()) if is_private else None
        stored_handler = ray.put(make_handler)
        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_run_job)
        running: dict[object, Any] = {}  # each job, by its Ray object reference
        try:
            while True:
                # By default twice the cores: a queue hides network delays, and makes an autoscaler act.
                most = workers or max(2 * int(ray.cluster_resources().get("CPU", 0)), 1)
                while len(running) < most and (job := next_job()) is not None:
                    running[task.remote(home, stored_handler, pack((job,)))] = job
                if not running:
                    return
                finished, _ = ray.wait(list(running), timeout=_POLL_SECONDS)
                for reference in finished:
                    yield running.pop(reference), _result_of(ray, reference)
        finally:
            for reference in running:
                ray.cancel(reference, force=True)
