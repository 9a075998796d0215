"""Steps a task whose reward and observation are kernels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from envwrap.backends.mujoco.batch_api import SimPool, live_integer
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.step_kernels import STEP_JOB, no_observation, no_reward, step_env
from envwrap.core.batch import EnvId
from envwrap.core.errors import PhysicsError
from envwrap.jit.kernels import Kernel


class CompiledTask(NamedTuple):
    """A task's two kernels, each with the struct of parameters that it is passed."""

    observe: Kernel
    observe_parameters: NDArray[np.void]
    reward: Kernel
    reward_parameters: NDArray[np.void]
    measured: tuple[str, ...] = ()
    """The reward's parameters that each reset sets anew, so that they differ between envs."""
    terminates: Kernel | None = None
    """Tells whether an episode is over. It is passed `observe_parameters`."""


PHYSICS_ONLY = CompiledTask(no_observation, np.zeros(1, "V1"), no_reward, np.zeros(1, "V1"))
"""For a `Stepper` whose caller works out the rewards and observations."""


class Stepper:
    """Steps the current envs of a `SimPool`, and raises `PhysicsError` if one blows up.

    Args:
        sims: The simulations.
        task: The kernels that give rewards and observations.
        substeps: How many physics steps make one control step.
        size: The length of an observation.
        exclusive: Whether nothing else changes the simulations between steps. Then RK4 can skip some work.

    Attributes:
        rewards: Each env's summed reward in its last `step`.
        terminated: Whether each env's last `step` ended its episode.
        observations: Each env's latest observation.
    """

    def __init__(self, sims: SimPool, task: CompiledTask, substeps: int, size: int, exclusive: bool) -> None:
        self._batch = batch = sims.batch
        self._sims, self._task = sims, task  # the job points into both
        self._controls = np.zeros((*batch.shape, sims.model.nu))
        self._counts = np.zeros(batch.shape, np.int64)
        self._warnings = np.zeros(batch.shape, np.int64)
        self._reward_parameters = np.repeat(task.reward_parameters, len(sims.table)).reshape(batch.shape)
        self.rewards = np.zeros(batch.shape)
        self.terminated = np.zeros(batch.shape, bool)
        self.observations = np.zeros((*batch.shape, size))
        self._job = STEP_JOB.new(
            sims=sims.table,
            reward=task.reward.address,
            reward_parameters=self._reward_parameters,
            reward_parameters_size=self._reward_parameters.itemsize,
            observe=task.observe.address,
            observe_parameters=task.observe_parameters,
            terminates=task.terminates.address if task.terminates else 0,
            substeps=substeps,
            observation_size=size,
            exclusive=exclusive,
            controls=self._controls,
            counts=self._counts,
            rewards=self.rewards,
            terminated=self.terminated,
            observations=self.observations,
            warnings=self._warnings,
        )
        self._warned = live_integer(self._job, "warned")
        self._run = sims.runner(step_env, self._job)

    def set_reward_parameters(self, env_id: EnvId, values: Mapping[str, ArrayLike]) -> None:
        for name, value in values.items():
            self._reward_parameters[name][env_id] = value

    def step(self, action: ArrayLike, count: ArrayLike) -> None:
        """Hold an action for `count` control steps. In a batch, each may have a row for each env."""
        env_ids = self._batch.env_ids
        self._controls[env_ids] = action
        self._counts[env_ids] = count
        self._run()
        if self._warned:
            raise self._blow_up_error()

    def steps_left_out(self) -> NDArray[np.int64] | None:
        """Return how many steps of the last `step` each current env's end cut off. None means 0."""
        env_ids = self._batch.env_ids
        ended = self._task.terminates and self._batch._any(self.terminated[env_ids])
        return self._counts[env_ids].copy() if ended else None

    def observe(self) -> None:
        """Update `observations` without stepping."""
        self.step(0.0, 0)

    def _blow_up_error(self) -> PhysicsError:
        """Return an error that names the envs with warnings and their kinds, and clear the flag."""
        self._warned.value = 0
        reports = []
        for env_id, _ in self._batch.each(self._warnings[self._batch.env_ids] != 0):
            kinds = mujoco.mjtWarning.__members__.items()
            names = [name for name, kind in kinds if self._warnings[env_id] & (1 << int(kind))]
            reports.append(f"{self._batch._describe(env_id)} ({', '.join(names)})")
        return PhysicsError(f"The physics blew up in {', '.join(reports)}. Reset to go on.")
