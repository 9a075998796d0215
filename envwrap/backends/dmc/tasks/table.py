"""Compiles a domain's module. Each has three functions:

- `parameters(find)` runs in Python, once, and looks up the ids and settings that the others need.
- `observe(m, d, task, out)` is compiled. It writes the state vector, in dm_control's order.
- `reward(m, d, task)` is compiled. It returns the reward of one control step.

In the compiled two, `m` and `d` are MuJoCo's C structs, and `task` is a struct of the parameters.

A module may also have these:

- `terminates(m, d, task)` is compiled. It returns whether the episode is over.
- `MEASURED` names the parameters that dm_control's task measures at each reset. `reward` gets each env's own.
"""

import functools
import importlib
from types import ModuleType

import numpy as np

from envwrap.backends.dmc.tasks.common import Lookup, observation_kernel, reward_kernel, struct_for
from envwrap.backends.mujoco.stepper import CompiledTask
from envwrap.jit.kernels import Kernel
from envwrap.jit.structs import Struct
from envwrap.render.mujoco.c_api import DATA, MODEL, mujoco_kernel

_SHARED_MODULES = {"stickman": "walker", "humanoid_CMU": "humanoid"}


@functools.cache
def _kernels(module: ModuleType, struct: Struct) -> tuple[Kernel, Kernel, Kernel | None]:
    """Return a module's `observe`, `reward` and any `terminates` as kernels."""
    ending = getattr(module, "terminates", None)
    terminates = mujoco_kernel(MODEL, DATA, struct, result=np.int32)(ending) if ending else None
    return observation_kernel(struct)(module.observe), reward_kernel(struct)(module.reward), terminates


def compile_task(domain: str, find: Lookup) -> CompiledTask:
    """Return a domain's kernels, with the parameters of one model and one dm_control task."""
    module = importlib.import_module(f"{__package__}.{_SHARED_MODULES.get(domain, domain)}")
    values = module.parameters(find)
    struct = struct_for(module.__name__, values)
    observe, reward, terminates = _kernels(module, struct)
    parameters = struct.new(**values)
    return CompiledTask(observe, parameters, reward, parameters, getattr(module, "MEASURED", ()), terminates)
