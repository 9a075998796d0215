"""Which tasks have kernels. Each domain's module has `observe`, `reward` and `parameters`."""

import importlib
from typing import Any

from envwrap.backends.dmc.extras.formulas import REWARDS
from envwrap.backends.dmc.extras.poses import compile_reward
from envwrap.backends.mujoco.stepper import CompiledTask

_DOMAINS = (
    "acrobot",
    "ball_in_cup",
    "cartpole",
    "cheetah",
    "finger",
    "hopper",
    "humanoid",
    "jaco",
    "pendulum",
    "point_mass",
    "quadruped",
    "reacher",
    "stickman",
    "walker",
)
_EXCEPT = (("quadruped", "escape"), ("quadruped", "fetch"))


def is_compiled(domain: str, task: str) -> bool:
    return domain in _DOMAINS and (domain, task) not in _EXCEPT


def compile_task(domain: str, name: str, model: Any, task: Any) -> CompiledTask:
    module = importlib.import_module(f"{__package__}.{'walker' if domain == 'stickman' else domain}")
    parameters = module.parameters(model, task)
    extra = name in REWARDS.get(domain, ())
    reward, settings = compile_reward(domain, name, model) if extra else (module.reward, parameters)
    return CompiledTask(module.observe, parameters, reward, settings, settles=domain == "cheetah")
