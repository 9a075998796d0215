"""The runner for ordinary envs: several to a worker process, with their observations in shared memory."""

import copy
import functools
import itertools
import mmap
import os
import tempfile
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import IO, Any

import numpy as np

from envwrap.core.batch import ALL, EnvIds, Info, Step
from envwrap.core.forks import finalize_unless_forked
from envwrap.core.tree import get_in
from envwrap.embed.embedder import Embedder
from envwrap.vector.batches import shared_rows, take
from envwrap.vector.descriptions import EnvDescription, joint_description
from envwrap.vector.env_worker import Command, EnvBuilder, EnvWorker, Reply, States
from envwrap.vector.padding import take_unpadded
from envwrap.vector.runners import Arguments, EnvRunner, ResetOptions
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


def _assign_workers(builders: Mapping[int, EnvBuilder], workers: int) -> dict[int, int]:
    """Return each env's worker. Tasks differ in cost, so each worker gets an equal part of each."""
    tasks: dict[int, list[int]] = {}
    for env_id in sorted(builders):
        tasks.setdefault(id(builders[env_id]), []).append(env_id)
    turns = itertools.cycle(range(workers))
    return {
        env_id: worker
        for env_ids in tasks.values()
        for env_id, worker in zip(env_ids, sorted(itertools.islice(turns, len(env_ids))), strict=True)
    }


class ProcessRunner(EnvRunner):
    """Runs envs in worker processes, and keeps the running statistics that they share.

    Args:
        builders: What makes each env, by its id in the vector env. Envs that are alike share one.
        workers: How many processes. With 0 the envs run in this one, and nothing is pickled.
        embedder: The video model that stays in this process, if the envs hold a `RemoteModel`.
    """

    manner = "with a stack each"

    def __init__(self, builders: Mapping[int, EnvBuilder], workers: int, embedder: Embedder | None) -> None:
        self._env_ids = np.array(sorted(builders))
        self._row_of = {env_id: row for row, env_id in enumerate(sorted(builders))}  # in the shared memory
        self._worker_of = _assign_workers(builders, max(workers, 1))
        self._server = ModelServer(embedder)
        self._stats: dict[int, list[tuple[str, RunningStats]]] = {}  # the envs of a task share one list
        self._before_waiting: Callable[[], object] | None = None
        self._processes: list[WorkerProcess] = []
        self._local: EnvWorker | None = None
        self._stop = finalize_unless_forked(self, stop_workers, self._processes)
        with _nameless_file() as progress, _nameless_file() as observations:
            try:
                self._start_workers(workers, progress, observations, embedder is not None)
                self._build_envs(builders, observations)
            except BaseException:
                self._stop()
                raise

    def _start_workers(self, count: int, progress: IO[bytes], observations: IO[bytes], embeds: bool) -> None:
        """Start the processes, or with a `count` of 0 make one `EnvWorker` here."""
        owned = [
            [i for i, owner in self._worker_of.items() if owner == each] for each in range(max(count, 1))
        ]
        progress.write(np.array(list(map(min, owned)), np.int64).tobytes())
        progress.flush()
        self._current_envs = np.frombuffer(mmap.mmap(progress.fileno(), 0), np.int64)
        if not count:
            self._local = EnvWorker(progress.fileno(), 0, self._server.answer if embeds else None)
        for number in range(count):
            make = functools.partial(EnvWorker, progress.fileno(), number, ask_parent if embeds else None)
            self._processes.append(WorkerProcess(pack(make), (progress.fileno(), observations.fileno())))

    def _build_envs(self, builders: Mapping[int, EnvBuilder], observations: IO[bytes]) -> None:
        """Make the envs, check that their spaces fit together, and lay out their observations in the file."""
        built = self._run("build", {env_id: (builders[env_id],) for env_id in self._row_of})
        self._server.building = False
        firsts: dict[int, tuple[int, EnvDescription]] = {}  # by builder
        stats: dict[Hashable, list[tuple[str, RunningStats]]] = {}
        descriptions = {}
        for env_id, own in zip(self._row_of, built, strict=True):
            shared = own._replace(stats=stats.setdefault(own.stats_key, copy.deepcopy(own.stats)))
            first_id, descriptions[env_id] = firsts.setdefault(id(builders[env_id]), (env_id, shared))
            if own[:2] != (first := descriptions[env_id][:2]):
                raise ValueError(f"Env {env_id} has other spaces than env {first_id}: {own[:2]} and {first}.")
        self.descriptions, self.description = descriptions, joint_description(descriptions)
        layout = self.description.observation_space, len(builders), observations.fileno()
        self._observations = shared_rows(*layout)
        self._run("map_observations", {env_id: (row, *layout) for env_id, row in self._row_of.items()})
        self._stats = {env_id: each.stats for env_id, each in descriptions.items() if each.stats}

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
        commands = {worker: (command, own, self._states(own)) for worker, own in by_worker.items()}
        if self._local:
            return [self._local(*each) for each in commands.values()]
        messages = {self._processes[worker]: pack(each) for worker, each in commands.items()}
        try:
            replies = exchange(messages, self._server.answer, self._before_waiting)
        except WorkerDied as death:
            self._stop()
            env_id = self._current_envs[self._processes.index(death.worker)]
            code = death.worker.child.returncode
            raise RuntimeError(f"The worker of env {env_id} died with exit code {code}.") from None
        except BaseException:
            self._stop()  # replies that are still on their way would be taken for the next command's
            raise
        return [result_or_raise(reply) for reply in replies]

    def _states(self, env_ids: Iterable[int]) -> dict[int, States]:
        """Return the state of these envs' running statistics. Envs that share them get one copy."""
        lists = {env_id: self._stats[env_id] for env_id in env_ids if env_id in self._stats}
        distinct = {id(each): each for each in lists.values()}
        states = {key: [stats.state_dict() for _, stats in each] for key, each in distinct.items()}
        return {env_id: states[id(each)] for env_id, each in lists.items()}

    def _merge_stats(self, replies: list[Reply]) -> None:
        """Bring the shared running statistics up to date with what the envs saw, in env order."""
        for env_id, states in sorted(pair for reply in replies for pair in reply.states.items()):
            for (_, stats), state in zip(self._stats[env_id], states, strict=True):
                stats.load_state_dict(state)
        seen: dict[RunningStats, list[Any]] = {}
        for env_id, samples in sorted(pair for reply in replies for pair in reply.samples.items()):
            for (_, stats), own in zip(self._stats[env_id], samples, strict=True):
                seen.setdefault(stats, []).extend(own)
        for stats, joined in seen.items():
            if joined:
                stats._merge(np.concatenate(joined))

    def _listed(self, env_ids: EnvIds) -> list[int]:
        listed: list[int] = (self._env_ids if env_ids is ALL else env_ids).tolist()
        return listed

    def _gather(self, env_ids: EnvIds, results: list[Any]) -> tuple[Any, Info]:
        """Return the observations and infos of a reset or a step."""
        infos = {}
        for env_id, (unshared, info, *_) in zip(self._listed(env_ids), results, strict=True):
            for path, value in unshared:
                get_in(self._observations, path)[self._row_of[env_id]] = value
            if info:
                infos[env_id] = info
        rows = ALL if env_ids is ALL else np.searchsorted(self._env_ids, env_ids)
        return take(self.description.observation_space, self._observations, rows), infos

    def reset(self, env_ids: EnvIds, seeds: list[int | None], options: ResetOptions) -> tuple[Any, Info]:
        rows = zip(self._listed(env_ids), seeds, options or [None] * len(seeds), strict=True)
        return self._gather(env_ids, self._run("reset", {env_id: (seed, own) for env_id, seed, own in rows}))

    def step(self, env_ids: EnvIds, actions: Any) -> Step:
        """Send each env its row of `actions`, and return the results as a batch."""
        arguments = {
            env_id: (take_unpadded(self.descriptions[env_id].action_space, actions, row),)
            for row, env_id in enumerate(self._listed(env_ids))
        }
        results = self._run("step", arguments)
        observations, infos = self._gather(env_ids, results)
        _, _, rewards, terminated, truncated = zip(*results, strict=True)
        flags = np.array(terminated, bool), np.array(truncated, bool)
        return observations, np.array(rewards, float), *flags, infos

    def call_before_waiting(self, callback: Callable[[], object] | None) -> None:
        self._before_waiting = callback

    def abort(self) -> None:
        for process in self._processes:
            process.hang_up()

    def set_attr(self, name: str, values: Mapping[int, Any]) -> None:
        """Set an attribute of some envs. Running statistics for all envs of a task stay in this process."""
        others = dict(values)
        for shared in {id(each): each for each in self._stats.values()}.values():
            env_ids = [env_id for env_id, each in self._stats.items() if each is shared]
            given, names = values.get(env_ids[0]), [known for known, _ in shared]
            if (
                name in names
                and isinstance(given, RunningStats)
                and all(values.get(i) is given for i in env_ids)
            ):
                copy.copy(shared[names.index(name)][1]).load_state_dict(
                    given.state_dict()
                )  # checks the shape
                shared[names.index(name)] = name, given
                others = {env_id: value for env_id, value in others.items() if env_id not in env_ids}
        super().set_attr(name, others)

    def _call_slots(self, method: Callable[..., Any], arguments: Arguments) -> list[Any]:
        return self._run("call_slot", {env_id: (method, *own) for env_id, own in arguments.items()})

    def close(self) -> None:
        """Close the envs, and end the workers even if that raises."""
        try:
            if self._stop.alive:
                self._run("close_env", dict.fromkeys(self._row_of, ()))
        finally:
            self._stop()
            self._local, self._observations, self._current_envs = None, None, np.zeros(0, np.int64)  # unmap
