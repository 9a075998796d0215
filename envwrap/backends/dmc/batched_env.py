"""Runs many envs of one compiled task, which step and render on threads."""

import copy
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.dm_control_internals import Task, set_task_random
from envwrap.backends.dmc.compiled_env import CompiledSuiteEnv
from envwrap.backends.dmc.edits import has_edited_reset
from envwrap.backends.dmc.quick_resets import forward_without_actuation, start_episode_unsettled
from envwrap.backends.mujoco.batched_simulator import BatchedMujocoSimulator
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step, VectorBatch


class BatchedSuiteEnv(BatchedMujocoSimulator[CompiledSuiteEnv]):
    """A batch of `CompiledSuiteEnv(*arguments)`. Each env has a dm_control task of its own."""

    def __init__(self, arguments: tuple[str, str, dict[str, Any]], batch: VectorBatch, threads: int) -> None:
        super().__init__(functools.partial(CompiledSuiteEnv, *arguments), batch, threads)
        self._domain = arguments[0]
        self._stepper = self._single.new_stepper(self._sims, self._single.substeps, exclusive=True)
        self._observations = self._stepper.observations
        if self._single._kernels.measured:  # so that an env can be stored before its first reset
            self._single.start_episode()
        self._original_task = self._single.task
        self._tasks = [self._new_task() for _ in self._sims.datas]
        if self._single._model_is_random:  # each env has its own, even without a seed
            for env_id in range(len(self._tasks)):
                self._load(env_id)
                self._single.reseed(None)
                self._store(env_id)

    def _new_task(self) -> Task:
        task = copy.copy(self._original_task)
        set_task_random(task, np.random.RandomState(np.random.MT19937()))
        return task

    def _reset_shared(self, seed: Any) -> Info:
        """Reset the current envs one by one, then take their settling steps together."""
        settle_steps = 0
        for env_id, row in self.batch.each():
            self._load(env_id)
            if seed[row] is not None:
                self._single.reseed(seed[row])
            settle_steps = self._in_env(env_id, start_episode_unsettled, self._single, self._domain)
            self._store(env_id)
        if settle_steps:
            self._settle(settle_steps)
        self._stepper.observe()
        return {}

    def _settle(self, steps: int) -> None:
        """Take the physics steps that end the current envs' reset."""
        self._single.new_stepper(self._sims, steps).step(0.0, 1)
        for env_id, _ in self.batch.each():
            self._sims.datas[env_id].time = 0.0  # the episode starts only now
            self._models.load(env_id)
            forward_without_actuation(self._sims.model, self._sims.datas[env_id])

    def _step_shared(self, action: Floats, count: ArrayLike) -> Step:
        """Hold each current env's action for `count` steps, or until it terminates."""
        stepper, env_ids = self._stepper, self.batch.env_ids
        stepper.step(action, count)
        self._steps_left_out = stepper.steps_left_out()
        rewards, terminated = stepper.rewards[env_ids].copy(), stepper.terminated[env_ids].copy()
        return self._current_observation(), rewards, terminated, np.zeros(rewards.shape, bool), {}

    def _load_task(self, env_id: int) -> None:
        self._single.task, self._single.kernels_allowed = self._tasks[env_id], True
        self._single._observation[:] = self._observations[env_id]

    def _store_task(self, env_id: int) -> None:
        self._stepper.set_reward_parameters(env_id, self._single.measurements())

    def _observe_start_again(self, env_id: int) -> None:
        with self.batch.select(env_id):
            self._stepper.observe()

    def _can_share(self, single: CompiledSuiteEnv) -> bool:
        return single.uses_kernels() and not has_edited_reset(single.task)

    def _is_code_edited(self, resetting: bool) -> bool:
        return self._single.edits.in_code() or (resetting and has_edited_reset(self._original_task))

    def _detach(self, env_id: int, source: CompiledSuiteEnv | None = None) -> CompiledSuiteEnv:
        if env_id not in self._detached:
            super()._detach(env_id, source)
            self._tasks[env_id] = self._new_task()  # without the edits, for when it comes back
        return self._detached[env_id]
