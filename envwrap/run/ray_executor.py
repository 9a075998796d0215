"""Jobs as Ray tasks. Ray places them, and retries those whose worker or node is lost."""

import contextlib
import importlib
import os
import site
import tempfile
from pathlib import Path
from typing import Any

from envwrap.core.environ import temporary_environ
from envwrap.core.extras import missing_extra_error
from envwrap.run.jobs import RETRIES, Crashed, perform, unwrapped

_POLL_SECONDS = 1.0


def _perform(home: str | None, work: bytes, job: Any) -> Any:
    if home:
        os.environ["HOME"] = home
    return perform(work, job)


def private_cluster_variables(home: Path) -> dict[str, str]:
    """The environment in which Ray starts on loopback and contacts nobody. `home` must outlast it."""
    # Without this file a head asks the clouds' metadata services where it is, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or a head may report that statistics are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to 127.0.0.1
    }


def _import_ray() -> Any:
    try:
        return importlib.import_module("ray")
    except ModuleNotFoundError as error:
        raise missing_extra_error("The Ray executor needs Ray", "ray") from error


class RayExecutor:
    """Uses the connection that the caller has, or joins the cluster at `address`, or starts its own."""

    def __init__(self, work: bytes, workers: int | None, address: str | None) -> None:
        self._workers, self._home = workers, None
        self._running: dict[Any, Any] = {}
        with contextlib.ExitStack() as closing:
            variables = {}
            if address is None:
                home = closing.enter_context(tempfile.TemporaryDirectory(prefix="envwrap-"))
                variables = private_cluster_variables(Path(home))
            with temporary_environ(variables):  # Ray reads some as it is imported
                self._ray = ray = _import_ray()
                starts = not ray.is_initialized()
                if starts:
                    closing.callback(ray.shutdown)
                    own = {"num_cpus": workers, "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
                    ray.init(address or "local", logging_level="error", **({} if address else own))
                elif address is not None:
                    raise ValueError("This process is connected to Ray already, so leave out the address.")
            if starts and address is None:
                self._home = str(Path.home())
            self._work = ray.put(work)
            self._task = ray.remote(num_cpus=1, max_retries=RETRIES)(_perform)
            self._closing = closing.pop_all()
        self._count_cores()

    def _count_cores(self) -> None:
        self._cores = int(self._ray.cluster_resources().get("CPU", 0))

    def has_room(self) -> bool:
        """By default twice the cores: the queue hides the network's delay, and makes an autoscaler act."""
        return len(self._running) < (self._workers or max(2 * self._cores, 1))

    def submit(self, job: Any) -> None:
        self._running[self._task.remote(self._home, self._work, job)] = job

    def next_result(self) -> tuple[Any, Any]:
        ray = self._ray
        ready: list[Any] = []
        while not ready:
            ready, _ = ray.wait(list(self._running), timeout=_POLL_SECONDS)
        self._count_cores()
        job, errors = self._running.pop(ready[0]), ray.exceptions
        try:
            result = ray.get(ready[0])
        except (
            errors.WorkerCrashedError,
            errors.NodeDiedError,
            errors.OutOfMemoryError,
            errors.ObjectLostError,
        ) as error:
            return job, Crashed(f"its worker died or timed out (Ray's {type(error).__name__})")
        return job, unwrapped(result)

    def close(self) -> None:
        with self._closing:
            for task in self._running:
                self._ray.cancel(task, force=True)
