"""Takes control steps in compiled code: the physics, then the task's reward and observation."""

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.mujoco.c_api import DATA, MODEL, SIM, mj, mujoco_kernel

_EULER = int(mujoco.mjtIntegrator.mjINT_EULER)
_RK4 = int(mujoco.mjtIntegrator.mjINT_RK4)
_AFTER_VELOCITY = int(mujoco.mjtStage.mjSTAGE_VEL)
_WARNINGS = int(mujoco.mjtWarning.mjNWARNING)

_call_reward = c_function(np.float64)
_call_terminates = c_function(np.int32)
_call_observe = c_function(None)

# The argument of `step_env`.
STEP_JOB = Struct(
    "StepJob",
    sims=Pointer(SIM),
    reward=np.uintp,  # (model, data, parameters) -> float
    reward_parameters=Pointer(np.uint8),  # a struct for each env
    reward_parameters_size=np.int64,
    observe=np.uintp,  # (model, data, parameters, out)
    observe_parameters=Pointer(np.uint8),
    terminates=np.uintp,  # (model, data, observe_parameters) -> int, or null
    substeps=np.int64,
    observation_size=np.int64,
    exclusive=np.int64,  # whether nothing else can change the simulations between steps
    # A row for each env.
    controls=Pointer(np.float64),
    counts=Pointer(np.int64),  # how many steps to take; after `terminates`, how many were left out
    rewards=Pointer(np.float64),
    terminated=Pointer(np.uint8),
    observations=Pointer(np.float64),
    warnings=Pointer(np.int64),  # a bit for each kind that arose
    warned=np.int64,  # set if any env has a warning
)


@noinline
def advance_physics(m: Ptr, d: Ptr, substeps: int, exclusive: bool) -> None:
    """Take physics steps with the results of dm_control's `physics.step`, but skip unread sensor values.

    The position and velocity stages are up to date before and after. `exclusive` promises that nothing has
    changed the simulation since the last call, which saves computing them again.
    """
    for substep in range(substeps):
        if m.opt.integrator == _RK4:
            if exclusive and substep == 0:
                mj.mj_forwardSkip(m, d, _AFTER_VELOCITY, 0)
                mj.mj_checkAcc(m, d)
                mj.mj_RungeKutta(m, d, 4)
            else:
                mj.mj_step(m, d)
        elif m.opt.integrator == _EULER:
            if substep:
                mj.mj_checkPos(m, d)
                mj.mj_checkVel(m, d)
                mj.mj_fwdPosition(m, d)
                mj.mj_fwdVelocity(m, d)
            if substep == substeps - 1:
                mj.mj_step2(m, d)
            else:
                mj.mj_forwardSkip(m, d, _AFTER_VELOCITY, 1)
                mj.mj_checkAcc(m, d)
                mj.mj_Euler(m, d)
        elif substep:
            mj.mj_step(m, d)
        else:
            mj.mj_step2(m, d)
    mj.mj_step1(m, d)


@inline
def _take_warnings(d: Ptr) -> int:
    """Return a bit for each kind of warning that MuJoCo has counted, and clear the counts."""
    raised = 0
    for kind in range(_WARNINGS):
        if d.warning[kind].number:
            raised |= 1 << kind
            d.warning[kind].number = 0
    return raised


@mujoco_kernel(MODEL, DATA, np.int32, STEP_JOB)
def step_env(_model: Ptr, _data: Ptr, env_id: int, job: Ptr) -> None:
    """Hold the env's controls for its count of control steps, which may be 0. Sum the rewards; observe.

    The first two arguments are unused. MuJoCo's thread pool passes its own empty simulation in them.
    """
    m, d = job.sims[env_id].model, job.sims[env_id].data
    reward_parameters = advance(job.reward_parameters, env_id * job.reward_parameters_size)
    total, raised, left, terminated = 0.0, 0, job.counts[env_id], False
    _take_warnings(d)
    while left and not terminated:
        left -= 1
        for actuator in range(m.nu):
            d.ctrl[actuator] = job.controls[env_id * m.nu + actuator]
        advance_physics(m, d, job.substeps, job.exclusive != 0)
        raised = _take_warnings(d)
        if raised:
            job.warned = 1
            break
        total += _call_reward(job.reward, m, d, reward_parameters)
        terminated = (
            job.terminates != 0 and _call_terminates(job.terminates, m, d, job.observe_parameters) != 0
        )
    if job.terminates:
        job.counts[env_id], job.terminated[env_id] = left, terminated
    job.rewards[env_id], job.warnings[env_id] = total, raised
    out = advance(job.observations, env_id * job.observation_size)
    _call_observe(job.observe, m, d, job.observe_parameters, out)


@mujoco_kernel(MODEL, DATA, Pointer(np.uint8), result=np.float64)
def no_reward(m: Ptr, d: Ptr, parameters: Ptr) -> float:
    return 0.0


@mujoco_kernel(MODEL, DATA, Pointer(np.uint8), Pointer(np.float64))
def no_observation(m: Ptr, d: Ptr, parameters: Ptr, out: Ptr) -> None:
    pass
