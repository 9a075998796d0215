"""A point on a plane: move it to the centre."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    bell,
    distance,
    observation_of,
    put_range,
    reward_of,
    thrift,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_TASK = Struct("PointMass", mass=INDEX, target=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(mass=model.geom("pointmass").id, target=model.geom("target").id)


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    radius = m.geom_size[3 * task.target]
    return bell(distance(d.geom_xpos, task.target, task.mass, 3) - radius, radius) * thrift(m, d)
