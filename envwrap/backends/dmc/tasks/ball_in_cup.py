"""A ball on a string: catch it in the cup."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    X,
    Z,
    observation_of,
    put_range,
    reward_of,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_TASK = Struct("BallInCup", target=INDEX, ball=INDEX, ball_geom=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(
        target=model.site("target").id, ball=model.body("ball").id, ball_geom=model.geom("ball").id
    )


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 0, m.nq)
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    for axis in (X, Z):
        room = m.site_size[3 * task.target + axis] - m.geom_size[3 * task.ball_geom]
        if abs(d.site_xpos[3 * task.target + axis] - d.xpos[3 * task.ball + axis]) >= room:
            return 0.0
    return 1.0
