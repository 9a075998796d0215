"""The interface between a vector env and its envs, and the runner for envs that are batched on threads."""

import abc
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from envwrap.core.batch import EnvIds, Info, Step, VectorBatch
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space
from envwrap.workers.errors import noting_errors
from envwrap.wrappers.base import layers
from envwrap.wrappers.running_stats import RunningStats

Arguments: TypeAlias = Mapping[int, tuple[Any, ...]]
"""The envs that a call applies to, by id, each with its own arguments."""

MakeHelper: TypeAlias = Callable[[Env], Callable[[], Any]]
"""A class or function that makes a helper for an env, such as its expert."""

_STATS_NAMES = ("obs_stats", "reward_stats")


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def running_stats(env: Env) -> list[tuple[str, RunningStats]]:
    """Return the running statistics of an env's wrappers with their names, from the outermost in."""
    found = ((name, vars(layer).get(name)) for layer in layers(env) for name in _STATS_NAMES)
    return [(name, stats) for name, stats in found if isinstance(stats, RunningStats)]


class EnvDescription(NamedTuple):
    """What a vector env needs to know of one of its envs. `text` is how the env prints."""

    observation_space: Space
    action_space: Space
    metadata: dict[str, Any]
    render_mode: str | None
    stats: list[tuple[str, RunningStats]]
    text: str


def describe(env: Env) -> EnvDescription:
    return EnvDescription(
        env.observation_space, env.action_space, env.metadata, env.render_mode, running_stats(env), str(env)
    )


class EnvSlot:
    """An env and its helpers, in the process where it runs. `EnvRunner` explains the methods."""

    def __init__(self, env: Env) -> None:
        self.env = env
        self._helpers: dict[MakeHelper, Callable[[], Any]] = {}

    def apply(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(self.env, *arguments)

    def add_helper(self, make: MakeHelper) -> None:
        self._helpers[make] = make(self.env)

    def call_helper(self, make: MakeHelper) -> Any:
        return self._helpers[make]()


class EnvRunner(abc.ABC):
    """Resets and steps any subset of a vector env's envs. It knows nothing of autoreset.

    `env_ids` is `ALL` or an array. Actions and results have a row for each of those envs, and infos are a
    dict by env id.
    """

    num_envs: int
    description: EnvDescription
    shares_layers = False  # whether one stack of wrappers serves all the envs

    @abc.abstractmethod
    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: Info | None) -> tuple[Any, Info]: ...

    @abc.abstractmethod
    def step(self, env_ids: EnvIds, actions: Any) -> Step: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def _call_slots(self, method: Callable[..., Any], arguments: Arguments) -> list[Any]:
        """Call a method of `EnvSlot` for each env given, and return the results in that order."""

    def apply(self, function: Callable[..., Any], arguments: Arguments) -> list[Any]:
        """Return `function(env, *its arguments)` for each env given. It runs in that env's process."""
        return self._call_slots(EnvSlot.apply, {i: (function, *own) for i, own in arguments.items()})

    def add_helpers(self, make: MakeHelper, env_ids: Iterable[int]) -> None:
        """Keep `make(env)` beside each of these envs, in place of any helper that `make` gave before."""
        self._call_slots(EnvSlot.add_helper, dict.fromkeys(env_ids, (make,)))

    def call_helpers(self, make: MakeHelper, env_ids: Iterable[int]) -> list[Any]:
        """Call the helper that `make` gave for each of these envs, and return the results."""
        return self._call_slots(EnvSlot.call_helper, dict.fromkeys(env_ids, (make,)))

    def set_attr(self, name: str, values: Mapping[int, Any]) -> None:
        """Set an attribute of some envs. `values` is by env id."""
        if self.shares_layers:
            first, *others = values.values()
            if len(values) != self.num_envs or not all(np.array_equal(first, other) for other in others):
                raise ValueError(f"These envs share their wrappers, so {name} must be the same for all.")
        self.apply(_set_attribute, {env_id: (name, value) for env_id, value in values.items()})


def _set_attribute(env: Env, name: str, value: object) -> None:
    env.set_wrapper_attr(name, value)


def call_attribute(env: Env, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a method of an env or of one of its wrappers. Return an attribute that is not callable."""
    found = env.get_wrapper_attr(name)
    return found(*args, **kwargs) if callable(found) else found


class ThreadRunner(EnvRunner):
    """Runs one stack of wrappers over a backend that steps the whole batch, on its own threads."""

    shares_layers = True

    def __init__(self, stack: Env, batch: VectorBatch) -> None:
        self._stack, self._batch = stack, batch
        self.num_envs, self.description = batch.shape[0], describe(stack)
        self._slots = [EnvSlot(stack) for _ in range(self.num_envs)]

    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: Info | None) -> tuple[Any, Info]:
        self._batch.env_ids = env_ids
        return self._stack.reset(seed=seeds, options=options)  # type: ignore[arg-type]

    def step(self, env_ids: EnvIds, actions: Any) -> Step:
        self._batch.env_ids = env_ids
        return self._stack.step(actions)

    def close(self) -> None:
        self._stack.close()

    def _call_slots(self, method: Callable[..., Any], arguments: Arguments) -> list[Any]:
        """Point the shared stack at each env in turn. An error gets a note that names the env."""
        results = []
        for env_id, own in arguments.items():
            self._batch.env_ids = env_id
            with noting_errors(f"In env {env_id}."):
                results.append(method(self._slots[env_id], *own))
        return results
