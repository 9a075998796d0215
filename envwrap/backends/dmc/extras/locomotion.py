"""Builds the extra locomotion tasks: a stock task on an edited model, with a formula for its reward."""

import functools
from types import ModuleType

from numpy.random import RandomState

from envwrap.backends.dm_control_internals import Environment
from envwrap.backends.dmc.extras.features import compile_reward
from envwrap.backends.dmc.extras.kernel_rewards import with_kernel_reward
from envwrap.backends.dmc.extras.stickman import make_stickman
from envwrap.backends.mujoco.imports import dm_control_module

# Each domain's module in the suite, its task class with some valid arguments, and its control step.
_STOCK = {
    "walker": ("walker", "PlanarWalker", (0,), 0.025),
    "stickman": ("walker", "PlanarWalker", (0,), 0.025),
    "cheetah": ("cheetah", "Cheetah", (), 0.01),
    "hopper": ("hopper", "Hopper", (True,), 0.02),
    "quadruped": ("quadruped", "Move", (0,), 0.02),
}
_FLOOR_LENGTHS = {"cheetah": ("ground", 200), "hopper": ("floor", 100)}


def _model_and_assets(domain: str, module: ModuleType) -> tuple[str, dict[str, bytes]]:
    """Return a domain's XML and assets, given its module in the suite."""
    if domain == "quadruped":
        return module.make_model(floor_size=1000), module.common.ASSETS
    xml, assets = module.get_model_and_assets()
    if domain == "walker":
        return xml, assets
    root = dm_control_module("mjcf").from_xml_string(xml, assets=assets)
    if domain == "stickman":
        make_stickman(root)
    else:
        name, length = _FLOOR_LENGTHS[domain]
        root.find("geom", name).size[0] = length
    return root.to_xml_string(), root.get_assets()


def load(domain: str, name: str, random: RandomState) -> Environment:
    """Return the `control.Environment` of an extra task."""
    module_name, stock, arguments, control_timestep = _STOCK[domain]
    module = dm_control_module(f"suite.{module_name}")
    task = with_kernel_reward(getattr(module, stock), functools.partial(compile_reward, domain, name))
    return dm_control_module("rl.control").Environment(
        module.Physics.from_xml_string(*_model_and_assets(domain, module)),
        task(*arguments, random=random),
        control_timestep=control_timestep,
    )
