"""Simulations that kernels run over, on MuJoCo's batch threads."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.launching import CLOCK, LAUNCH, default_clock, launch, stopped_clock
from envwrap.core.batch import EnvBatch
from envwrap.core.errors import PhysicsError
from envwrap.jit.kernels import Kernel
from envwrap.render.mujoco.c_api import LIBRARY, SIM

_ADDRESS = ctypes.c_void_p
LIBRARY.mjb_makeBatch.restype = _ADDRESS
LIBRARY.mjb_error.restype = ctypes.c_char_p


class _Config(ctypes.Structure):
    _fields_ = (("nthread", ctypes.c_int), ("persistent", ctypes.c_bool))


class SimPool:
    """A table of (model, data) pairs, one an env.

    MuJoCo's batch supplies the threads and catches `mju_error`, which would otherwise end the process. Its
    own simulations are of an empty model: it would copy their state in and out around every call.
    """

    def __init__(self, model: Any, datas: Sequence[Any], batch: EnvBatch, threads: int = 1) -> None:
        self.batch = batch
        self.model = model
        self.datas = datas
        self.table = SIM.new(len(datas), model=model._address, data=[data._address for data in datas])
        empty = mujoco.MjModel.from_xml_string('<mujoco><size memory="16K"/></mujoco>')
        config = ctypes.byref(_Config(threads, False))
        self._pool = _ADDRESS(LIBRARY.mjb_makeBatch(_ADDRESS(empty._address), len(datas), config, None, 0))
        if not self._pool:
            raise MemoryError("MuJoCo could not allocate a batch.")
        weakref.finalize(self, LIBRARY.mjb_deleteBatch, self._pool).atexit = False

    def runner(self, kernel: Kernel, job: NDArray[np.void]) -> Callable[[], None]:
        """A function that calls `kernel(_, _, env index, job)` for the batch's rows. Keep `job` alive."""
        order = LAUNCH.new(
            pool=self._pool.value,
            function=kernel.address,
            job=job,
            clock=ctypes.addressof(CLOCK),
            default_clock=default_clock(),
            stopped_clock=stopped_clock.address,
        )
        call, address, failures, batch = launch.call, order.ctypes.data, order["failures"], self.batch

        def run() -> None:
            if type(batch.env_ids) in (tuple, slice):
                call(address, None, None)
            else:
                ids = np.array(batch.env_ids, np.int32, ndmin=1)
                call(address, ids.ctypes.data, len(ids))
            if failures[0]:
                raise self._failure()

        return run

    def _failure(self) -> PhysicsError:
        errors = {row: LIBRARY.mjb_error(self._pool, row or 0).decode() for row, _ in self.batch.each()}
        named = (
            f"MuJoCo failed in {self.batch._describe(row)}: {text}" for row, text in errors.items() if text
        )
        return PhysicsError("; ".join(named))
