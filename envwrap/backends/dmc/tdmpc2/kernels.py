"""Compiles the rewards of TD-MPC2's tasks. The reacher's is the stock one."""

import math

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.dmc.extras.features import compile_formula
from envwrap.backends.dmc.extras.rewards import fraction
from envwrap.backends.dmc.tasks import ball_in_cup
from envwrap.backends.dmc.tasks.common import ZZ, X, Y, Z, distance, reward_kernel
from envwrap.backends.dmc.tasks.tolerance import gaussian_tolerance
from envwrap.backends.dmc.tdmpc2.formulas import FORMULAS, HELPERS
from envwrap.backends.dmc.tdmpc2.models import WALLS
from envwrap.backends.mujoco.imports import MjModel
from envwrap.jit.functions import inline
from envwrap.jit.kernels import Kernel, Ptr
from envwrap.jit.structs import InlineArray, Struct

_is_caught = inline(ball_in_cup.reward)
for _helper in HELPERS:
    inline(_helper)

_CUP = Struct("CupSpin", target=np.int64, ball=np.int64, ball_geom=np.int64, ball_dof=np.int64)
_PENDULUM = Struct("PendulumSpin", hinge_dof=np.int64)
_FISH = Struct(
    "FishObstacles",
    **dict.fromkeys(("mouth", "target", "torso", "torso_geom"), np.int64),
    walls=InlineArray(np.int64, len(WALLS)),
)


@reward_kernel(_CUP)
def _cup_spin(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward a ball that is fast, and far from the cup."""
    across = d.site_xpos[3 * task.target + X] - d.xpos[3 * task.ball + X]
    down = d.site_xpos[3 * task.target + Z] - d.xpos[3 * task.ball + Z]
    speed = math.sqrt(d.qvel[task.ball_dof] ** 2 + d.qvel[task.ball_dof + 1] ** 2)
    spinning = (fraction(math.sqrt(across**2 + down**2), 0.5) + 2 * fraction(speed, 6)) / 3
    return (1 - _is_caught(m, d, task)) * spinning


@reward_kernel(_PENDULUM)
def _pendulum_spin(m: Ptr, d: Ptr, task: Ptr) -> float:
    return fraction(abs(d.qvel[task.hinge_dof]), 9)


@reward_kernel(_FISH)
def _fish_obstacles(m: Ptr, d: Ptr, task: Ptr) -> float:
    """Reward swimming to the target, unless the torso is in line with a pillar along x or y."""
    for wall in range(4):
        for axis in (X, Y):
            if abs(d.geom_xpos[3 * task.torso_geom + axis] - d.geom_xpos[3 * task.walls[wall] + axis]) < 0.06:
                return 0.0
    radii = m.geom_size[3 * task.mouth] + m.geom_size[3 * task.target]
    gap = distance(d.geom_xpos, task.mouth, d.geom_xpos, task.target, 3)
    upright: float = (d.xmat[9 * task.torso + ZZ] + 1) / 2
    return (7 * gaussian_tolerance(gap - radii, 2 * radii) + upright) / 8


def compile_reward(domain: str, task: str, model: MjModel) -> tuple[Kernel, NDArray[np.void]]:
    """Return a task's reward kernel, and its parameters for this model."""
    if domain == "ball_in_cup":
        ids = {"target": model.site("target").id, "ball": model.body("ball").id}
        return _cup_spin, _CUP.new(**ids, ball_geom=model.geom("ball").id, ball_dof=model.joint("ball_x").id)
    if domain == "pendulum":
        return _pendulum_spin, _PENDULUM.new(hinge_dof=model.joint("hinge").id)
    if domain == "fish":
        ids = {name: model.geom(name).id for name in ("mouth", "target")}
        ids |= {"torso": model.body("torso").id, "torso_geom": model.geom("torso").id}
        return _fish_obstacles, _FISH.new(**ids, walls=[model.geom(name).id for name in WALLS])
    return compile_formula(domain, FORMULAS[domain][task], f"tdmpc2_{domain}_{task}", model)
