"""The runner for ordinary envs: several to a worker process, with their observations in shared memory."""

import copy
import functools
import mmap
import os
import tempfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

from envwrap.core.batch import EnvIds, Info, Step
from envwrap.core.forks import finalize_unless_forked
from envwrap.core.simulator import Env
from envwrap.core.tree import get_in
from envwrap.embed.embedder import Embedder
from envwrap.vector.batches import shared_rows, take
from envwrap.vector.env_worker import Command, EnvWorker, Reply
from envwrap.vector.runners import Arguments, EnvRunner
from envwrap.vector.shared_model import ModelServer
from envwrap.workers.commands import pack, result_or_raise
from envwrap.workers.processes import WorkerDied, WorkerProcess, exchange, stop_workers
from envwrap.workers.worker_main import ask_parent
from envwrap.wrappers.running_stats import RunningStats


def _nameless_file() -> IO[bytes]:
    """Return a file for shared memory. It has no name, so it goes with its last user, however that ends."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("envwrap"), "r+b")
    return tempfile.TemporaryFile()


class ProcessRunner(EnvRunner):
    """Runs envs in worker processes, and keeps the running statistics that they share.

    Args:
        build: Makes one env.
        num_envs: How many envs to make.
        workers: How many processes. With 0 the envs run in this one, and nothing is pickled.
        embedder: The video model that stays in this process, if the envs hold a `RemoteModel`.
    """

    def __init__(
        self, build: Callable[[], Env], num_envs: int, workers: int, embedder: Embedder | None = None
    ) -> None:
        self.num_envs, self._env_ids = num_envs, np.arange(num_envs)
        self._worker_of: list[int] = (self._env_ids * max(workers, 1) // num_envs).tolist()
        self._server = ModelServer(embedder)
        self._stats: list[RunningStats] = []
        self._processes: list[WorkerProcess] = []
        self._local: EnvWorker | None = None
        self._stop = finalize_unless_forked(self, stop_workers, self._processes)
        with _nameless_file() as progress, _nameless_file() as observations:
            try:
                self._start_workers(workers, progress, observations, embedder is not None)
                self._build_envs(build, observations)
            except BaseException:
                self._stop()
                raise

    def _start_workers(self, count: int, progress: IO[bytes], observations: IO[bytes], embeds: bool) -> None:
        """Start the processes, or with a `count` of 0 make one `EnvWorker` here."""
        first_env_ids = np.searchsorted(self._worker_of, range(max(count, 1)))
        progress.write(first_env_ids.astype(np.int64).tobytes())
        progress.flush()
        self._current_envs = np.frombuffer(mmap.mmap(progress.fileno(), 0), np.int64)
        if not count:
            self._local = EnvWorker(progress.fileno(), 0, self._server.answer if embeds else None)
        for number in range(count):
            make = functools.partial(EnvWorker, progress.fileno(), number, ask_parent if embeds else None)
            self._processes.append(WorkerProcess(pack(make), (progress.fileno(), observations.fileno())))

    def _build_envs(self, build: Callable[[], Env], observations: IO[bytes]) -> None:
        """Make the envs, check that their spaces agree, and lay out their observations in the file."""
        first, *others = self._run_all("build", build)
        self._server.building = False
        for env_id, other in enumerate(others, 1):
            if other[:2] != first[:2]:
                raise ValueError(f"Env {env_id} has other spaces than env 0: {other[:2]} and {first[:2]}.")
        self._observations = shared_rows(first.observation_space, self.num_envs, observations.fileno())
        self._run_all("map_observations", self.num_envs, observations.fileno())
        self.description = first._replace(stats=copy.deepcopy(first.stats))
        self._stats = [stats for _, stats in self.description.stats]

    def _run_all(self, command: Command, *arguments: object) -> list[Any]:
        return self._run(command, dict.fromkeys(range(self.num_envs), arguments))

    def _run(self, command: Command, arguments: Arguments) -> list[Any]:
        """Run a command of `EnvWorker` for each env given, and return the results in that order."""
        if not self._stop.alive:
            raise RuntimeError("The workers have stopped, after a crash or Ctrl-C. Make a new vector env.")
        by_worker: dict[int, dict[int, tuple[Any, ...]]] = {}
        for env_id in sorted(arguments):
            by_worker.setdefault(self._worker_of[env_id], {})[env_id] = arguments[env_id]
        self._server.error = None
        try:
            replies = self._send(command, by_worker)
        except Exception:
            if model_error := self._server.error:  # the envs failed because of it
                raise model_error from model_error.__cause__
            raise
        self._merge_stats(replies)
        results = {env_id: result for reply in replies for env_id, result in reply.results.items()}
        return [results[env_id] for env_id in arguments]

    def _send(self, command: Command, by_worker: Mapping[int, Arguments]) -> list[Reply]:
        """Return each worker's reply to a command. Once all have finished, raise the first env's error."""
        states = [stats.state_dict() for stats in self._stats]
        if self._local:
            return [self._local(command, arguments, states) for arguments in by_worker.values()]
        messages = {self._processes[i]: pack((command, own, states)) for i, own in by_worker.items()}
        try:
            replies = exchange(messages, self._server.answer)
        except WorkerDied as death:
            self._stop()
            env_id = self._current_envs[self._processes.index(death.worker)]
            code = death.worker.child.returncode
            raise RuntimeError(f"The worker of env {env_id} died with exit code {code}.") from None
        except BaseException:
            self._stop()  # replies that are still on their way would be taken for the next command's
            raise
        return [result_or_raise(reply) for reply in replies]

    def _merge_stats(self, replies: list[Reply]) -> None:
        """Bring the shared running statistics up to date with what the envs saw."""
        for index, stats in enumerate(self._stats):
            if replies and replies[-1].stats:
                stats.load_state_dict(replies[-1].stats[index])
            if samples := [sample for reply in replies for sample in reply.samples[index]]:
                stats._merge(np.concatenate(samples))

    def _gather(self, env_ids: EnvIds, results: list[Any]) -> tuple[Any, Info]:
        """Return the observations and infos of a reset or a step."""
        infos = {}
        for env_id, (unshared, info, *_) in zip(self._env_ids[env_ids].tolist(), results, strict=True):
            for path, value in unshared:
                get_in(self._observations, path)[env_id] = value
            if info:
                infos[env_id] = info
        return take(self.description.observation_space, self._observations, env_ids), infos

    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: Info | None) -> tuple[Any, Info]:
        pairs = zip(self._env_ids[env_ids].tolist(), seeds, strict=True)
        results = self._run("reset", {env_id: (seed, options) for env_id, seed in pairs})
        return self._gather(env_ids, results)

    def step(self, env_ids: EnvIds, actions: Any) -> Step:
        """Send each env its row of `actions`, and return the results as a batch."""
        space, pairs = self.description.action_space, enumerate(self._env_ids[env_ids].tolist())
        results = self._run("step", {env_id: (take(space, actions, row),) for row, env_id in pairs})
        observations, infos = self._gather(env_ids, results)
        _, _, rewards, terminated, truncated = zip(*results, strict=True)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        return observations, np.array(rewards, float), *flags, infos

    def _call_slots(self, method: Callable[..., Any], arguments: Arguments) -> list[Any]:
        return self._run("call_slot", {env_id: (method, *own) for env_id, own in arguments.items()})

    def close(self) -> None:
        """Close the envs, and end the workers even if that raises."""
        try:
            if self._stop.alive:
                self._run_all("close_env")
        finally:
            self._stop()
            self._local, self._observations, self._current_envs = None, None, np.zeros(0, np.int64)  # unmap
