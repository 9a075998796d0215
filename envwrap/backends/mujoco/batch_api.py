"""MuJoCo's batch interface (`mjb_*`), used as a thread pool for kernels. No other module touches it.

`mujoco.introspect` does not describe it, so on import it is checked against the header that MuJoCo installs.
"""

import ctypes
import functools
import re
import weakref

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.kernels import Kernel, Ptr, c_function
from envwrap.jit.structs import Pointer, Struct
from envwrap.render.mujoco.c_api import EMPTY_MODEL, LIBRARY, PACKAGE, address, mujoco_kernel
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

CALL = Struct(
    "BatchCall",
    pool=Pointer(np.uint8),
    function=Pointer(np.uint8),
    job=Pointer(np.uint8),
    timer=Pointer(np.uintp),
    default_timer=np.uintp,
    stopped_timer=np.uintp,
    failures=np.int64,  # set by `apply`: in how many envs MuJoCo raised an error
)


@functools.cache
def _default_timer() -> int:
    """Return the address of the timer that MuJoCo installs with its first `MjData`, or 0 for a user's."""
    return _TIMER.value if mujoco.get_mjcb_time() is None else 0


@mujoco_kernel(result=np.float64)
def _stopped_timer() -> float:
    return 0.0


@mujoco_kernel(CALL, Pointer(np.int32), np.intp)
def apply(call: Ptr, env_ids: Ptr, count: int) -> None:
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


class ThreadPool:
    """An `mjBatch`, which supplies threads and catches `mju_error` before it ends the process.

    Its own simulations are of an empty model, since it copies their state in and out around every call.
    """

    def __init__(self, num_envs: int, threads: int) -> None:
        config = _CONFIG.new(nthread=threads)
        model = ctypes.c_void_p(address(EMPTY_MODEL))
        self._pool = ctypes.c_void_p(LIBRARY.mjb_makeBatch(model, num_envs, config.ctypes, None, 0))
        if not self._pool:
            raise MemoryError("MuJoCo could not allocate a batch.")
        weakref.finalize(self, LIBRARY.mjb_deleteBatch, self._pool).atexit = False

    def prepare(self, kernel: Kernel, job: NDArray[np.void]) -> NDArray[np.void]:
        """Return the `CALL` with which `apply` runs `kernel(_, _, env_id, job)` on these threads."""
        return CALL.new(
            pool=self._pool.value,
            function=kernel.address,
            job=job,
            timer=ctypes.addressof(_TIMER),
            default_timer=_default_timer(),
            stopped_timer=_stopped_timer.address,
        )

    def last_error(self, env_id: int) -> str:
        """Return MuJoCo's message if the last call failed in this env, and otherwise an empty string."""
        return str(LIBRARY.mjb_error(self._pool, env_id).decode())
