"""A pendulum: swing it up."""

import math
from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    XZ,
    ZZ,
    observation_of,
    put,
    reward_of,
    within,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_UPRIGHT = math.cos(math.radians(8))

_TASK = Struct("Pendulum", pole=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(pole=model.body("pole").id)


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put(out, d.xmat[9 * task.pole + ZZ])
    out = put(out, d.xmat[9 * task.pole + XZ])
    put(out, d.qvel[0])


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    return within(d.xmat[9 * task.pole + ZZ], _UPRIGHT, 1.0)
