"""A drop-in for GenRL's `envs.main.make`. `docs/genrl.md` lists the differences."""

from typing import Any

import numpy as np
from gymnasium import spaces

import envwrap
from envwrap.backends.catalog import aliases
from envwrap.core.errors import unknown
from envwrap.core.spaces import at
from envwrap.wrappers.dm_env_api import DmEnv, TimeStep

__all__ = ["make"]

_FLAGS = ("is_first", "is_last", "is_terminal")


class GenrlEnv:
    """`reset()` and `step(action)` give a time step and a dict of the same things. `env` is the stack."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._name, self._options = name, options
        self.env: DmEnv = envwrap.make(name, api="dm_env", **options)
        self.act_space = {"action": self.env.env.action_space}
        self._paths = self._entries()
        own = {key: at(self.env.env.observation_space, path) for key, path in self._paths.items()}
        flags = {flag: spaces.Box(0, 1, (), np.bool_) for flag in _FLAGS}  # type: ignore[arg-type]
        self.obs_space = {"observation": own["observation"], **flags, **own}

    def _entries(self) -> dict[str, tuple[str, ...]]:
        """Where each entry of `obs` is in the stack's observation."""
        return {"observation": ()}

    @property
    def physics(self) -> Any:
        return self.env.physics

    def observation_spec(self) -> Any:
        return at(self.env.observation_spec(), self._paths["observation"])

    def action_spec(self) -> Any:
        return self.env.action_spec()

    def reward_spec(self) -> Any:
        return self.env.reward_spec()

    def discount_spec(self) -> Any:
        return self.env.discount_spec()

    def reset(self) -> tuple[TimeStep, dict[str, Any]]:
        return self._convert(self.env.reset()._replace(reward=0.0, discount=1.0))

    def step(self, action: Any) -> tuple[TimeStep, dict[str, Any]]:
        step = self.env.step(action)
        if step.first():  # as in dm_env, a step outside an episode starts one
            return self._convert(step._replace(reward=0.0, discount=1.0))
        space: Any = self.act_space["action"]
        return self._convert(step._replace(action=step.action.clip(space.low, space.high)))

    def _convert(self, step: TimeStep) -> tuple[TimeStep, dict[str, Any]]:
        entries = {key: np.array(at(step.observation, path)) for key, path in self._paths.items()}
        return step._replace(observation=at(step.observation, self._paths["observation"])), {
            "reward": float(step.reward),
            "is_first": step.first(),
            "is_last": step.last(),
            "is_terminal": bool(step.last() and step.discount == 0),
            **entries,
            "action": step.action.copy(),
            "discount": float(step.discount),
        }

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class GenrlKitchen(GenrlEnv):
    def _entries(self) -> dict[str, tuple[str, ...]]:
        if self._options["obs_type"] == "states":
            return {"observation": (), "state": ()}
        return {"observation": ("pixels",), "state": ("state",)}

    def eval_mode(self) -> None:
        """From the next reset on, the reward is sparse and success ends the episode."""
        if self._options.get("mode") != "eval":
            self.env.close()
            self._options = self._options | {"mode": "eval", "reward": "sparse"}
            self.env = envwrap.make(self._name, api="dm_env", **self._options)


def _task_name(name: str) -> str:
    known = [*envwrap.names("dmc_"), *aliases(), *envwrap.names("kitchen_")]
    by_short_name = {full.removeprefix("dmc_"): full for full in known}
    if name not in by_short_name:
        raise unknown("task", name, by_short_name)
    return by_short_name[name]


def make(
    name: str, obs_type: str, action_repeat: int, seed: int, img_size: int = 64, **options: Any
) -> GenrlEnv:
    """`name` is GenRL's, such as "walker_walk" or "kitchen_kettle". `options` go to `envwrap.make`."""
    if obs_type not in ("states", "pixels"):
        raise unknown("obs_type", obs_type, ["states", "pixels"])
    task = _task_name(name)
    options |= {"obs_type": obs_type, "action_repeat": action_repeat, "seed": seed, "img_size": img_size}
    if task.startswith("kitchen_"):
        return GenrlKitchen(task, options | ({"obs_type": "both"} if obs_type == "pixels" else {}))
    return GenrlEnv(task, options)
