"""Runs kernels over the simulations of one env or of many, on the threads of MuJoCo's batch interface.

No other module touches that interface (`mjb_*`). `mujoco.introspect` does not describe it, so on import it is
checked against the header that MuJoCo installs.
"""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import MjData, MjModel, mujoco
from envwrap.core.batch import EnvBatch
from envwrap.core.errors import PhysicsError
from envwrap.core.forks import finalize_unless_forked
from envwrap.jit.kernels import Kernel, Ptr, c_function
from envwrap.jit.structs import Pointer, Struct
from envwrap.render.mujoco.c_api import EMPTY_MODEL, LIBRARY, PACKAGE, SIM, address, mujoco_kernel
from envwrap.render.mujoco.versions import as_version_error

_DECLARATIONS = (
    "typedef struct mjBatchConfig_ { int nthread; mjtBool persistent; } mjBatchConfig;",
    "typedef void (*mjfBatchFunc)(const mjModel* m, mjData* d, int sim, void* arg);",
    "mjBatch* mjb_makeBatch(const mjModel* m, int nsim, const mjBatchConfig* config, char* error,"
    " int error_sz);",
    "int mjb_apply(mjBatch* b, const int* ids, int nid, mjfBatchFunc func, void* arg, int save);",
    "const char* mjb_error(const mjBatch* b, int sim);",
    "void mjb_deleteBatch(mjBatch* b);",
)
_CONFIG = Struct("mjBatchConfig", nthread=np.int32, persistent=np.bool_)


def _check_header(header: str) -> None:
    """Raise unless the text of `mjbatch.h` has each of `_DECLARATIONS`, apart from spaces and comments."""
    code = re.sub(r"//.*|\s", "", header)
    for declaration in _DECLARATIONS:
        if declaration.replace(" ", "") not in code:
            raise TypeError(f"mjbatch.h lacks `{declaration}`")


with as_version_error("MuJoCo's batch interface is missing or differs"):
    LIBRARY.mjb_makeBatch.restype = ctypes.c_void_p
    LIBRARY.mjb_error.restype = ctypes.c_char_p
    _check_header((PACKAGE / "include/mujoco/mjbatch.h").read_text(encoding="utf-8"))
    _TIMER = ctypes.c_size_t.in_dll(LIBRARY, "mjcb_time")  # the profiler's clock, for the whole process

_mjb_apply = c_function(np.int32, "mjb_apply")

# The argument of `_apply`.
_CALL = Struct(
    "BatchCall",
    pool=Pointer(np.uint8),
    function=Pointer(np.uint8),
    job=Pointer(np.uint8),
    timer=Pointer(np.uintp),
    default_timer=np.uintp,
    stopped_timer=np.uintp,
    failures=np.int64,  # set by `_apply`: in how many envs MuJoCo raised an error
)


@functools.cache
def _default_timer() -> int:
    """Return the address of the timer that MuJoCo installs with its first `MjData`, or 0 for a user's."""
    return _TIMER.value if mujoco.get_mjcb_time() is None else 0


@mujoco_kernel(result=np.float64)
def _stopped_timer() -> float:
    return 0.0


@mujoco_kernel(_CALL, Pointer(np.int32), np.intp)
def _apply(call: Ptr, env_ids: Ptr, count: int) -> None:
    """Run a prepared call for `count` envs, or for all if `env_ids` is null.

    MuJoCo's default timer is stopped meanwhile: reading the clock for `data.timer` takes a quarter of a small
    model's step. A timer that the user has set keeps running.
    """
    stop = call.timer[0] == call.default_timer
    if stop:
        call.timer[0] = call.stopped_timer
    call.failures = _mjb_apply(call.pool, env_ids, count, call.function, call.job, 0)
    if stop:
        call.timer[0] = call.default_timer


def live_integer(struct: NDArray[np.void], member: str) -> ctypes.c_int64:
    """Return a view of a struct's int64 member, which is quicker to test than NumPy's."""
    return ctypes.c_int64.from_buffer(struct[member].view(np.uint8).data)


class SimPool:
    """A simulation for each env, and the threads that work on them.

    An `mjBatch` supplies the threads, and catches `mju_error` before it ends the process. Its own simulations
    are of an empty model, since it copies their state in and out around every call.

    Attributes:
        table: A `SIM` for each env: the addresses of its model and its data.
    """

    def __init__(self, model: MjModel, datas: Sequence[MjData], batch: EnvBatch, threads: int = 1) -> None:
        self.model, self.datas, self.batch = model, datas, batch
        self.table = SIM.new(len(datas), model=address(model), data=[address(data) for data in datas])
        config = _CONFIG.new(nthread=threads)
        empty = ctypes.c_void_p(address(EMPTY_MODEL))
        self._pool = ctypes.c_void_p(LIBRARY.mjb_makeBatch(empty, len(datas), config.ctypes, None, 0))
        if not self._pool:
            raise MemoryError("MuJoCo could not allocate a batch.")
        finalize_unless_forked(
            self, LIBRARY.mjb_deleteBatch, self._pool
        ).atexit = False  # it joins its threads

    def runner(self, kernel: Kernel, job: NDArray[np.void]) -> Callable[[], None]:
        """Return a function that calls `kernel(_, _, env_id, job)` for the current envs. Keep `job` alive."""
        call = _CALL.new(
            pool=self._pool.value,
            function=kernel.address,
            job=job,
            timer=ctypes.addressof(_TIMER),
            default_timer=_default_timer(),
            stopped_timer=_stopped_timer.address,
        )
        apply, call_address, batch = _apply.call, call.ctypes.data, self.batch
        failures = live_integer(call, "failures")  # it keeps `call` alive
        addresses = kernel.address, job.ctypes.data

        def run() -> None:
            """Run the kernel for the batch's current envs, and raise if MuJoCo failed in any."""
            if batch._offer_kernel and batch._offer_kernel(*addresses):
                return
            try:
                if type(batch.env_ids) in (tuple, slice):  # a single env, or all
                    apply(call_address, None, None)
                else:
                    env_ids = np.array(batch.env_ids, np.int32, ndmin=1)
                    apply(call_address, env_ids.ctypes.data, len(env_ids))
            except SystemError as error:  # how ctypes reports that a timer in Python raised, as at Ctrl-C
                raise error.__cause__ or error from None
            if failures:
                raise self._mujoco_error()

        return run

    def _mujoco_error(self) -> PhysicsError:
        """Return an error with MuJoCo's message for each env in which the last call failed."""
        reports = []
        for env_id, _ in self.batch.each():
            if message := LIBRARY.mjb_error(self._pool, env_id or 0).decode():  # a single env's id is ()
                reports.append(f"MuJoCo failed in {self.batch._describe(env_id)}: {message}")
        return PhysicsError("; ".join(reports))
