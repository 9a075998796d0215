"""Reporting the return and the length of each episode."""

from typing import Any

import numpy as np

from envwrap.core.batch import EnvId, Info, Step
from envwrap.core.simulator import Env
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.normalize import NormalizeReward


class EpisodeStatistics(Wrapper):
    """Adds `info["episode"] = {"r": return, "l": steps}` to the last step of each episode.

    Normalised returns cannot be compared. So if there is a `NormalizeReward` further in, the return is the
    sum of the rewards that it was given.

    Args:
        env: The env to wrap.
    """

    supports_batch = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._returns = np.zeros(self.env_batch.shape)
        self._lengths = np.zeros(self.env_batch.shape, int)
        normalizers = [layer for layer in layers(env) if isinstance(layer, NormalizeReward)]
        self._sums_rewards = not normalizers
        if normalizers:
            normalizers[-1]._raw_returns.append(self._returns)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self.load_state_dict({"r": 0.0, "l": 0})
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._sums_rewards:
            self._returns[self.env_batch.env_ids] += reward  # type: ignore[call-overload]
        self._lengths[self.env_batch.env_ids] += 1
        for env_id, _ in self.env_batch.each(terminated | truncated):
            info = dict(info)
            self.env_batch.info_of(info, env_id)["episode"] = self._totals(env_id)
        return observation, reward, terminated, truncated, info

    def _totals(self, env_id: EnvId) -> dict[str, Any]:
        return {"r": float(self._returns[env_id]), "l": int(self._lengths[env_id])}

    def state_dict(self) -> dict[str, Any]:
        return self._totals(self.env_batch.env_ids)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._returns[self.env_batch.env_ids], self._lengths[self.env_batch.env_ids] = state["r"], state["l"]
