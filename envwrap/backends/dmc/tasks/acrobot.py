"""A double pendulum with a motor at the elbow: swing it up."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    XZ,
    ZZ,
    bell,
    distance,
    observation_of,
    put,
    put_range,
    reward_of,
    within,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_TASK = Struct("Acrobot", upper=INDEX, lower=INDEX, tip=INDEX, target=INDEX, sparse=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(
        upper=model.body("upper_arm").id,
        lower=model.body("lower_arm").id,
        tip=model.site("tip").id,
        target=model.site("target").id,
        sparse=task._sparse,
    )


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    for element in (XZ, ZZ):
        out = put(out, d.xmat[9 * task.upper + element])
        out = put(out, d.xmat[9 * task.lower + element])
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    gap, radius = distance(d.site_xpos, task.target, task.tip, 3), m.site_size[3 * task.target]
    return within(gap, 0.0, radius) if task.sparse else bell(gap - radius, 1.0)
