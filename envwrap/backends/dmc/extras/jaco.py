"""dm_control's `reach_duplo` with the brick's start fixed, in the form of a task of the suite."""

from typing import Any

import numpy as np

from envwrap.backends.dmc.extras.formulas import BRICK_PLACES
from envwrap.backends.mujoco.imports import dm_control_module

_BRICK_HEIGHT = 0.001


def load(name: str, random: Any) -> Any:
    """Composer compiles a model for each episode. This task's is always the same, so one will do."""
    reach = dm_control_module("manipulation.reach").reach_duplo_features()
    place = (*BRICK_PLACES[name], _BRICK_HEIGHT)
    # A range, as in GenRL: drawing from it moves the generator on.
    reach._prop_placer._position = dm_control_module("composer.variation.distributions").Uniform(place, place)
    # The studs get their size here, from a range of width 0.
    reach._prop.initialize_episode_mjcf(np.random.RandomState())
    physics = dm_control_module("mjcf").Physics.from_mjcf_model(reach.root_entity.mjcf_model)
    observables = {key: each for key, each in reach.observables.items() if each.enabled}

    class Reach(dm_control_module("suite.base").Task):  # type: ignore[misc]
        def initialize_episode(self, physics: Any) -> None:
            reach._prop.initialize_episode_mjcf(self.random)
            reach.initialize_episode(physics, self.random)

        def get_observation(self, physics: Any) -> dict[str, Any]:
            return {key: each(physics, self.random) for key, each in observables.items()}

        def get_reward(self, physics: Any) -> Any:
            return reach.get_reward(physics)

    return dm_control_module("rl.control").Environment(
        physics, Reach(random), control_timestep=reach.control_timestep
    )
