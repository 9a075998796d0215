"""A vector env behind Stable-Baselines3's `VecEnv` interface."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from envwrap.core.batch import SUCCESS_KEY, Step
from envwrap.core.extras import require_installed
from envwrap.core.simulator import Env
from envwrap.vector.arguments import check_indices
from envwrap.vector.attributes import call_attribute, get_attribute
from envwrap.vector.batches import info_of_env, take
from envwrap.vector.vector_env import VectorEnv, apply_to, awaiting_reset, is_stepping, set_in_envs
from envwrap.wrappers.base import layers

require_installed("stable_baselines3", "sb3")

from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices  # noqa: E402


def _is_wrapped(env: Env, kind: type) -> bool:
    return any(isinstance(layer, kind) for layer in layers(env))


class SB3VecEnv(VecEnv):
    """A Stable-Baselines3 `VecEnv` over envwrap's vector env. `VecEnv` documents the methods.

    As SB3 expects, an env is reset on the step that ends its episode, and its info then holds
    "terminal_observation". Every info holds "TimeLimit.truncated", and one that holds "success" has it as
    "is_success" too.

    Args:
        envs: The result of `envwrap.make_vec`, in Gymnasium's API and in any autoreset mode.

    Raises:
        TypeError: If `envs` is anything else.
    """

    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, VectorEnv):
            raise TypeError(f"Expected the result of envwrap.make_vec, in Gymnasium's API; got {envs!r}.")
        self.envs = envs
        self._early_result: Step | None = None  # of a step that another call has waited for
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        """Reset every env, with the seeds and options that `seed` and `set_options` gave.

        Returns:
            The observations. The infos are in `reset_infos`.
        """
        self._idle_envs()
        self._early_result = None
        seeds = None if all(seed is None for seed in self._seeds) else self._seeds
        is_one_dict = all(options is self._options[0] for options in self._options)
        observations, info = self.envs.reset(
            seed=seeds, options=self._options[0] if is_one_dict else self._options
        )
        self.reset_infos = [info_of_env(info, env_id) for env_id in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step(self, actions: np.ndarray) -> Any:
        return self._in_sb3s_form(self.envs.step(actions))

    def step_async(self, actions: np.ndarray) -> None:
        self.envs.step_async(actions)

    def step_wait(self) -> Any:
        """Wait for the step that `step_async` started.

        Returns:
            The observations, the rewards as float32, the `dones`, and a list with each env's info.
        """
        early, self._early_result = self._early_result, None
        return self._in_sb3s_form(self.envs.step_wait() if is_stepping(self.envs) or not early else early)

    def _idle_envs(self) -> VectorEnv:
        """Return the envs once no step runs. SB3's own allow other calls before `step_wait`."""
        if is_stepping(self.envs):
            self._early_result = self.envs.step_wait()
        return self.envs

    def _in_sb3s_form(self, result: Step) -> Any:
        """Reset the envs that a step has ended, and return its result as SB3 expects it."""
        observations, rewards, terminated, truncated, joined = result
        infos = [info_of_env(joined, env_id) for env_id in range(self.num_envs)]
        dones = terminated | truncated
        ended = np.flatnonzero(dones).tolist()
        if awaiting_reset(self.envs).any():
            for env_id in ended:
                infos[env_id]["terminal_observation"] = take(self.observation_space, observations, env_id)
            observations, joined = self.envs.reset(options={"reset_mask": dones})
            for env_id in ended:
                self.reset_infos[env_id] = info_of_env(joined, env_id)
        else:  # the same step has reset them
            for env_id in ended:
                self.reset_infos[env_id] = first = infos[env_id]
                infos[env_id] = {**first.pop("final_info"), "terminal_observation": first.pop("final_obs")}
        for info, cut_off in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_off
            if SUCCESS_KEY in info:
                info.setdefault("is_success", info[SUCCESS_KEY])
        return observations, rewards.astype(np.float32), dones, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return apply_to(self._idle_envs(), indices, get_attribute, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        set_in_envs(self._idle_envs(), attr_name, dict.fromkeys(check_indices(indices, self.num_envs), value))

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        return apply_to(self._idle_envs(), indices, call_attribute, method_name, method_args, method_kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return apply_to(self._idle_envs(), indices, _is_wrapped, wrapper_class)

    def get_images(self) -> Sequence[Any]:
        return self._idle_envs().render()

    def close(self) -> None:
        self.envs.close()
