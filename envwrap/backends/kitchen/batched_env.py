"""Runs many kitchens, which step and render on threads."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envwrap.backends.kitchen.env import SUBSTEPS, Kitchen
from envwrap.backends.mujoco.batched_simulator import BatchedMujocoSimulator
from envwrap.backends.mujoco.stepper import PHYSICS_ONLY, Stepper
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step, VectorBatch


class BatchedKitchen(BatchedMujocoSimulator[Kitchen]):
    """A batch of kitchens. The physics, which is nearly all of a step, runs on the threads."""

    def __init__(self, make_single: Callable[[], Kitchen], batch: VectorBatch, threads: int) -> None:
        super().__init__(make_single, batch, threads)
        self._stepper = Stepper(self._sims, PHYSICS_ONLY, SUBSTEPS, size=0, exclusive=True)
        self._rules = [copy.deepcopy(self._single._rules) for _ in self._sims.datas]
        self._observations = np.array([rules.observation() for rules in self._rules])

    def _load_task(self, env_id: int) -> None:
        self._single._rules = self._rules[env_id]

    def _reset_shared(self, seed: Any) -> Info:
        """Reset the current envs one by one. Their generators have been seeded already."""
        infos = {}
        for env_id, _ in self.batch.each():
            self._load(env_id)
            self._observations[env_id], infos[env_id] = self._in_env(env_id, self._single.reset)
            self._store(env_id)
        return infos

    def _step_shared(self, action: Floats, count: ArrayLike) -> Step:
        """Take one control step after another, in the envs that have steps left and have not ended."""
        shape, infos = self.batch._call_shape(), {}
        rewards, terminated = np.zeros(shape), np.zeros(shape, bool)
        left = np.array(np.broadcast_to(count, shape))
        while running := self.batch.each((left > 0) & ~terminated):
            controls = [self._rules[env_id].controls(action[row]) for env_id, row in running]
            with self.batch.select(np.array([env_id for env_id, _ in running])):
                self._stepper.step(controls, 1)
            for env_id, row in running:
                step = self._rules[env_id].finish_step(
                    self._sims.datas[env_id].qpos, self._generators[env_id][0]
                )
                self._observations[env_id], reward, terminated[row], _, infos[env_id] = step
                rewards[row] += reward
                left[row] -= 1
        self._steps_left_out = left
        return self._current_observation(), rewards, terminated, np.zeros(shape, bool), infos
