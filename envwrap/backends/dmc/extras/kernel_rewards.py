"""Gives a task class of the suite a reward that exists only as a kernel."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.dm_control_internals import Physics
from envwrap.backends.mujoco.imports import MjModel
from envwrap.jit.kernels import Kernel
from envwrap.render.mujoco.c_api import address

_REWARD = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 3)


def with_kernel_reward(stock: Any, compiler: Callable[[MjModel], tuple[Kernel, NDArray[np.void]]]) -> type:
    """Return a subclass of a task, whose reward is the kernel that `compiler` gives with its parameters."""

    class Task(stock):  # type: ignore[misc]
        """The stock task, with another reward. The compiled env calls `compile_reward` itself."""

        compile_reward = staticmethod(compiler)

        def get_reward(self, physics: Physics) -> float:
            model, data = physics.model.ptr, physics.data.ptr
            reward, parameters = compiler(model)
            return float(_REWARD(reward.address)(address(model), address(data), parameters.ctypes.data))

    return Task
