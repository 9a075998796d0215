"""Running statistics that several envs share, even if they take a step in separate calls."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from envwrap.core.arrays import Floats
from envwrap.core.simulator import Env
from envwrap.wrappers.base import layers
from envwrap.wrappers.running_stats import RunningStats

STATS_NAMES = ("obs_stats", "reward_stats")


def _places(env: Env) -> list[tuple[Env, str]]:
    """Return each wrapper that holds running statistics, with their name, from the outermost in."""
    pairs = ((layer, name) for layer in layers(env) for name in STATS_NAMES)
    return [(layer, name) for layer, name in pairs if isinstance(vars(layer).get(name), RunningStats)]


def running_stats(env: Env) -> list[tuple[str, RunningStats]]:
    """Return the running statistics of an env's wrappers with their names, from the outermost in."""
    return [(name, getattr(layer, name)) for layer, name in _places(env)]


class SharedStats:
    """The running statistics of one batched stack, which other stacks of its task may use too."""

    def __init__(self, stack: Env) -> None:
        self._stack = stack
        self._callers: list[NDArray[np.intp]] | None = None  # the envs of each call, while samples wait

    def give_to(self, stack: Env) -> None:
        """Make another stack with the same wrappers use these statistics."""
        for (layer, name), (_, stats) in zip(_places(stack), running_stats(self._stack), strict=True):
            setattr(layer, name, stats)

    @contextlib.contextmanager
    def merging_afterwards(self) -> Iterator[None]:
        """Learn from the samples of all calls in a `with` block at its end, as if they had been one call."""
        if self._callers is not None:  # an outer block will
            yield
            return
        waiting: dict[RunningStats, list[Floats]] = {stats: [] for _, stats in running_stats(self._stack)}
        callers: list[NDArray[np.intp]] = []
        self._callers = callers
        for stats, samples in waiting.items():
            stats._deferred = samples
        try:
            yield
        finally:
            self._callers = None
            for stats in waiting:
                stats._deferred = None
        for stats, samples in waiting.items():
            if samples:
                stats._merge(_in_env_order(samples, callers))

    def note_call(self, env_ids: NDArray[np.intp]) -> None:
        """Note the envs of a call that has just returned."""
        if self._callers is not None:
            self._callers.append(env_ids)


def _in_env_order(samples: Sequence[Floats], callers: Sequence[NDArray[np.intp]]) -> Floats:
    """Join the samples of several calls. Their order decides only how sums are rounded."""
    joined = np.concatenate(samples)
    return joined[np.argsort(np.resize(np.concatenate(callers), len(joined)), kind="stable")]
