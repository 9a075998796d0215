"""Many envs of one compiled task, stepped and drawn on threads."""

from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import NDArray

from envwrap.backends.checks import reset_options
from envwrap.backends.dmc.compiled_env import CompiledEnv
from envwrap.backends.mujoco.fast_renderer import FastRenderer
from envwrap.backends.mujoco.imports import mujoco
from envwrap.backends.mujoco.model_variants import ModelVariants
from envwrap.backends.mujoco.sim_pool import SimPool
from envwrap.backends.mujoco.stepper import Stepper
from envwrap.core.batch import Info, Step, VectorBatch
from envwrap.core.checks import CameraId
from envwrap.core.errors import PhysicsError
from envwrap.core.simulator import RenderSpec, Simulator


class BatchEnv(Simulator):
    """What needs Python, such as a reset, is done by one ordinary env that each env visits in turn."""

    _repeats_actions = True

    def __init__(self, single: CompiledEnv, batch: VectorBatch, threads: int) -> None:
        self.batch = batch
        self._single = single
        self.observation_space, self.action_space = single.observation_space, single.action_space
        self.entries, self.metadata, self.render_mode = single.entries, single.metadata, single.render_mode
        model, (size,) = single.sims.model, batch.shape
        self._sims = SimPool(model, [mujoco.MjData(model) for _ in range(size)], batch, threads)
        self._models = ModelVariants(self._sims, single.model_changes)
        self._stepper = Stepper(
            self._sims, single.compiled_task, single.substeps, len(single._current_observation())
        )
        self._task_randoms = [np.random.RandomState(np.random.MT19937()) for _ in range(size)]
        self._generators = [seeding.np_random() for _ in range(size)]
        self._cameras: dict[RenderSpec, FastRenderer] = {}

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        reset_options(options)
        settling = 0
        for row, place in self.batch.each():
            self._select(row)
            if (own_seed := self.batch.take(seed, place)) is not None:
                self._single.reseed(own_seed)
                self._generators[row] = seeding.np_random(own_seed)
            try:
                settling = self._single.start_unsettled()
            except PhysicsError as error:
                raise PhysicsError(f"In env {row}: {error}") from error
            self._store(row)
        if settling:
            self._stepper.settle(settling)
            for row, _ in self.batch.each():
                self._models.load(row)
                with self._single.physics.model.disable("actuation"):  # as dm_control's `after_reset`
                    mujoco.mj_forward(self._sims.model, self._sims.datas[row])
        self._stepper.observe()
        return self._current_observation(), {}

    def _step_many(self, action: Any, count: Any = 1) -> Step:
        self._stepper.step(action, count)
        rewards = self._stepper.rewards[self.batch.env_ids].copy()
        never = np.zeros(rewards.shape, bool)
        return self._current_observation(), rewards, never, never.copy(), {}

    step = _step_many

    def _current_observation(self) -> Any:
        return self._stepper.observations[self.batch.env_ids].copy()

    def _select(self, row: int) -> None:
        self._models.load(row)
        self._single.task._random = self._task_randoms[row]

    def _store(self, row: int) -> None:
        self._models.store(row)
        mujoco.mj_copyData(self._sims.datas[row], self._sims.model, self._single.sims.datas[0])

    def _visit(self) -> CompiledEnv:
        """The ordinary env, standing for the batch's one row."""
        self._select(self.batch.env_ids)
        mujoco.mj_copyData(self._single.sims.datas[0], self._sims.model, self._sims.datas[self.batch.env_ids])
        return self._single

    def state_dict(self) -> dict[str, Any]:
        return {**self._visit().state_dict(), "observation": self._current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._visit().load_state_dict(state)
        self._store(self.batch.env_ids)
        self._stepper.observations[self.batch.env_ids] = state["observation"]

    @property
    def physics(self) -> Any:
        """A copy, as a worker process would give."""
        return self._visit().physics.copy()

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
        if render_spec not in self._cameras:
            self._cameras[render_spec] = FastRenderer(self._sims, self._single.by_index(render_spec), {})

    def render_rgb(self, render_spec: RenderSpec) -> NDArray[np.uint8]:
        self.prepare_rendering(render_spec)
        return self._cameras[render_spec].rgb()

    def render(self) -> Any:
        return self._visit().render()

    def draw(self, *arguments: Any, **keywords: Any) -> NDArray[Any]:
        return self._visit().draw(*arguments, **keywords)

    def __str__(self) -> str:
        return str(self._single)
