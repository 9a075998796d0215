"""Running a task whose reward and observation are kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.sim_pool import SimPool
from envwrap.backends.mujoco.step_kernels import JOB, settle_env, step_env
from envwrap.core.errors import PhysicsError
from envwrap.jit.kernels import Kernel


class CompiledTask(NamedTuple):
    observe: Kernel
    observe_parameters: NDArray[np.void]
    reward: Kernel
    reward_parameters: NDArray[np.void]
    settles: bool
    """Whether its reset ends by letting the physics run, and then sets the time back."""


class Stepper:
    """Steps the sims in the batch's rows. `observations` holds the latest of each."""

    def __init__(self, sims: SimPool, task: CompiledTask, substeps: int, observation_size: int) -> None:
        self._batch = batch = sims.batch
        self._sims, self._task = sims, task
        self._controls = np.zeros((*batch.shape, sims.model.nu))
        self._counts = np.zeros(batch.shape, np.int64)
        self._warnings = np.zeros(batch.shape, np.int64)
        self.rewards = np.zeros(batch.shape)
        self.observations = np.zeros((*batch.shape, observation_size))
        self._job = JOB.new(
            sims=sims.table,
            reward=task.reward.address,
            reward_parameters=task.reward_parameters,
            observe=task.observe.address,
            observe_parameters=task.observe_parameters,
            substeps=substeps,
            observation_size=observation_size,
            private=bool(batch.shape),
            controls=self._controls,
            counts=self._counts,
            rewards=self.rewards,
            observations=self.observations,
            warnings=self._warnings,
        )
        self._warned = self._job["warned"]
        self._run = sims.runner(step_env, self._job)

    def step(self, action: Any, count: Any) -> None:
        rows = self._batch.env_ids
        self._controls[rows] = action
        self._counts[rows] = count
        self._run()
        if self._warned[0]:
            raise self._blow_up()

    def settle(self, physics_steps: int) -> None:
        self._counts[self._batch.env_ids] = physics_steps
        self._sims.runner(settle_env, self._job)()
        if self._warned[0]:
            raise self._blow_up()

    def observe(self) -> None:
        self.step(0.0, 0)

    def _blow_up(self) -> PhysicsError:
        self._warned[0] = 0
        reports = []
        for row, _ in self._batch.each(self._warnings[self._batch.env_ids] != 0):
            kinds = mujoco.mjtWarning.__members__.items()
            names = [name for name, kind in kinds if self._warnings[row] >> int(kind) & 1]
            reports.append(f"{self._batch._describe(row)} ({', '.join(names)})")
        return PhysicsError(f"The physics blew up in {', '.join(reports)}. Reset to go on.")
