"""Control steps in compiled code: physics, then the task's reward and observation."""

import numpy as np

from envwrap.backends.mujoco.imports import mujoco
from envwrap.jit.functions import inline, noinline
from envwrap.jit.kernels import Ptr, c_function
from envwrap.jit.structs import Pointer, Struct, advance
from envwrap.render.mujoco.c_api import DATA, MODEL, SIM, mujoco_kernel

_EULER = int(mujoco.mjtIntegrator.mjINT_EULER)
_RK4 = int(mujoco.mjtIntegrator.mjINT_RK4)
_AFTER_VELOCITY = int(mujoco.mjtStage.mjSTAGE_VEL)
_WARNINGS = int(mujoco.mjtWarning.mjNWARNING)

_check_positions = c_function(None, "mj_checkPos")
_check_velocities = c_function(None, "mj_checkVel")
_check_accelerations = c_function(None, "mj_checkAcc")
_position_stage = c_function(None, "mj_fwdPosition")
_velocity_stage = c_function(None, "mj_fwdVelocity")
_forward_from = c_function(None, "mj_forwardSkip")
_euler = c_function(None, "mj_Euler")
_runge_kutta = c_function(None, "mj_RungeKutta")
_step = c_function(None, "mj_step")
_first_half = c_function(None, "mj_step1")
_second_half = c_function(None, "mj_step2")
_call_reward = c_function(np.float64)
_call_observe = c_function(None)

JOB = Struct(
    "StepJob",
    sims=Pointer(SIM),
    reward=np.uintp,  # (model, data, parameters) -> float
    reward_parameters=Pointer(np.uint8),
    observe=np.uintp,  # (model, data, parameters, out)
    observe_parameters=Pointer(np.uint8),
    substeps=np.int64,
    observation_size=np.int64,
    private=np.int64,  # whether nothing else can change the simulations between steps
    # A row for each env.
    controls=Pointer(np.float64),
    counts=Pointer(np.int64),
    rewards=Pointer(np.float64),
    observations=Pointer(np.float64),
    warnings=Pointer(np.int64),  # a bit for each kind that arose
    warned=np.int64,
)


@noinline
def advance_physics(m: Ptr, d: Ptr, substeps: int, private: bool) -> None:
    """The same numbers as dm_control's `physics.step`, without the sensor readings that nobody sees.

    A step begins and ends with the position and velocity stages up to date.
    """
    for substep in range(substeps):
        if m.opt.integrator == _RK4:
            if private and substep == 0:
                _forward_from(m, d, _AFTER_VELOCITY, 0)
                _check_accelerations(m, d)
                _runge_kutta(m, d, 4)
            else:
                _step(m, d)
        elif m.opt.integrator == _EULER:
            if substep:
                _check_positions(m, d)
                _check_velocities(m, d)
                _position_stage(m, d)
                _velocity_stage(m, d)
            if substep == substeps - 1:
                _second_half(m, d)
            else:
                _forward_from(m, d, _AFTER_VELOCITY, 1)
                _check_accelerations(m, d)
                _euler(m, d)
        elif substep:
            _step(m, d)
        else:
            _second_half(m, d)
    _first_half(m, d)


@inline
def _take_warnings(d: Ptr) -> int:
    raised = 0
    for kind in range(_WARNINGS):
        if d.warning[kind].number:
            raised |= 1 << kind
            d.warning[kind].number = 0
    return raised


@mujoco_kernel(MODEL, DATA, np.int32, JOB)
def settle_env(_model: Ptr, _data: Ptr, env: int, job: Ptr) -> None:
    """Let the env's count of physics steps pass, off the episode's clock."""
    m, d = job.sims[env].model, job.sims[env].data
    start = d.time
    advance_physics(m, d, job.counts[env], False)
    d.time = start
    job.warnings[env] = _take_warnings(d)
    if job.warnings[env]:
        job.warned = 1


@mujoco_kernel(MODEL, DATA, np.int32, JOB)
def step_env(_model: Ptr, _data: Ptr, env: int, job: Ptr) -> None:
    """Hold the env's controls for its count of control steps. A count of 0 only observes."""
    m, d = job.sims[env].model, job.sims[env].data
    total, raised = 0.0, 0
    _take_warnings(d)
    for _ in range(job.counts[env]):
        for actuator in range(m.nu):
            d.ctrl[actuator] = job.controls[env * m.nu + actuator]
        advance_physics(m, d, job.substeps, job.private != 0)
        raised = _take_warnings(d)
        if raised:
            job.warned = 1
            break
        total += _call_reward(job.reward, m, d, job.reward_parameters)
    job.rewards[env], job.warnings[env] = total, raised
    out = advance(job.observations, env * job.observation_size)
    _call_observe(job.observe, m, d, job.observe_parameters, out)
