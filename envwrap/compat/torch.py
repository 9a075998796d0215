"""Envs that take and return torch tensors."""

from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from envwrap.core.batch import Info, Step
from envwrap.core.extras import require_installed
from envwrap.core.simulator import Env
from envwrap.core.tree import map_values
from envwrap.wrappers.base import Wrapper

require_installed("torch", "torch")

import torch  # noqa: E402


def _as_array(value: Any) -> Any:
    """Return a tensor as an array, and anything else as it is. NumPy has no bfloat16."""
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return value


def _to_tensors(value: Any, device: torch.device) -> Any:
    """Return a nested value with its numbers as tensors."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic | int | float) and np.asarray(leaf).dtype.kind in "biuf":
            return torch.as_tensor(
                np.asarray(leaf, order="C"), device=device
            )  # torch has no negative strides
        return leaf

    return map_values(convert, value)


def _step_as_tensors(result: Step, device: torch.device) -> Step:
    """Return a step's result with all but its info as tensors."""
    observations, rewards, terminated, truncated, info = result
    rewards = torch.as_tensor(rewards, dtype=torch.get_default_dtype(), device=device)
    observations, terminated, truncated = _to_tensors((observations, terminated, truncated), device)
    return observations, rewards, terminated, truncated, info


class _SingleToTorch(Wrapper):
    """What `ToTorch` gives for a single env."""

    def __init__(self, env: Env, device: str | torch.device) -> None:
        super().__init__(env)
        self.device = torch.device(device)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=map_values(_as_array, options))
        return _to_tensors(observation, self.device), info

    def step(self, action: Any) -> Step:
        # `[()]` makes a number of an array without axes, as envs with Discrete actions expect.
        action = map_values(lambda leaf: _as_array(leaf)[()] if torch.is_tensor(leaf) else leaf, action)
        return _step_as_tensors(self.env.step(action), self.device)

    def _current_observation(self) -> Any:
        return _to_tensors(super()._current_observation(), self.device)


class ToTorch(gymnasium.vector.VectorWrapper[Any, Any, Any, Any, Any]):
    """Makes an env return tensors on a device, and take tensors from any device as actions.

    Observations, rewards, flags and `info["final_obs"]` become tensors. Rewards take torch's default type.
    Other infos, and observations that are not numbers, stay as they are.

    Args:
        envs: Any Gymnasium vector env, or a single env. For that, the result is a `gymnasium.Wrapper`.
        device: Where the returned tensors are.
    """

    env: Any

    def __new__(cls, envs: Any = None, device: Any = "cpu", *args: Any, **kwargs: Any) -> Any:
        if cls is ToTorch and isinstance(envs, gymnasium.Env):
            return _SingleToTorch(envs, device, *args, **kwargs)
        return super().__new__(cls)

    def __init__(
        self, envs: gymnasium.vector.VectorEnv[Any, Any, Any] | Env, device: str | torch.device = "cpu"
    ) -> None:
        super().__init__(envs)  # type: ignore[arg-type]
        self.device = torch.device(device)

    @property
    def task_indices(self) -> torch.Tensor:
        """The vector env's `task_indices`, on the device."""
        return torch.as_tensor(self.env.task_indices, device=self.device)

    @property
    def observation_masks(self) -> Any:
        """The vector env's `observation_masks`, on the device."""
        return _to_tensors(self.env.observation_masks, self.device)

    @property
    def action_masks(self) -> Any:
        """The vector env's `action_masks`, on the device."""
        return _to_tensors(self.env.action_masks, self.device)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, Info]:
        if isinstance(options, list):
            options = [map_values(_as_array, own) for own in options]
        observations, info = self.env.reset(seed=seed, options=map_values(_as_array, options))
        return _to_tensors(observations, self.device), info

    def step(self, actions: Any) -> Step:
        """Step the envs with tensors or arrays, and return the result as tensors."""
        return self._converted(self.env.step(map_values(_as_array, actions)))

    def step_async(self, actions: Any) -> None:
        """Start a step, if the vector env can take one in two halves.

        Args:
            actions: Tensors or arrays, with a row for each env.
        """
        self.env.step_async(map_values(_as_array, actions))

    def step_wait(self) -> Step:
        """Wait for the step that `step_async` started.

        Returns:
            What `step` would have returned.
        """
        return self._converted(self.env.step_wait())

    def render(self, indices: int | Iterable[int] | None = None) -> Any:
        """Render some envs, or all.

        Args:
            indices: The index of each env to render, for envwrap's vector env. None means all.

        Returns:
            An image for each index, as an array.
        """
        return self.env.render() if indices is None else self.env.render(_as_array(indices))

    def _converted(self, result: Step) -> Step:
        if "final_obs" in (info := result[4]):
            finals = (_to_tensors(each, self.device) for each in info["final_obs"])
            info["final_obs"] = np.fromiter(finals, object, self.num_envs)
        return _step_as_tensors(result, self.device)
