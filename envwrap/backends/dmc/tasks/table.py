"""Which tasks have kernels. Each domain's module has `observe`, `reward` and `parameters`."""

import importlib
from typing import Any

from envwrap.backends.mujoco.stepper import CompiledTask

_DOMAINS = (
    "acrobot",
    "ball_in_cup",
    "cartpole",
    "cheetah",
    "finger",
    "hopper",
    "humanoid",
    "pendulum",
    "point_mass",
    "quadruped",
    "reacher",
    "walker",
)
_EXCEPT = (("quadruped", "escape"), ("quadruped", "fetch"))


def is_compiled(domain: str, task: str) -> bool:
    return domain in _DOMAINS and (domain, task) not in _EXCEPT


def compile_task(domain: str, model: Any, task: Any) -> CompiledTask:
    module = importlib.import_module(f"{__package__}.{domain}")
    return CompiledTask(module.observe, module.reward, module.parameters(model, task), domain == "cheetah")
