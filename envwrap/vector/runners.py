"""The envs behind a vector env. A group knows nothing of autoreset."""

import abc
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from envwrap.core.batch import Info, Step, VectorBatch
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space
from envwrap.wrappers.base import layers
from envwrap.wrappers.running_stats import RunningStats

_STATS_NAMES = ("obs_stats", "reward_stats")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def running_stats(env: Env) -> list[tuple[str, RunningStats]]:
    """From the outermost layer in."""
    found = ((name, vars(layer).get(name)) for layer in layers(env) for name in _STATS_NAMES)
    return [(name, stats) for name, stats in found if isinstance(stats, RunningStats)]


class Description(NamedTuple):
    observation_space: Space
    action_space: Space
    metadata: dict[str, Any]
    render_mode: str | None
    stats: list[tuple[str, RunningStats]]
    text: str


def describe(env: Env) -> Description:
    return Description(
        env.observation_space, env.action_space, env.metadata, env.render_mode, running_stats(env), str(env)
    )


class EnvRunner(abc.ABC):
    """`rows` is `ALL` or an array of env indices, and arrays have a row for each. Infos are by index."""

    description: Description
    shares_layers = False

    @abc.abstractmethod
    def reset(self, rows: Any, seeds: list[int | None], options: Info | None) -> tuple[Any, Info]: ...

    @abc.abstractmethod
    def step(self, rows: Any, actions: Any) -> Step: ...

    @abc.abstractmethod
    def apply(self, function: Callable[[Env, Any], Any], arguments: Mapping[int, Any]) -> list[Any]:
        """`function(env, argument)` for each env index given, in that order."""

    @abc.abstractmethod
    def close(self) -> None: ...


class ThreadRunner(EnvRunner):
    """One stack of wrappers over a backend that runs the whole batch."""

    shares_layers = True

    def __init__(self, stack: Env, batch: VectorBatch) -> None:
        self._stack, self._batch = stack, batch
        self.description = describe(stack)

    def reset(self, rows: Any, seeds: list[int | None], options: Info | None) -> tuple[Any, Info]:
        self._batch.env_ids = rows
        return self._stack.reset(seed=seeds, options=options)  # type: ignore[arg-type]

    def step(self, rows: Any, actions: Any) -> Step:
        self._batch.env_ids = rows
        return self._stack.step(actions)

    def apply(self, function: Callable[[Env, Any], Any], arguments: Mapping[int, Any]) -> list[Any]:
        results = []
        for self._batch.env_ids, argument in arguments.items():
            results.append(function(self._stack, argument))
        return results

    def close(self) -> None:
        self._stack.close()
