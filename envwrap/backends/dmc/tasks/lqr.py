"""Masses on springs: bring them to rest with small controls."""

import math

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, put_range
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr


def parameters(find: Lookup) -> Parameters:
    return find.settings("control_cost_coef", "TERMINAL_TOL")


@inline
def _sum_of_squares(values: Ptr, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += values[index] ** 2
    return total


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    cost: float = _sum_of_squares(d.qpos, m.nq) + task.control_cost_coef * _sum_of_squares(d.ctrl, m.nu)
    return 1.0 - cost / 2


def terminates(m: Ptr, d: Ptr, task: Ptr) -> bool:
    return bool(math.sqrt(_sum_of_squares(d.qpos, m.nq) + _sum_of_squares(d.qvel, m.nv)) < task.TERMINAL_TOL)
