"""A task of dm_control's Composer, which compiles a model for each episode."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from envwrap.backends.checks import reset_options
from envwrap.backends.dm_env_adapter import ending
from envwrap.backends.dmc import composer_tasks as tasks
from envwrap.backends.dmc.control_env import random_state, without_new_gl_context
from envwrap.backends.dmc.named_env import NamedEnv
from envwrap.backends.global_random import as_global
from envwrap.backends.mujoco.imports import dm_control_module, without_deprecation_notices
from envwrap.backends.mujoco.simulator import raise_physics_error
from envwrap.core.batch import Info, Step
from envwrap.core.simulator import RenderSpec
from envwrap.core.spaces import Space, with_channel_axis


class ComposerEnv(NamedEnv):
    """A state holds the origin of its episode, from which another env builds the same model."""

    def __init__(self, domain: str, task: str, options: dict[str, Any]) -> None:
        self._arguments = (domain, task, options)
        # The rodent's tasks draw from NumPy's global generator too.
        self._generators = own, self._global = random_state(None), random_state(None)
        with as_global(self._global), without_deprecation_notices():
            self.task = tasks.build_task(domain, task)
            self._eyes = tasks.take_cameras(self.task)
            self._source = dm_control_module("composer").Environment(
                self.task, random_state=own, strip_singleton_obs_buffer_dim=True
            )
        specs = self._source.observation_spec()
        shapes = {name: spec.shape for name, spec in specs.items() if all(spec.shape)}
        super().__init__(self._source, self._source._physics, shapes)
        self._resetting = contextlib.ExitStack()
        self._source.add_extra_hook(
            "after_compile", lambda physics, _: self._resetting.enter_context(without_new_gl_context(physics))
        )
        self._as_built = tasks.numbers_of(self.task)
        self._origin: dict[str, Any] | None = None
        self.derived_entries = {name: self._picture_entry(eye) for name, eye in self._eyes.items()}

    def _picture_entry(self, eye: Any) -> tuple[Space, Any]:
        render_spec = RenderSpec(
            (eye._mjcf_element.full_identifier,), (eye.height, eye.width), channels_last=True
        )
        space = with_channel_axis(spaces.Box(0, 255, render_spec.shape, np.uint8), -1)
        return space, lambda _: self.render_rgb(render_spec)

    def camera_options(self) -> dict[int, Any]:
        return {
            self.sims.model.camera(eye._mjcf_element.full_identifier).id: eye.scene_option
            for eye in self._eyes.values()
            if eye.scene_option
        }

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        reset_options(options)
        super().reset(seed=seed)
        if seed is not None:
            fresh = random_state(seed).get_state(legacy=False)
            self._recall({"random": [fresh, fresh], "task": self._as_built})
        return self._join(self._start_episode().observation), {}

    def _start_episode(self) -> Any:
        self._origin, origin = None, self._memory()
        with (
            raise_physics_error(" during a reset"),
            without_deprecation_notices(),
            as_global(self._global),
            self._resetting,
        ):
            tasks.renew_maze(self.task)
            first = self._source.reset()
        self.set_physics(self._source._physics)
        self._origin = origin
        return first

    def step(self, action: Any) -> Step:
        self._source._reset_next_step = False  # a restored episode may have ended here before
        with raise_physics_error(), as_global(self._global):
            step = self._source.step(action)
        return self._join(step.observation), float(step.reward), *ending(step.last(), step.discount)

    def _memory(self) -> dict[str, Any]:
        """All that passes from one episode to the next."""
        states = [random.get_state(legacy=False) for random in self._generators]
        return {"random": states, "task": tasks.numbers_of(self.task)}

    def _recall(self, memory: dict[str, Any]) -> None:
        for random, state in zip(self._generators, memory["random"], strict=True):
            random.set_state(state)
        tasks.set_numbers(self.task, memory["task"])

    def state_dict(self) -> dict[str, Any]:
        return {
            **super().state_dict(),
            **self._memory(),
            "origin": self._origin,
            "entities": [tasks.numbers_of(entity) for entity in self.task.root_entity.iter_entities()],
            "observation": self._current_observation(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["origin"]:
            if not data_equivalence(state["origin"], self._origin, exact=True):
                self._recall(state["origin"])
                self._start_episode()
            self.physics.forward()  # or it may do so later, and overwrite the saved sensors
            super().load_state_dict(state)
            for entity, numbers in zip(self.task.root_entity.iter_entities(), state["entities"], strict=True):
                tasks.set_numbers(entity, numbers)
        self._recall(state)
        self._observation[:] = state["observation"]
