"""One pool of threads for the batches of several tasks."""

from collections.abc import Sequence

import numpy as np

from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.imports import mujoco
from envwrap.core.batch import ALL, VectorBatch
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct
from envwrap.render.mujoco.c_api import DATA, EMPTY_MODEL, MODEL, mujoco_kernel

_call_kernel = c_function(None)

# The argument of `_dispatch`.
_TABLES = Struct(
    "SharedThreadsTables",
    # A row for each env.
    batches=Pointer(np.int64),  # the number of its batch
    env_ids=Pointer(np.int32),  # its id there
    # A row for each batch.
    kernels=Pointer(np.uintp),
    jobs=Pointer(Pointer(np.uint8)),
)


@mujoco_kernel(MODEL, DATA, np.int32, _TABLES)
def _dispatch(model: Ptr, data: Ptr, index: int, tables: Ptr) -> None:
    """Run an env's kernel, as its own batch's pool would."""
    batch = tables.batches[index]
    _call_kernel(tables.kernels[batch], model, data, tables.env_ids[index], tables.jobs[batch])


class SharedThreads:
    """Runs a kernel for each of several batches at once.

    Each thread begins with an equal number of envs, and then takes those that the others have not reached.

    Args:
        batches: The batches of one vector env.
        threads: How many threads, with the caller's.
    """

    def __init__(self, batches: Sequence[VectorBatch], threads: int) -> None:
        sizes = [batch.shape[0] for batch in batches]
        self._numbers = {batch: number for number, batch in enumerate(batches)}
        self._indices = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])  # of each batch's envs, here
        self._batch_of = np.repeat(np.arange(len(batches)), sizes)
        self._env_ids = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
        self._kernels, self._jobs = np.zeros((2, len(batches)), np.uintp)
        self._tables = _TABLES.new(
            batches=self._batch_of, env_ids=self._env_ids, kernels=self._kernels, jobs=self._jobs
        )
        self._batch = VectorBatch(sum(sizes), np.concatenate([each._positions for each in batches]).tolist())
        self._pool = SimPool(EMPTY_MODEL, [mujoco.MjData(EMPTY_MODEL)] * sum(sizes), self._batch, threads)
        self._run = self._pool.runner(_dispatch, self._tables)

    def run(self, calls: Sequence[tuple[VectorBatch, int, int]]) -> None:
        """Run each batch's kernel on its job, both given as addresses, for that batch's current envs.

        Raises:
            PhysicsError: MuJoCo failed in an env.
        """
        if not calls:
            return
        batches, kernels, jobs = zip(*calls, strict=True)
        numbers = [self._numbers[batch] for batch in batches]
        self._kernels[numbers], self._jobs[numbers] = kernels, jobs
        if len(calls) == len(self._numbers) and all(batch.env_ids is ALL for batch in batches):
            self._batch.env_ids = ALL
        else:
            current = [self._indices[n][batch.env_ids] for n, batch in zip(numbers, batches, strict=True)]
            self._batch.env_ids = np.sort(np.concatenate(current, axis=None))
        self._run()
