"""Gymnasium's `EnvSpec` for a stack. Other libraries read its id and its episode length."""

import dataclasses
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envwrap.core.simulator import Env
from envwrap.wrappers.action_chunk import ActionChunk
from envwrap.wrappers.action_repeat import ActionRepeat
from envwrap.wrappers.base import layers
from envwrap.wrappers.time_limit import TimeLimit


def longest_episode(env: Env) -> int | None:
    """Return the most steps that an episode of this env can have, or None if no layer shows a limit."""
    steps: Any = getattr(env.unwrapped, "step_limit", None)
    for layer in reversed(list(layers(env))):
        if isinstance(layer, ActionRepeat) and steps:
            steps = -(-steps // layer.repeat)
        elif isinstance(layer, ActionChunk) and steps:
            steps = -(-steps // layer.action_steps)
        elif isinstance(layer, TimeLimit | gymnasium.wrappers.TimeLimit):
            limit = layer.limit if isinstance(layer, TimeLimit) else layer._max_episode_steps
            steps = min(steps or limit, limit)
    return steps  # type: ignore[no-any-return]


def spec_of(env: Env, arguments: dict[str, Any]) -> EnvSpec | None:
    """Return the spec of a stack that `make(**arguments)` built.

    The entry point builds the whole stack, so the spec lists no wrappers for Gymnasium to add.
    """
    spec = env.unwrapped.spec
    if arguments["name"]:
        made = EnvSpec(
            spec.id if spec and arguments["name"].startswith("gym:") else f"{arguments['name']}-v0",
            "envwrap.gym:make",
            kwargs=arguments | {"api": "gymnasium"},
            order_enforce=False,
            disable_env_checker=True,
        )
        spec = spec if spec and spec.entry_point == made.entry_point else made
    return spec and dataclasses.replace(spec, max_episode_steps=longest_episode(env))
