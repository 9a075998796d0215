"""Stable-Baselines3's `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from envwrap.core.extras import missing_extra_error
from envwrap.core.simulator import Env
from envwrap.vector.batches import info_of_env, take
from envwrap.vector.vector_env import VectorEnv, call_attribute
from envwrap.wrappers.base import layers

try:
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices
except ModuleNotFoundError as error:
    raise missing_extra_error("This needs Stable-Baselines3", "sb3") from error


def _attribute(env: Env, name: str) -> Any:
    return env.get_wrapper_attr(name)


def _is_wrapped(env: Env, kind: type) -> bool:
    return any(isinstance(layer, kind) for layer in layers(env))


class SB3VecEnv(VecEnv):
    """Takes the result of `envwrap.make_vec`, in any autoreset mode."""

    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, VectorEnv):
            raise TypeError(f"Expected the result of envwrap.make_vec, in Gymnasium's API; got {envs!r}.")
        self.envs = envs
        self._actions: Any = None
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise ValueError("All envs must have the same reset options.")
        seeds = None if all(seed is None for seed in self._seeds) else self._seeds
        observations, info = self.envs.reset(seed=seeds, options=self._options[0])
        self.reset_infos = [info_of_env(info, row) for row in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, joined = self.envs.step(self._actions)
        infos = [info_of_env(joined, row) for row in range(self.num_envs)]
        dones = terminated | truncated
        ended = np.flatnonzero(dones).tolist()
        if self.envs._ended.any():
            for row in ended:
                infos[row]["terminal_observation"] = take(self.observation_space, observations, row)
            observations, joined = self.envs.reset(options={"reset_mask": dones})
            for row in ended:
                self.reset_infos[row] = info_of_env(joined, row)
        else:  # the same step has reset them
            for row in ended:
                self.reset_infos[row] = first = infos[row]
                infos[row] = {**first.pop("final_info"), "terminal_observation": first.pop("final_obs")}
        for info, cut_off in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_off
        return observations, rewards.astype(np.float32), dones, infos

    def _apply(self, function: Any, argument: Any, indices: VecEnvIndices) -> list[Any]:
        return list(self.envs._apply(function, ((row, argument) for row in self._get_indices(indices))))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._apply(_attribute, attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.envs._set_attr_of(attr_name, dict.fromkeys(self._get_indices(indices), value))

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        return self._apply(call_attribute, (method_name, method_args, method_kwargs), indices)

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return self._apply(_is_wrapped, wrapper_class, indices)

    def get_images(self) -> Sequence[Any]:
        return self.envs.render()

    def close(self) -> None:
        self.envs.close()
