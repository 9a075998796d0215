"""Builds the Jaco tasks: dm_control's `reach_duplo` with the brick's start fixed."""

from typing import Any

import numpy as np

from envwrap.backends.dm_control_internals import Environment, Physics, reach_prop, set_prop_position
from envwrap.backends.dmc.extras.rewards import BRICK_POSITIONS
from envwrap.backends.mujoco.imports import dm_control_module

_BRICK_HEIGHT = 0.001


def load(name: str, random: np.random.RandomState) -> Environment:
    """Return a Jaco task as a `control.Environment`, like those of the suite.

    Composer would compile a model for each episode, but this task's is always the same.
    """
    reach = dm_control_module("manipulation.reach").reach_duplo_features()
    start = (*BRICK_POSITIONS[name], _BRICK_HEIGHT)
    # A range of width 0, as in GenRL, since sampling from it advances the generator.
    set_prop_position(reach, dm_control_module("composer.variation.distributions").Uniform(start, start))
    # The studs get their size here, from a range of width 0.
    reach_prop(reach).initialize_episode_mjcf(np.random.RandomState())
    physics = dm_control_module("mjcf").Physics.from_mjcf_model(reach.root_entity.mjcf_model)
    observables = {key: each for key, each in reach.observables.items() if each.enabled}

    class Reach(dm_control_module("suite.base").Task):  # type: ignore[misc]
        """The Composer task, behind the interface of a suite task."""

        def initialize_episode(self, physics: Physics) -> None:
            reach_prop(reach).initialize_episode_mjcf(self.random)
            reach.initialize_episode(physics, self.random)

        def get_observation(self, physics: Physics) -> dict[str, Any]:
            return {key: each(physics, self.random) for key, each in observables.items()}

        def get_reward(self, physics: Physics) -> float:
            return float(reach.get_reward(physics))

    return dm_control_module("rl.control").Environment(
        physics, Reach(random), control_timestep=reach.control_timestep
    )
