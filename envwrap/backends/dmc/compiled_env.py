"""Runs a task's steps in compiled code. Its model and its resets are still dm_control's."""

import copy
from typing import Any

from numpy.typing import ArrayLike

from envwrap.backends.dm_control_internals import private_name, task_measurement
from envwrap.backends.dmc.edits import TaskEdits
from envwrap.backends.dmc.names import was_compiled_in_0_1
from envwrap.backends.dmc.suite_env import SuiteEnv
from envwrap.backends.dmc.tasks.common import Lookup
from envwrap.backends.dmc.tasks.table import compile_task
from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.stepper import Stepper
from envwrap.core.arrays import Floats
from envwrap.core.batch import Step


class CompiledSuiteEnv(SuiteEnv):
    """A task whose reward and observation are kernels. Once it is edited, dm_control's code runs instead."""

    _repeats_actions = True

    kernels_allowed = True
    """False from the restore of a state that version 0.1 stepped in dm_control's code, until the next seed.

    The kernels round differently in the last digit, and a replay must be exact.
    """

    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        super().__init__(domain, task, options)
        self._kernels = compile_task(domain, Lookup(self.sims.model, self.task))
        if hasattr(self.task, "compile_reward"):  # see `with_kernel_reward`
            reward, parameters = self.task.compile_reward(self.sims.model)
            self._kernels = self._kernels._replace(reward=reward, reward_parameters=parameters)
        self._stepper = self.new_stepper(self.sims, self.substeps)
        self._observation = self._stepper.observations
        self._compiled_substeps = self.substeps
        self.edits = TaskEdits(
            self.task, self.physics, [private_name(each) for each in self._kernels.measured]
        )

    def new_stepper(self, sims: SimPool, substeps: int, exclusive: bool = False) -> Stepper:
        """Return a `Stepper` of this task, for this env's simulation or for a batch's."""
        return Stepper(sims, self._kernels, substeps, self._observation.size, exclusive)

    def uses_kernels(self) -> bool:
        """Return whether the next step runs in compiled code."""
        same_step = self.kernels_allowed and self.substeps == self._compiled_substeps
        return same_step and not self.edits.found(self.task, self.physics)

    def measurements(self) -> dict[str, ArrayLike]:
        """Return what the task measured at its reset, by the names of the reward's parameters."""
        return {name: task_measurement(self.task, name) for name in self._kernels.measured}

    def reseed(self, seed: int | None) -> None:
        super().reseed(seed)
        self.kernels_allowed = True

    def step(self, action: Floats) -> Step:
        return self._step_kernels(action, 1) if self.uses_kernels() else super().step(action)

    def _step_many(self, action: Floats, count: int) -> Step:
        if "step" in self.__dict__ or not self.uses_kernels():  # a user may have replaced `step` too
            return self.repeat_step(action, count)
        return self._step_kernels(action, count)

    def _step_kernels(self, action: Floats, count: int) -> Step:
        """Hold an action for `count` control steps, in compiled code."""
        if self._kernels.measured:
            self._stepper.set_reward_parameters((), self.measurements())
        stepper = self._stepper
        stepper.step(action, count)
        if self._kernels.terminates or self._steps_left_out is not None:
            self._steps_left_out = stepper.steps_left_out()
        return self._observation.copy(), stepper.rewards.item(), stepper.terminated.item(), False, {}

    def _observe(self) -> Floats:
        if not self.uses_kernels():
            return super()._observe()
        self._stepper.observe()
        return self._current_observation()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "kernels": self.kernels_allowed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the state. One from version 0.1 goes on exactly as that version would have."""
        super().load_state_dict(state)
        self.kernels_allowed = state.get("kernels", was_compiled_in_0_1(*self._arguments[:2]))
        if "kernels" not in state and self.kernels_allowed:  # its kernels ignored edits
            vars(self.task).update(copy.deepcopy(self.edits.original_settings))
