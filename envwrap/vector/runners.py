"""The interface between a vector env and its envs."""

import abc
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from envwrap.core.batch import EnvIds, Info, Step
from envwrap.core.simulator import Env
from envwrap.vector.attributes import set_attribute
from envwrap.vector.descriptions import EnvDescription
from envwrap.vector.shared_stats import running_stats as running_stats

Arguments: TypeAlias = Mapping[int, tuple[Any, ...]]
"""The envs that a call applies to, by id, each with its own arguments."""

MakeHelper: TypeAlias = Callable[[Env], Callable[[], Any]]
"""A class or function that makes a helper for an env, such as its expert."""

ResetOptions: TypeAlias = Sequence[Info | None] | None
"""The options of each env in a reset, or None if none has any."""


def available_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    """Holds some or all of a vector env's envs, and resets and steps any of them. It knows no autoreset.

    `env_ids` is an array of indices in the vector env, or `ALL` for all that this runner holds. Actions and
    results have a row for each of those envs, in the spaces of `description`. Infos are a dict by env id.

    Attributes:
        descriptions: Each env's own, by id.
        description: That of all of them together.
        shares_layers: Whether all are on threads, where one stack of wrappers serves many envs.
        manner: How they run, as the vector env prints it.
    """

    descriptions: dict[int, EnvDescription]
    description: EnvDescription
    shares_layers = False
    manner: str

    @abc.abstractmethod
    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: ResetOptions) -> tuple[Any, Info]: ...

    @abc.abstractmethod
    def step(self, env_ids: EnvIds, actions: Any) -> Step: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    @abc.abstractmethod
    def call_before_waiting(self, callback: Callable[[], object] | None) -> None:
        """Call `callback` from now on whenever threads or workers take over, and Python has only to wait."""

    def abort(self) -> None:  # noqa: B027
        """Make a call that waits for workers on another thread fail soon. The workers then end."""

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
        self.apply(set_attribute, {env_id: (name, value) for env_id, value in values.items()})
