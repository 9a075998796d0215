"""A cart with one or more poles: balance or swing up."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    XZ,
    ZZ,
    bell,
    observation_of,
    put,
    put_range,
    reward_of,
    thrift,
    within,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_FIRST_POLE = 2  # after the world and the cart

_TASK = Struct("Cartpole", sparse=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(sparse=bool(task._sparse))


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put(out, d.qpos[0])
    for pole in range(_FIRST_POLE, m.nbody):
        out = put(out, d.xmat[9 * pole + ZZ])
        out = put(out, d.xmat[9 * pole + XZ])
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    balanced, upright, fastest = within(d.qpos[0], -0.25, 0.25), 0.0, 0.0
    for pole in range(_FIRST_POLE, m.nbody):
        balanced *= within(d.xmat[9 * pole + ZZ], 0.995, 1.0)
        upright += (d.xmat[9 * pole + ZZ] + 1) / 2 / (m.nbody - _FIRST_POLE)
        fastest = max(fastest, abs(d.qvel[pole - 1]))
    if task.sparse:
        return balanced
    calm, centered = (1 + bell(fastest, 5.0)) / 2, (1 + bell(abs(d.qpos[0]), 2.0)) / 2
    return upright * thrift(m, d) * calm * centered
