"""The planar cheetah: run."""

from envwrap.backends.dmc.tasks.common import Lookup, Parameters, put_range
from envwrap.backends.dmc.tasks.tolerance import linear_tolerance
from envwrap.jit.kernels import Ptr

_SPEED = 10.0


def parameters(find: Lookup) -> Parameters:
    return find.sensors("torso_subtreelinvel")


def observe(m: Ptr, d: Ptr, task: Ptr, out: Ptr) -> None:
    out = put_range(out, d.qpos, 1, m.nq)
    put_range(out, d.qvel, 0, m.nv)


def reward(m: Ptr, d: Ptr, task: Ptr) -> float:
    return linear_tolerance(_SPEED - d.sensordata[task.torso_subtreelinvel], _SPEED, 0.0)
