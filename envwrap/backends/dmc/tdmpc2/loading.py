"""Builds dm_control's own environment for one of TD-MPC2's tasks."""

import functools
from typing import Any

import numpy as np
from numpy.random import RandomState

from envwrap.backends.dm_control_internals import Environment, Physics
from envwrap.backends.dmc.extras.kernel_rewards import with_kernel_reward
from envwrap.backends.dmc.tdmpc2.kernels import compile_reward
from envwrap.backends.dmc.tdmpc2.models import WALLS, edited_xml
from envwrap.backends.mujoco.imports import dm_control_module

# Each domain's task class in the suite with some valid arguments, and its control step.
_STOCK: dict[str, tuple[str, tuple[Any, ...], float | None]] = {
    "ball_in_cup": ("BallInCup", (), 0.02),
    "cheetah": ("Cheetah", (), None),
    "fish": ("Swim", (), 0.04),
    "hopper": ("Hopper", (True,), 0.02),
    "pendulum": ("SwingUp", (), None),
    "reacher": ("Reacher", (), None),
    "walker": ("PlanarWalker", (0,), 0.025),
}
_TARGET_RADII = {"easy": 0.05, "hard": 0.015}


def _start_in_the_cup(stock: Any) -> type:
    class Task(stock):  # type: ignore[misc]
        """The stock task, with other starts."""

        def initialize_episode(self, physics: Physics) -> None:
            """Draw the suite's start. Nine times in ten, draw again until the ball is in the cup."""
            anywhere = self.random.uniform() < 0.1
            super().initialize_episode(physics)
            while not (anywhere or physics.in_target()):
                super().initialize_episode(physics)

    return Task


def _target_clear_of_walls(stock: Any) -> type:
    class Task(stock):  # type: ignore[misc]
        """The stock task, with other targets."""

        def initialize_episode(self, physics: Physics) -> None:
            """Draw the suite's start, until the target is in line with no pillar along x or y."""
            positions = physics.named.data.geom_xpos
            while True:
                super().initialize_episode(physics)
                physics.after_reset()
                if np.abs(positions[WALLS, :2] - positions["target", :2]).min() >= 0.08:
                    return

    return Task


_STARTS = {"ball_in_cup": _start_in_the_cup, "fish": _target_clear_of_walls}


def load(domain: str, name: str, random: RandomState) -> Environment:
    """Return the `control.Environment` of a task, such as "flip" in the domain "walker"."""
    module = dm_control_module(f"suite.{domain}")
    class_name, arguments, control_timestep = _STOCK[domain]
    task = getattr(module, class_name)
    if domain == "reacher":
        arguments = (_TARGET_RADII[name.partition("_")[2]],)
    else:
        task = with_kernel_reward(task, functools.partial(compile_reward, domain, name))
    if domain in _STARTS:
        task = _STARTS[domain](task)
    xml, assets = module.get_model_and_assets()
    return dm_control_module("rl.control").Environment(
        module.Physics.from_xml_string(edited_xml(domain, name, xml), assets),
        task(*arguments, random=random),
        control_timestep=control_timestep,
    )
