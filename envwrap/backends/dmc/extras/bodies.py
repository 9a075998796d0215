"""A stock task's reset and observation, on an edited model and with a formula for its reward."""

import ctypes
from typing import Any

from envwrap.backends.dmc.extras.poses import compile_reward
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
_REWARD = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)


def _model(domain: str, module: Any) -> tuple[str, dict[str, Any]]:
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


def load(domain: str, name: str, random: Any) -> Any:
    module_name, stock, arguments, control_timestep = _STOCK[domain]
    module = dm_control_module(f"suite.{module_name}")

    class Task(getattr(module, stock)):  # type: ignore[misc]
        def get_reward(self, physics: Any) -> Any:
            model, data = physics.model.ptr, physics.data.ptr
            reward, parameters = compile_reward(domain, name, model)
            return _REWARD(reward.address)(model._address, data._address, parameters.ctypes.data)

    return dm_control_module("rl.control").Environment(
        module.Physics.from_xml_string(*_model(domain, module)),
        Task(*arguments, random=random),
        control_timestep=control_timestep,
    )
