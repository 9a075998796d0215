"""A kernel that reads or writes `index` items into an array, in each way that kernels can."""

import os
import signal
import sys

import numpy as np

from envwrap.jit.functions import noinline
from envwrap.jit.kernels import kernel
from envwrap.jit.structs import InlineArray, Pointer, Struct, advance, aligned_zeros, as_words, on_stack
from envwrap.render import simd
from envwrap.render.mujoco.c_api import DATA, address
from envwrap.render.mujoco.imports import mujoco
from envwrap.render.simd_math import ints

ITEM = Struct("StrayItem", first=InlineArray(np.int32, 3), second=np.int32)
JOB = Struct(
    "StrayJob",
    numbers=Pointer(np.int32),
    items=Pointer(ITEM),
    inner=InlineArray(ITEM, 2),
    null=Pointer(np.int32),
    data=Pointer(DATA),
    total=np.int64,
)

# For each way: the last index that is allowed, and what the report of the next one names.
WAYS = {
    "an argument": (4, "writes 4 bytes at byte 20 of plain, which has 20 bytes"),
    "a pointer member": (39, "reads 4 bytes at byte 160 of StrayJob.numbers, which has 160 bytes"),
    "before the start": (2, "at byte -4 of StrayJob.numbers"),
    "an array of structs": (5, "writes 4 bytes at byte 108 of StrayJob.items"),
    "an inline array, in a helper": (2, "at byte 12 of StrayItem.first, which has 12 bytes"),
    "an inline array of structs": (1, "StrayItem.first, which has 0 bytes"),
    "the stack": (3, "at byte 16 of StrayItem,"),
    "a SIMD load": (24, "reads 64 bytes at byte 100 of StrayJob.numbers"),
    "a SIMD store": (24, "writes 64 bytes at byte 100 of StrayJob.numbers"),
    "a gather": (38, "reads 8 bytes at byte 156 of StrayJob.numbers"),
    "one of MuJoCo's arrays": (6, "at byte 56 of mjData.qpos, which has 56 bytes"),
    "a null pointer": (0, "StrayJob.null, which is null"),
}


@noinline
def _item(pointer, index):
    return pointer[index]


@kernel(JOB, Pointer(np.int32), np.intp, np.intp)
def stray(job, plain, way, index):
    if way == 0:
        plain[index] = 1
    elif way == 1:
        job.total = job.numbers[index]
    elif way == 2:
        job.total = advance(job.numbers, 2)[-index]
    elif way == 3:
        job.items[index].second = 1
    elif way == 4:
        job.total = _item(job.items[1].first, index)
    elif way == 5:
        job.total = job.inner[index].first[0]
    elif way == 6:
        as_words(on_stack(ITEM))[index] = 1
    elif way == 7:
        job.total = simd.first_lane(simd.load(job.numbers, index))
    elif way == 8:
        simd.store(job.numbers, index, ints(1))
    elif way == 9:
        job.total = simd.first_lane(simd.gather_pairs(job.numbers, ints(index))[0])
    elif way == 10:
        job.total = int(job.data.qpos[index])
    elif index:
        job.total = job.null[0]


def try_each_way():
    """Take each way's last allowed index, and the next one in a fork, which must be aborted."""
    model = mujoco.MjModel.from_xml_string(
        "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>"
    )
    data, numbers, items = mujoco.MjData(model), aligned_zeros(40, np.int32), ITEM.new(6)
    job, plain = JOB.new(numbers=numbers, items=items, data=address(data)), np.zeros(5, np.int32)
    for way, (last, _) in enumerate(WAYS.values()):
        stray.call(job.ctypes.data, plain.ctypes.data, way, last)
        if not (child := os.fork()):
            stray.call(job.ctypes.data, plain.ctypes.data, way, last + 1)
            os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGABRT:
            print("envwrap: nothing", file=sys.stderr, flush=True)
