"""Any task in the form of the suite's, run by dm_control's own code."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from envwrap.backends.arrays import Floats
from envwrap.backends.checks import reset_options
from envwrap.backends.dm_env_adapter import ending
from envwrap.backends.dmc.environments import load_environment
from envwrap.backends.dmc.named_env import NamedEnv
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.backends.mujoco.simulator import raise_physics_error
from envwrap.core.batch import Info, Step

# Snapshots hold a model's difference from the one of this seed, so it is part of the stored format.
_BASE_SEED = 0


def random_state(seed: int | None) -> np.random.RandomState:
    if seed is None or seed < 2**32:
        return np.random.RandomState(seed)
    return np.random.RandomState(np.random.MT19937(seed))


@contextlib.contextmanager
def without_new_gl_context(physics: Any) -> Iterator[None]:
    """Asking whether there is a context to upload terrain to, as `quadruped_escape` does, makes one."""
    physics._make_rendering_contexts = lambda: None
    try:
        yield
    finally:
        del physics._make_rendering_contexts


def task_state(task: Any) -> dict[str, Any]:
    """Some tasks keep what they measured at reset: the dog its standing height, for one."""
    measured = {name: value for name, value in vars(task).items() if name != "_random"}
    random = task.random.get_state(legacy=False) if hasattr(task, "random") else None
    return {"task": copy.deepcopy(measured), "random": random}


def load_task_state(task: Any, state: dict[str, Any]) -> None:
    vars(task).update(copy.deepcopy(state["task"]))
    if state["random"]:
        task.random.set_state(state["random"])


class ControlEnv(NamedEnv):
    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        self._arguments = (domain, task, options)
        loaded = self._load(random_state(_BASE_SEED))
        shapes = {name: spec.shape for name, spec in loaded.observation_spec().items()}
        super().__init__(loaded, loaded.physics, shapes)
        self.task = loaded.task
        self.substeps = round(loaded.control_timestep() / self.physics.timestep())
        self._model_is_random = self.task.random.rand() != random_state(_BASE_SEED).rand()
        self.reseed(None)

    def _load(self, random: np.random.RandomState) -> Any:
        return load_environment(*self._arguments, random)

    def reseed(self, seed: int | None) -> None:
        """Leave the task as `suite.load` would with this seed."""
        random = random_state(seed)
        if self._model_is_random:
            drawn = ModelChanges(self._load(random).physics.model.ptr).fields
            original = self.model_changes.original
            self.model_changes.write({k: v for k, v in drawn.items() if not np.array_equal(v, original[k])})
        self.task.random.set_state(random.get_state(legacy=False))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        reset_options(options)
        super().reset(seed=seed)
        if seed is not None:
            self.reseed(seed)
        self.start_episode()
        return self._observe(), {}

    def start_episode(self) -> None:
        if self.physics.data.ptr is not self.sims.datas[0]:
            raise RuntimeError("The physics was reloaded. Change its model in place, or use envwrap.wrap.")
        with (
            raise_physics_error(" during a reset"),
            without_new_gl_context(self.physics),
            self.physics.reset_context(),
        ):
            self.task.initialize_episode(self.physics)

    def step(self, action: Any) -> Step:
        self.task.before_step(action, self.physics)
        self.advance(self.substeps)
        self.task.after_step(self.physics)
        reward = float(self.task.get_reward(self.physics))
        observation = self._observe()
        final_discount = self.task.get_termination(self.physics)
        last = final_discount is not None
        return observation, reward, *ending(last, final_discount if last else 1.0)

    def _observe(self) -> Floats:
        return self._join(self.task.get_observation(self.physics))

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), **task_state(self.task), "observation": self._current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        load_task_state(self.task, state)
        self._observation[:] = state["observation"]
