"""Runs kernels over the simulations of one env or of many."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.batch_api import ThreadPool, apply
from envwrap.backends.mujoco.imports import MjData, MjModel
from envwrap.core.batch import EnvBatch
from envwrap.core.errors import PhysicsError
from envwrap.jit.kernels import Kernel
from envwrap.render.mujoco.c_api import SIM, address


class SimPool:
    """A simulation for each env, and the threads that work on them.

    Attributes:
        table: A `SIM` for each env: the addresses of its model and its data.
    """

    def __init__(self, model: MjModel, datas: Sequence[MjData], batch: EnvBatch, threads: int = 1) -> None:
        self.model, self.datas, self.batch = model, datas, batch
        self.table = SIM.new(len(datas), model=address(model), data=[address(data) for data in datas])
        self._threads = ThreadPool(len(datas), threads)

    def runner(self, kernel: Kernel, job: NDArray[np.void]) -> Callable[[], None]:
        """Return a function that calls `kernel(_, _, env_id, job)` for the current envs. Keep `job` alive."""
        call = self._threads.prepare(kernel, job)
        apply_to, call_address, failures, batch = apply.call, call.ctypes.data, call["failures"], self.batch

        def run() -> None:
            if type(batch.env_ids) in (tuple, slice):  # a single env, or all
                apply_to(call_address, None, None)
            else:
                env_ids = np.array(batch.env_ids, np.int32, ndmin=1)
                apply_to(call_address, env_ids.ctypes.data, len(env_ids))
            if failures[0]:
                raise self._mujoco_error()

        return run

    def _mujoco_error(self) -> PhysicsError:
        """Return an error with MuJoCo's message for each env in which the last call failed."""
        reports = []
        for env_id, _ in self.batch.each():
            if message := self._threads.last_error(env_id or 0):  # a single env's id is ()
                reports.append(f"MuJoCo failed in {self.batch._describe(env_id)}: {message}")
        return PhysicsError("; ".join(reports))
