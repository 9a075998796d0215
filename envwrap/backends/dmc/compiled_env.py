"""Runs a task's steps in compiled code. Its model and its resets are still dm_control's."""

from typing import Any

from numpy.typing import ArrayLike

from envwrap.backends.dmc.suite_env import SuiteEnv
from envwrap.backends.dmc.tasks.common import Lookup
from envwrap.backends.dmc.tasks.table import compile_task
from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.stepper import Stepper
from envwrap.core.arrays import Floats
from envwrap.core.batch import Step


class CompiledSuiteEnv(SuiteEnv):
    """A task whose reward and observation are kernels."""

    _repeats_actions = True

    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        super().__init__(domain, task, options)
        self._kernels = compile_task(domain, Lookup(self.sims.model, self.task))
        if hasattr(self.task, "compile_reward"):  # see `with_kernel_reward`
            reward, parameters = self.task.compile_reward(self.sims.model)
            self._kernels = self._kernels._replace(reward=reward, reward_parameters=parameters)
        self._stepper = self.new_stepper(self.sims, self.substeps)
        self._observation = self._stepper.observations

    def new_stepper(self, sims: SimPool, substeps: int, exclusive: bool = False) -> Stepper:
        """Return a `Stepper` of this task, for this env's simulation or for a batch's."""
        return Stepper(sims, self._kernels, substeps, self._observation.size, exclusive)

    def start_episode_unsettled(self) -> int:
        """Start an episode, but skip any physics steps at the end of the reset, and return their number.

        A batch then takes those steps on its threads.
        """
        if self._arguments[0] != "cheetah":  # no other reset ends with physics steps
            self.start_episode()
            return 0
        step_counts = []
        self.physics.reset()
        self.physics.step = lambda nstep: step_counts.append(nstep)  # counts instead of stepping
        try:
            self.task.initialize_episode(self.physics)
        finally:
            del self.physics.step
        return int(sum(step_counts))

    def _step_many(self, action: Floats, count: ArrayLike = 1) -> Step:
        self._stepper.step(action, count)
        return self._observation.copy(), self._stepper.rewards.item(), False, False, {}

    step = _step_many

    def _observe(self) -> Floats:
        self._stepper.observe()
        return self._current_observation()
