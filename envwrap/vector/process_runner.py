"""Ordinary envs, several to a worker process, with their observations in shared memory."""

import copy
import itertools
import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from envwrap.core.batch import Info, Step
from envwrap.core.simulator import Env
from envwrap.core.tree import get_in
from envwrap.embed.windows import Embedder
from envwrap.vector.batches import shared_rows, take
from envwrap.vector.env_worker import Crew, EnvFailure, Report
from envwrap.vector.runners import EnvRunner
from envwrap.vector.shared_model import ModelServer, Questions
from envwrap.workers.processes import Process, WorkerDied, exchange, pack, stop


def _nameless_file() -> IO[bytes]:
    """With no name to clean up, the memory goes with its last user, however that ends."""
    return (
        open(os.memfd_create("envwrap"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
    )


class ProcessRunner(EnvRunner):
    """With no workers, the envs run in this process: for debugging, and for those that cannot be pickled."""

    def __init__(
        self, build: Callable[[], Env], num_envs: int, workers: int, embedder: Embedder | None = None
    ) -> None:
        self._server = ModelServer(embedder)
        self._indices = np.arange(num_envs)
        self._worker_of = (self._indices * max(workers, 1) // num_envs).tolist()
        self._stats: list[Any] = []
        processes: list[Process] = []
        self._processes = processes
        self._stop = weakref.finalize(self, stop, processes, os.getpid())
        with _nameless_file() as progress, _nameless_file() as observations:
            progress.write(
                np.searchsorted(self._worker_of, range(max(workers, 1))).astype(np.int64).tobytes()
            )
            progress.flush()
            self._busy_with = np.frombuffer(mmap.mmap(progress.fileno(), 0), np.int64)
            try:
                shared = progress.fileno(), observations.fileno()
                processes += (
                    Process("envwrap.vector.worker_main", (shared[0], number), shared)
                    for number in range(workers)
                )
                self._crew = None if workers else Crew(progress.fileno(), 0, self._server.answer)
                if embedder:
                    self._order("share_model", None, dict.fromkeys(range(num_envs)))
                self._set_up(build, observations.fileno())
            except BaseException:
                self._stop()
                raise

    def _set_up(self, build: Callable[[], Env], memory: int) -> None:
        everyone = dict.fromkeys(self._indices.tolist())
        first, *others = self._order("build", build, everyone)
        self._server.building = False
        for row, other in enumerate(others, 1):
            if other[:2] != first[:2]:
                raise ValueError(f"Env {row} has other spaces than env 0: {other[:2]} and {first[:2]}.")
        self._observations = shared_rows(first.observation_space, len(everyone), memory)
        self._order("share", (len(everyone), memory), everyone)
        self.description = first._replace(stats=copy.deepcopy(first.stats))
        self._stats = [stats for _, stats in self.description.stats]

    def _order(self, order: str, shared: Any, arguments: Mapping[int, Any]) -> list[Any]:
        if not self._stop.alive:
            raise RuntimeError(
                "The workers have stopped, after a crash or an interrupt. Make a new vector env."
            )
        shares: dict[int, dict[int, Any]] = {}
        for row in sorted(arguments):
            shares.setdefault(self._worker_of[row], {})[row] = arguments[row]
        self._server.error = None
        reports = self._exchange(order, shared, shares)
        for report in reports:
            if isinstance(report, EnvFailure):
                raise self._server.error or report.error()
        self._merge_stats(reports)
        results = {row: result for report in reports for row, result in report.results.items()}
        return [results[row] for row in arguments]

    def _exchange(self, order: str, shared: Any, shares: Mapping[int, Any]) -> list[Any]:
        states = [stats.state_dict() for stats in self._stats]
        if self._crew:
            return [self._crew.obey(order, shared, share, states) for share in shares.values()]
        messages = {
            self._processes[number]: pack((order, shared, share, states)) for number, share in shares.items()
        }
        try:
            return self._converse(messages)
        except WorkerDied as death:
            self._stop()
            row, code = self._busy_with[self._processes.index(death.process)], death.process.child.returncode
            raise RuntimeError(f"The worker of env {row} died with exit code {code}.") from None
        except BaseException:
            self._stop()  # answers that are still on their way would be taken for the next order's
            raise

    def _converse(self, messages: dict[Process, bytes]) -> list[Any]:
        """Each worker's report, once the model has answered all that its envs ask on the way."""
        replies: dict[Process, Any] = {}
        while messages:
            replies |= zip(messages, exchange(messages), strict=True)
            asking = {process: reply.asked for process, reply in replies.items() if type(reply) is Questions}
            answers = iter(self._server.answer(list(itertools.chain(*asking.values()))) if asking else ())
            messages = {process: pack([next(answers) for _ in asked]) for process, asked in asking.items()}
        return list(replies.values())

    def _merge_stats(self, reports: list[Report]) -> None:
        for index, stats in enumerate(self._stats):
            if reports and reports[-1].stats:
                stats.load_state_dict(reports[-1].stats[index])
            if samples := [sample for report in reports for sample in report.samples[index]]:
                stats._merge(np.concatenate(samples))

    def _collect(self, rows: Any, results: list[Any]) -> tuple[Any, Info]:
        infos = {}
        for row, (unshared, info, *_) in zip(self._indices[rows].tolist(), results, strict=True):
            for path, value in unshared:
                get_in(self._observations, path)[row] = value
            if info:
                infos[row] = info
        return take(self.description.observation_space, self._observations, rows), infos

    def reset(self, rows: Any, seeds: list[int | None], options: Info | None) -> tuple[Any, Info]:
        seed_of = dict(zip(self._indices[rows].tolist(), seeds, strict=True))
        return self._collect(rows, self._order("reset", options, seed_of))

    def step(self, rows: Any, actions: Any) -> Step:
        space = self.description.action_space
        action_of = {
            row: take(space, actions, place) for place, row in enumerate(self._indices[rows].tolist())
        }
        results = self._order("step", None, action_of)
        observations, infos = self._collect(rows, results)
        _, _, rewards, terminated, truncated = zip(*results, strict=True)
        return (
            observations,
            np.array(rewards, float),
            np.array(terminated, bool),
            np.array(truncated, bool),
            infos,
        )

    def apply(self, function: Callable[[Env, Any], Any], arguments: Mapping[int, Any]) -> list[Any]:
        return self._order("apply", function, arguments)

    def close(self) -> None:
        try:
            if self._stop.alive:
                self._order("close", None, dict.fromkeys(self._indices.tolist()))
        finally:
            self._stop()
            self._crew, self._observations, self._busy_with = None, None, np.zeros(0, np.int64)
