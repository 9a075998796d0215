"""A vector env that takes and returns torch tensors."""

from typing import Any

import gymnasium
import numpy as np

from envwrap.core.batch import Info, Step
from envwrap.core.extras import require_installed
from envwrap.core.tree import map_values

require_installed("torch", "torch")

import torch  # noqa: E402


def _as_array(value: Any) -> Any:
    """Return a tensor as an array, and anything else as it is. NumPy has no bfloat16."""
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return value


class ToTorch(gymnasium.vector.VectorWrapper[Any, Any, Any, Any, Any]):
    """Makes a vector env return tensors on a device, and take tensors from any device as actions.

    Observations, rewards, flags and `info["final_obs"]` become tensors. Rewards take torch's default type.
    Other infos, and observations that are not numbers, stay as they are.

    Args:
        envs: Any Gymnasium vector env.
        device: Where the returned tensors are.
    """

    def __init__(
        self, envs: gymnasium.vector.VectorEnv[Any, Any, Any], device: str | torch.device = "cpu"
    ) -> None:
        super().__init__(envs)
        self.device = torch.device(device)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observations, info = self.env.reset(seed=seed, options=map_values(_as_array, options))
        return self._to_torch(observations), info

    def step(self, actions: Any) -> Step:
        """Step the envs with tensors or arrays, and return the result as tensors."""
        observations, rewards, terminated, truncated, info = self.env.step(map_values(_as_array, actions))
        if "final_obs" in info:
            info["final_obs"] = np.fromiter(map(self._to_torch, info["final_obs"]), object, self.num_envs)
        rewards = torch.as_tensor(rewards, dtype=torch.get_default_dtype(), device=self.device)
        observations, terminated, truncated = self._to_torch((observations, terminated, truncated))
        return observations, rewards, terminated, truncated, info

    def _to_torch(self, value: Any) -> Any:
        return map_values(self._as_tensor, value)

    def _as_tensor(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return torch.as_tensor(value, device=self.device)
        return value
