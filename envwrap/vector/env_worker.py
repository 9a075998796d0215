"""The envs of one worker, and the orders that it takes."""

import contextlib
import itertools
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from envwrap.core.batch import Info
from envwrap.core.simulator import Env
from envwrap.core.spaces import ARRAY_SPACES
from envwrap.core.tree import get_in, leaves
from envwrap.vector.batches import put, shared_rows
from envwrap.vector.runners import Description, describe, running_stats
from envwrap.vector.shared_model import Answer, Question, take_turns
from envwrap.workers.errors import Failure


class EnvFailure(NamedTuple):
    row: int
    failure: Failure

    def error(self) -> Exception:
        return self.failure.error(f"In env {self.row}: {self.failure.message}\n\n{self.failure.traceback}")


class Report(NamedTuple):
    results: dict[int, Any]
    samples: list[list[Any]]
    """For each set of running statistics: what the envs saw, in order."""
    stats: list[dict[str, Any]]
    """The statistics as the last env holds them, if the order may have changed them outright."""


class Crew:
    def __init__(self, progress: int, worker: int, ask: Callable[[list[Question]], list[Answer]]) -> None:
        self._ask, self._shares_model = ask, False
        self._envs: dict[int, Env] = {}
        self._stats: dict[int, list[Any]] = {}
        self._observations: Any = None
        self.busy_with = np.frombuffer(mmap.mmap(progress, 0), np.int64)[worker : worker + 1]
        """The env in hand, which the parent reads if this process dies."""

    def obey(
        self, order: str, shared: Any, arguments: dict[int, Any], stats: list[dict[str, Any]]
    ) -> Report | EnvFailure:
        """Run the method named `order` for each env that has an argument."""
        method = getattr(self, f"_{order}")
        seen: dict[int, list[list[Any]]] = {row: [[] for _ in stats] for row in arguments}

        def serve(row: int) -> Any:
            self.busy_with[0] = row
            for own, state, samples in zip(self._stats.get(row, ()), stats, seen[row], strict=False):
                own.load_state_dict(state)
                own._deferred = samples
            try:
                return method(row, shared, arguments[row])
            except Exception as error:
                return EnvFailure(row, Failure.of(error))

        paused = take_turns(serve, arguments, self._ask, self.busy_with) if self._shares_model else None
        results = {}
        for row in arguments:
            results[row] = result = serve(row) if paused is None else paused[row]
            if isinstance(result, EnvFailure):
                return result
        samples = [list(itertools.chain(*each)) for each in zip(*seen.values(), strict=True)]
        changed = [own.state_dict() for own in self._stats[row]] if order == "apply" else []
        return Report(results, samples, changed)

    def _share_model(self, row: int, *_: None) -> None:
        self._shares_model = True

    def _build(self, row: int, build: Callable[[], Env], _: None) -> Description:
        env = self._envs[row] = build()
        self._stats[row] = [stats for _, stats in running_stats(env)]
        return describe(env)

    def _share(self, row: int, memory: tuple[int, int], _: None) -> None:
        if self._observations is None:
            self._space = self._envs[row].observation_space
            self._observations = shared_rows(self._space, *memory)
            self._unshared = [
                path for path, leaf in leaves(self._space) if not isinstance(leaf, ARRAY_SPACES)
            ]

    def _reset(self, row: int, options: Info | None, seed: int | None) -> tuple[Any, ...]:
        observation, info = self._envs[row].reset(seed=seed, options=options and dict(options))
        return self._publish(row, observation), info

    def _step(self, row: int, _: None, action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self._envs[row].step(action)
        return self._publish(row, observation), info, reward, terminated, truncated

    def _publish(self, row: int, observation: Any) -> list[Any]:
        """Returns the leaves that shared memory cannot hold."""
        put(self._space, self._observations, row, observation)
        return [(path, get_in(observation, path)) for path in self._unshared]

    def _apply(self, row: int, function: Callable[[Env, Any], Any], argument: Any) -> Any:
        return function(self._envs[row], argument)

    def _close(self, row: int, *_: None) -> None:
        if row in self._envs:
            self._envs.pop(row).close()

    def close_all(self) -> None:
        with contextlib.ExitStack() as closing:
            for env in self._envs.values():
                closing.callback(env.close)
