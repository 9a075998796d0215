"""Runs many envs of one compiled task, which step and render on threads."""

from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import ArrayLike, NDArray

from envwrap.backends.checks import check_reset_options
from envwrap.backends.dm_control_internals import Physics, set_task_random
from envwrap.backends.dmc.compiled_env import CompiledSuiteEnv
from envwrap.backends.mujoco.batch_api import SimPool
from envwrap.backends.mujoco.fast_renderer import FastRenderer
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.model_variants import ModelVariants
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step, VectorBatch
from envwrap.core.checks import CameraId
from envwrap.core.errors import PhysicsError
from envwrap.core.simulator import RenderSpec, Simulator


class BatchedSuiteEnv(Simulator):
    """A batch of `CompiledSuiteEnv(*arguments)`.

    What needs Python, such as a reset, is done by one single env, into which each env is loaded in turn.
    """

    _repeats_actions = True

    def __init__(self, arguments: tuple[str, str, dict[str, Any]], batch: VectorBatch, threads: int) -> None:
        self.batch = batch
        self._single = single = CompiledSuiteEnv(*arguments)
        self.observation_space, self.action_space = single.observation_space, single.action_space
        self.entries, self.metadata, self.render_mode = single.entries, single.metadata, single.render_mode
        model, (num_envs,) = single.sims.model, batch.shape
        self._sims = SimPool(model, [mujoco.MjData(model) for _ in range(num_envs)], batch, threads)
        self._models = ModelVariants(self._sims, single.model_changes)
        self._stepper = single.new_stepper(self._sims, single.substeps, exclusive=True)
        self._task_randoms = [np.random.RandomState(np.random.MT19937()) for _ in range(num_envs)]
        self._generators = [seeding.np_random() for _ in range(num_envs)]  # each with its seed
        self._renderers: dict[RenderSpec, FastRenderer] = {}

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the current envs one by one, then take their settling steps together."""
        check_reset_options(options)
        settle_steps = 0
        for env_id, row in self.batch.each():
            self._load_model_and_random(env_id)
            if (own_seed := self.batch.take(seed, row)) is not None:
                self._single.reseed(own_seed)
                self._generators[env_id] = seeding.np_random(own_seed)
            try:
                settle_steps = self._single.start_episode_unsettled()
            except PhysicsError as error:
                raise PhysicsError(f"In env {env_id}: {error}") from error
            self._store(env_id)
        if settle_steps:
            self._single.new_stepper(self._sims, settle_steps).step(0.0, 1)
            for env_id, _ in self.batch.each():
                self._sims.datas[env_id].time = 0.0  # the episode starts only now
                self._models.load(env_id)
                with self._single.physics.model.disable("actuation"):  # as dm_control's `after_reset`
                    mujoco.mj_forward(self._sims.model, self._sims.datas[env_id])
        self._stepper.observe()
        return self._current_observation(), {}

    def _step_many(self, action: Floats, count: ArrayLike = 1) -> Step:
        """Hold each current env's action for `count` steps. A compiled task never ends by itself."""
        self._stepper.step(action, count)
        rewards = self._stepper.rewards[self.batch.env_ids].copy()
        never = np.zeros(rewards.shape, bool)
        return self._current_observation(), rewards, never, never.copy(), {}

    step = _step_many

    def _current_observation(self) -> Any:
        return self._stepper.observations[self.batch.env_ids].copy()

    def _load_model_and_random(self, env_id: int) -> None:
        """Give the single env this env's model and task generator."""
        self._models.load(env_id)
        set_task_random(self._single.task, self._task_randoms[env_id])

    def _store(self, env_id: int) -> None:
        """Copy the single env's model and data to this env."""
        self._models.store(env_id)
        mujoco.mj_copyData(self._sims.datas[env_id], self._sims.model, self._single.sims.datas[0])

    def _load_current(self) -> CompiledSuiteEnv:
        """Load the current env, of which there must be one, into the single env, and return that."""
        self._load_model_and_random(self.batch.env_ids)
        mujoco.mj_copyData(self._single.sims.datas[0], self._sims.model, self._sims.datas[self.batch.env_ids])
        return self._single

    def state_dict(self) -> dict[str, Any]:
        return {**self._load_current().state_dict(), "observation": self._current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._load_current().load_state_dict(state)
        self._store(self.batch.env_ids)
        self._stepper.observations[self.batch.env_ids] = state["observation"]

    @property
    def physics(self) -> Physics:
        """A copy of the current env's `Physics`, as a worker process would give."""
        return self._load_current().physics.copy()

    @property
    def np_random(self) -> np.random.Generator:
        generator: np.random.Generator = self._generators[self.batch.env_ids][0]
        return generator

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._generators[self.batch.env_ids] = generator, -1

    @property
    def np_random_seed(self) -> int:
        return int(self._generators[self.batch.env_ids][1])

    def set_up_rendering(self, renderer: str, camera: CameraId, size: tuple[int, int]) -> None:
        self._single.set_up_rendering(renderer, camera, size)

    def prepare_rendering(self, render_spec: RenderSpec) -> None:
        if render_spec not in self._renderers:
            self._renderers[render_spec] = FastRenderer(self._sims, self._single.by_index(render_spec), {})

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        self.prepare_rendering(render_spec)
        return self._renderers[render_spec].rgb()

    def render(self) -> Any:
        return self._load_current().render()

    def draw(self, *arguments: Any, **keywords: Any) -> NDArray[Any]:
        return self._load_current().draw(*arguments, **keywords)

    def __str__(self) -> str:
        return str(self._single)
