"""A task whose steps run in compiled code. Its model and its resets are still dm_control's."""

from typing import Any

from envwrap.backends.arrays import Floats
from envwrap.backends.dmc.control_env import ControlEnv
from envwrap.backends.dmc.tasks.table import compile_task
from envwrap.backends.mujoco.stepper import Stepper
from envwrap.core.batch import Step


class CompiledEnv(ControlEnv):
    _repeats_actions = True

    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        super().__init__(domain, task, options)
        self.compiled_task = compile_task(domain, task, self.sims.model, self.task)
        self._stepper = Stepper(self.sims, self.compiled_task, self.substeps, self._observation.size)
        self._observation = self._stepper.observations

    def start_unsettled(self) -> int:
        """Start an episode, but for any physics steps that end it, which a batch can take on its threads."""
        if not self.compiled_task.settles:
            self.start_episode()
            return 0
        asked = []
        self.physics.reset()
        self.physics.step = lambda nstep: asked.append(nstep)
        try:
            self.task.initialize_episode(self.physics)
        finally:
            del self.physics.step
        return int(sum(asked))

    def _step_many(self, action: Any, count: Any = 1) -> Step:
        self._stepper.step(action, count)
        return self._observation.copy(), self._stepper.rewards.item(), False, False, {}

    step = _step_many

    def _observe(self) -> Floats:
        self._stepper.observe()
        return self._observation.copy()
