"""Runs a task of the suite, or an extra task, with dm_control's own Python code."""

import copy
from typing import Any

import numpy as np

from envwrap.backends.checks import check_reset_options
from envwrap.backends.dm_control_internals import Task, task_attributes, weigh_again, without_new_gl_context
from envwrap.backends.dm_env_adapter import end_flags
from envwrap.backends.dmc.base_env import DmcEnv, random_state
from envwrap.backends.dmc.suite_loading import load_environment
from envwrap.backends.mujoco.live_edits import apply_pending_edits, refuse_reloaded_physics
from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.backends.mujoco.simulator import raise_physics_error
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step

# Snapshots hold how a model differs from the one loaded with this seed, so the seed must never change.
_BASE_SEED = 0


class _ThisTask:
    """Stands for a task in its own state, so that a method that a user has bound to it follows a restore."""


def task_state(task: Task) -> dict[str, Any]:
    """Return a copy of a suite task's attributes and of its generator's state.

    Some tasks keep what they measured at reset, such as the dog's standing height.
    """
    random = task.random.get_state(legacy=False) if hasattr(task, "random") else None
    return {"task": copy.deepcopy(task_attributes(task), {id(task): _ThisTask}), "random": random}


def load_task_state(task: Task, state: dict[str, Any]) -> None:
    task.__dict__.update(copy.deepcopy(state["task"], {id(_ThisTask): task}))
    if state["random"]:
        task.random.set_state(state["random"])


class SuiteEnv(DmcEnv):
    """A task that is stepped as by `control.Environment`, but without its time limit."""

    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        self._arguments = (domain, task, options)
        loaded = load_environment(domain, task, options, random_state(_BASE_SEED))
        shapes = {name: spec.shape for name, spec in loaded.observation_spec().items()}
        super().__init__(loaded, shapes)
        self.task = loaded.task
        self.substeps = round(loaded.control_timestep() / self.physics.timestep())
        # Loading has used the generator only if the model is random, as `lqr`'s is.
        self._model_is_random = self.task.random.rand() != random_state(_BASE_SEED).rand()
        self.reseed(None)

    def reseed(self, seed: int | None) -> None:
        """Set the task's generator, and the model if it is random, as `suite.load` would for this seed."""
        random = random_state(seed)
        if self._model_is_random:
            reloaded = ModelChanges(load_environment(*self._arguments, random).physics.model.ptr).fields
            original = self.model_changes.original
            changes = {key: new for key, new in reloaded.items() if not np.array_equal(new, original[key])}
            self.model_changes.write(changes)
        self.task.random.set_state(random.get_state(legacy=False))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode from a state that the task draws."""
        check_reset_options(options)
        super().reset(seed=seed)
        if seed is not None:
            self.reseed(seed)
        self.start_episode()
        return self._observe(), {}

    def start_episode(self) -> None:
        """Reset the physics, and let the task choose the first state."""
        refuse_reloaded_physics(self)
        with (
            raise_physics_error(" during a reset"),
            without_new_gl_context(self.physics),
            self.physics.reset_context(),
        ):
            self.task.initialize_episode(self.physics)

    def step(self, action: Floats) -> Step:
        """Take one control step as dm_control's `Environment.step` does, but with no time limit."""
        refuse_reloaded_physics(self)
        self.task.before_step(action, self.physics)
        self.advance(self.substeps)
        self.task.after_step(self.physics)
        reward = float(self.task.get_reward(self.physics))
        observation = self._observe()
        final_discount = self.task.get_termination(self.physics)
        last = final_discount is not None
        return observation, reward, *end_flags(last, final_discount if last else 1.0)

    def _observe(self) -> Floats:
        return self._set_observation(self.task.get_observation(self.physics))

    def follow_changed_model(self) -> None:
        with raise_physics_error(" during a reset"):
            self.physics.after_reset()
        weigh_again(self.task, self.physics)

    def _observe_start_again(self) -> Floats:
        return self._observe()

    def state_dict(self) -> dict[str, Any]:
        refuse_reloaded_physics(self)
        apply_pending_edits(self.physics)
        return {**super().state_dict(), **task_state(self.task), "observation": self._current_observation()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        load_task_state(self.task, state)
        self._observation[:] = state["observation"]
