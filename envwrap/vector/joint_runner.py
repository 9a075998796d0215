"""The runner for envs of several tasks: a batched stack for each task that can be on threads, and workers."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from envwrap.core.batch import ALL, EnvIds, Info, Step, VectorBatch
from envwrap.vector.descriptions import joint_description
from envwrap.vector.interleaving import pause, run_interleaved
from envwrap.vector.padding import Result, join_results, take_unpadded
from envwrap.vector.runners import Arguments, EnvRunner, ResetOptions
from envwrap.vector.shared_stats import SharedStats
from envwrap.vector.thread_runner import ThreadRunner


class KernelPool(Protocol):
    """Threads that run a kernel for each of several batches at once."""

    def run(self, calls: Sequence[tuple[VectorBatch, int, int]]) -> None:
        """Run each batch's kernel on its job, both given as addresses, for that batch's current envs."""


class _Share(NamedTuple):
    """One runner's part of a call: its envs, and their rows in the call's arrays."""

    runner: EnvRunner
    env_ids: EnvIds
    rows: NDArray[np.intp] | slice


def _as_slice(rows: Sequence[int]) -> NDArray[np.intp] | slice:
    """Return rows as a slice if they are evenly spaced, as a task's are. NumPy is much quicker with that."""
    stride = rows[1] - rows[0] if len(rows) > 1 else 1
    is_even = list(rows) == list(range(rows[0], rows[-1] + 1, stride))
    return slice(rows[0], rows[-1] + 1, stride) if is_even else np.array(rows)


class JointRunner(EnvRunner):
    """Joins runners that each hold some of the envs, and pads their results to one size.

    In a step, each stack runs until it needs a kernel. Then all those kernels run at once on one pool, whose
    threads take work from each other, while the worker processes step their envs.

    Args:
        stacks: The runners of the envs on threads.
        workers: The runner of the other envs, if there are any.
        pool: The shared threads. With None, the runners take turns in the calling thread.
    """

    def __init__(
        self, stacks: Sequence[ThreadRunner], workers: EnvRunner | None, pool: KernelPool | None
    ) -> None:
        self._stacks, self._workers, self._pool = stacks, workers, pool
        self._runners: list[EnvRunner] = [workers, *stacks] if workers else [*stacks]  # workers start first
        self.shares_layers = workers is None
        self.manner = "some on threads and some with a stack each" if workers else stacks[0].manner
        self._shared_stats = _share_stats(stacks)
        self._describe()
        self._runner_of = np.zeros(len(self.descriptions), int)
        for index, runner in enumerate(self._runners):
            self._runner_of[list(runner.descriptions)] = index
        self._all = [_Share(runner, ALL, _as_slice(list(runner.descriptions))) for runner in self._runners]
        self._before_waiting: Callable[[], object] | None = None
        self._offers = [(stack.batch, functools.partial(_offer_kernel, stack.batch)) for stack in stacks]

    def _describe(self) -> None:
        self.descriptions = dict(sorted(pair for each in self._runners for pair in each.descriptions.items()))
        self.description = joint_description(self.descriptions)

    def _shares(self, env_ids: EnvIds) -> list[_Share]:
        """Return the part of each runner that holds any of these envs."""
        if env_ids is ALL:
            return self._all
        owners = self._runner_of[env_ids]
        found = ((index, np.flatnonzero(owners == index)) for index in np.unique(owners))
        return [_Share(self._runners[index], env_ids[rows], rows) for index, rows in found]

    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: ResetOptions) -> tuple[Any, Info]:
        def reset_share(share: _Share) -> Result:
            rows = np.arange(len(seeds))[share.rows]
            own_options = [options[row] for row in rows] if options else None
            return share.runner.reset(share.env_ids, [seeds[row] for row in rows], own_options)

        observations, infos = self._run(reset_share, env_ids)
        return observations, infos

    def step(self, env_ids: EnvIds, actions: Any) -> Step:
        def step_share(share: _Share) -> Result:
            runner, own_ids, rows = share
            return runner.step(own_ids, take_unpadded(runner.description.action_space, actions, rows))

        result: Step = self._run(step_share, env_ids)
        return result

    def _run(self, call: Callable[[_Share], Result], env_ids: EnvIds) -> Any:
        """Make a call for each runner's part of some envs, and return the joined result."""
        shares = self._shares(env_ids)
        with contextlib.ExitStack() as merging:
            for stats in self._shared_stats:
                merging.enter_context(stats.merging_afterwards())
            results = self._interleave(call, shares) if self._pool else list(map(call, shares))
        parts = [
            (runner.description.observation_space, rows, result)
            for (runner, _, rows), result in zip(shares, results, strict=True)
        ]
        count = len(self._runner_of if env_ids is ALL else env_ids)
        return join_results(self.description.observation_space, count, parts)

    def _interleave(self, call: Callable[[_Share], Result], shares: Sequence[_Share]) -> list[Result]:
        """Return `call(share)` for each share. Each pauses at its kernels, or while its workers run."""
        for batch, offer in self._offers:
            batch._offer_kernel = offer
        if self._workers:
            self._workers.call_before_waiting(functools.partial(pause, None))
        try:
            results = run_interleaved(
                lambda index: call(shares[index]), range(len(shares)), self._run_kernels
            )
        finally:
            for batch, _ in self._offers:
                batch._offer_kernel = None
            if self._workers:
                self._workers.call_before_waiting(None)
        return list(results.values())

    def _run_kernels(self, requests: list[Any]) -> list[Exception | None]:
        """Run the kernels that the paused stacks ask for. The workers' runner asks for nothing, with None."""
        assert self._pool
        if self._before_waiting:
            self._before_waiting()
        try:
            self._pool.run([request for request in requests if request])
        except Exception as error:
            return [error if request else None for request in requests]
        return [None] * len(requests)

    def call_before_waiting(self, callback: Callable[[], object] | None) -> None:
        self._before_waiting = callback

    def abort(self) -> None:
        for runner in self._runners:
            runner.abort()

    def close(self) -> None:
        """Close every runner, even if some of them raise."""
        with contextlib.ExitStack() as closing:
            for runner in self._runners:
                closing.callback(runner.close)

    def _by_runner(self, by_env: Mapping[int, Any]) -> Iterable[tuple[EnvRunner, dict[int, Any]]]:
        """Split values by env id into those of each runner that holds any of the envs."""
        parts: dict[EnvRunner, dict[int, Any]] = {}
        for env_id, value in by_env.items():
            parts.setdefault(self._runners[self._runner_of[env_id]], {})[env_id] = value
        return parts.items()

    def _call_slots(self, method: Callable[..., Any], arguments: Arguments) -> list[Any]:
        results: dict[int, Any] = {}
        for runner, own in self._by_runner(arguments):
            results.update(zip(own, runner._call_slots(method, own), strict=True))
        return [results[env_id] for env_id in arguments]

    def set_attr(self, name: str, values: Mapping[int, Any]) -> None:
        for runner, own in self._by_runner(values):
            runner.set_attr(name, own)
        self._describe()


def _offer_kernel(batch: VectorBatch, kernel: int, job: int) -> bool:
    """Pause a stack until the shared threads have run its kernel."""
    pause((batch, kernel, job))
    return True


def _share_stats(stacks: Sequence[ThreadRunner]) -> list[SharedStats]:
    """Let the stacks of one task use the running statistics of its first, and return the shared ones."""
    first: dict[Hashable, SharedStats] = {}
    shared = []
    for stack in stacks:
        stats = first.setdefault(stack.description.stats_key, stack.stats)
        if stats is not stack.stats and stack.description.stats:
            stack.share_stats(stats)
            shared.append(stats)
    return list(dict.fromkeys(shared))
