"""A two-link arm: touch the target."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    X,
    Y,
    distance,
    observation_of,
    put,
    put_range,
    reward_of,
    within,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_TASK = Struct("Reacher", finger=INDEX, target=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(finger=model.geom("finger").id, target=model.geom("target").id)


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    for axis in (X, Y):
        out = put(out, d.geom_xpos[3 * task.target + axis] - d.geom_xpos[3 * task.finger + axis])
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    radii = m.geom_size[3 * task.target] + m.geom_size[3 * task.finger]
    return within(distance(d.geom_xpos, task.target, task.finger, 2), 0.0, radii)
