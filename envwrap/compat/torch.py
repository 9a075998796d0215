"""Tensors in and out, on a chosen device."""

from typing import Any

import gymnasium
import numpy as np

from envwrap.core.batch import Info, Step
from envwrap.core.extras import missing_extra_error

try:
    import torch
except ModuleNotFoundError as error:
    raise missing_extra_error("This needs PyTorch", "torch") from error


def _to_numpy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_numpy(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_to_numpy, value))
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return value


class ToTorch(gymnasium.vector.VectorWrapper[Any, Any, Any, Any, Any]):
    """Observations, rewards and flags become tensors, as does `info["final_obs"]`. Other infos stay NumPy's.

    Rewards take torch's default type. Actions may be tensors on any device.
    """

    def __init__(
        self, envs: gymnasium.vector.VectorEnv[Any, Any, Any], device: str | torch.device = "cpu"
    ) -> None:
        super().__init__(envs)
        self.device = torch.device(device)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        observations, info = self.env.reset(seed=seed, options=_to_numpy(options))
        return self._to_torch(observations), info

    def step(self, actions: Any) -> Step:
        observations, rewards, terminated, truncated, info = self.env.step(_to_numpy(actions))
        if "final_obs" in info:
            info["final_obs"] = np.fromiter(map(self._to_torch, info["final_obs"]), object, self.num_envs)
        rewards = torch.as_tensor(rewards, dtype=torch.get_default_dtype(), device=self.device)
        return (
            self._to_torch(observations),
            rewards,
            self._to_torch(terminated),
            self._to_torch(truncated),
            info,
        )

    def _to_torch(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._to_torch(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._to_torch, value))
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            return torch.as_tensor(value, device=self.device)
        return value
