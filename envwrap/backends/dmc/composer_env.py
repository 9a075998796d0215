"""Runs a task of dm_control's Composer, which compiles a new model for each episode."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from dm_env import TimeStep
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from envwrap.backends import dm_control_internals as internals
from envwrap.backends.checks import check_reset_options
from envwrap.backends.dm_env_adapter import end_flags
from envwrap.backends.dmc import composer_tasks as tasks
from envwrap.backends.dmc.base_env import DmcEnv, random_state
from envwrap.backends.global_random import as_global_random
from envwrap.backends.mujoco.imports import dm_control_module, without_harmless_notices
from envwrap.backends.mujoco.live_edits import apply_pending_edits, refuse_reloaded_physics
from envwrap.backends.mujoco.simulator import raise_physics_error
from envwrap.core.arrays import Floats
from envwrap.core.batch import Info, Step
from envwrap.core.simulator import RenderSpec
from envwrap.core.spaces import Space, with_channel_axis


class ComposerEnv(DmcEnv):
    """A manipulation or rodent task, with no time limit of its own.

    A snapshot holds its episode's origin: the carried state just before the reset. Another env repeats that
    reset to get the same model.
    """

    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        self._arguments = (domain, task, options)
        # The rodent's tasks sample from NumPy's global generator too.
        own, self._global = random_state(None), random_state(None)
        self._generators = own, self._global
        with as_global_random(self._global), without_harmless_notices():
            self.task = tasks.build_task(domain, task)
            self._own_cameras = tasks.take_cameras(self.task)
            self._source = dm_control_module("composer").Environment(
                self.task, random_state=own, strip_singleton_obs_buffer_dim=True
            )
        specs = self._source.observation_spec()
        shapes = {name: spec.shape for name, spec in specs.items() if all(spec.shape)}
        super().__init__(self._source, shapes)
        self._resetting = contextlib.ExitStack()
        self._source.add_extra_hook("after_compile", self._after_compile)
        self._initial_attributes = tasks.numeric_attributes(self.task)
        self._origin: dict[str, Any] | None = None
        self.derived_entries = {name: self._image_entry(each) for name, each in self._own_cameras.items()}

    def _after_compile(self, physics: internals.Physics, _random: object) -> None:
        """Keep an episode's new `Physics` from making a GL context until the reset is over."""
        self._resetting.enter_context(internals.without_new_gl_context(physics))

    def _image_entry(self, camera: internals.Observable) -> tuple[Space, Callable[[object], object]]:
        """Return the space and the function of the dict entry for one of the task's own cameras."""
        name, size = internals.camera_name(camera), (camera.height, camera.width)
        render_spec = RenderSpec((name,), size, channels_last=True)
        space = with_channel_axis(spaces.Box(0, 255, render_spec.shape, np.uint8), -1)
        return space, lambda _: self.render_rgb(render_spec)

    def camera_options(self) -> dict[int, Any]:
        return {
            self.sims.model.camera(internals.camera_name(camera)).id: camera.scene_option
            for camera in self._own_cameras.values()
            if camera.scene_option
        }

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start an episode. A seed also restores the task's attributes, so past episodes have no effect."""
        check_reset_options(options)
        super().reset(seed=seed)
        if seed is not None:
            fresh = random_state(seed).get_state(legacy=False)
            self._load_carried_state({"random": [fresh, fresh], "task": self._initial_attributes})
        return self._set_observation(self._start_episode().observation), {}

    def _start_episode(self) -> TimeStep:
        """Reset Composer's environment, note the episode's origin, and use the new `Physics`."""
        origin = self._carried_state()
        self._origin = None  # in case the reset fails
        with (
            raise_physics_error(" during a reset"),
            without_harmless_notices(),
            as_global_random(self._global),
            self._resetting,
        ):
            tasks.renew_maze(self.task)
            first = self._source.reset()
        self.set_physics(internals.physics_of(self._source))
        self._origin = origin
        return first

    def step(self, action: Floats) -> Step:
        """Take one control step with dm_control's own code."""
        refuse_reloaded_physics(self)
        internals.cancel_auto_reset(self._source)  # a restored episode may have ended here before
        with raise_physics_error(), as_global_random(self._global):
            step = self._source.step(action)
        observation = self._set_observation(step.observation)
        return observation, float(step.reward), *end_flags(step.last(), step.discount)

    def _observe_start_again(self) -> Floats:
        with as_global_random(self._global):
            return self._set_observation(internals.observe_start_again(self._source))

    def _carried_state(self) -> dict[str, Any]:
        """Return all that carries over from one episode to the next: generators and the task's numbers."""
        states = [random.get_state(legacy=False) for random in self._generators]
        return {"random": states, "task": tasks.numeric_attributes(self.task)}

    def _load_carried_state(self, carried: dict[str, Any]) -> None:
        """Restore what `_carried_state` returned."""
        for random, state in zip(self._generators, carried["random"], strict=True):
            random.set_state(state)
        tasks.set_numeric_attributes(self.task, carried["task"])

    def state_dict(self) -> dict[str, Any]:
        apply_pending_edits(self.physics)
        entities = [tasks.numeric_attributes(entity) for entity in self.task.root_entity.iter_entities()]
        episode = {"origin": self._origin, "entities": entities, "observation": self._current_observation()}
        return {**super().state_dict(), **self._carried_state(), **episode}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a snapshot, first repeating its reset if it is from another episode."""
        if state["origin"]:
            if not data_equivalence(state["origin"], self._origin, exact=True):
                self._load_carried_state(state["origin"])
                self._start_episode()
            self.physics.forward()  # or PyMJCF may run it later, and overwrite the saved sensors
            super().load_state_dict(state)
            for entity, numbers in zip(self.task.root_entity.iter_entities(), state["entities"], strict=True):
                tasks.set_numeric_attributes(entity, numbers)
        self._load_carried_state(state)
        self._observation[:] = state["observation"]
