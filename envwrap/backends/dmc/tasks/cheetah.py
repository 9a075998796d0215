"""The planar cheetah: run."""

from typing import Any

from envwrap.backends.dmc.tasks.common import (
    INDEX,
    observation_of,
    put_range,
    ramp,
    reading,
    reward_of,
)
from envwrap.jit.kernels import Ptr
from envwrap.jit.structs import Struct

_SPEED = 10.0

_TASK = Struct("Cheetah", velocity=INDEX)


def parameters(model: Any, task: Any) -> Any:
    return _TASK.new(velocity=reading(model, "torso_subtreelinvel"))


@observation_of(_TASK)
def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 1, m.nq)
    put_range(out, d.qvel, 0, m.nv)


@reward_of(_TASK)
def reward(m: Ptr, d: Ptr, task: Ptr) -> Any:
    return ramp(_SPEED - d.sensordata[task.velocity], _SPEED, 0.0)
