"""Building a vector env's envs: each one's configuration, and whether it is on threads or in a worker."""

import contextlib
import functools
import os
import urllib.parse
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias

from envwrap import registry, stack
from envwrap.config import EnvConfig
from envwrap.core.batch import VectorBatch
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.embed.embedder import Embedder
from envwrap.vector.attributes import fingerprint
from envwrap.vector.env_worker import EnvBuilder
from envwrap.vector.joint_runner import JointRunner, KernelPool
from envwrap.vector.process_runner import ProcessRunner
from envwrap.vector.runners import EnvRunner, available_cores
from envwrap.vector.shared_model import RemoteModel
from envwrap.vector.thread_runner import ThreadRunner
from envwrap.workers.errors import noting_errors

Group: TypeAlias = tuple[EnvConfig, list[int]]
"""A configuration, and the ids of the envs that have it."""


def task_names(name: object, num_envs: int) -> list[str]:
    """Return the names that `make_vec` was given, as a list."""
    names: list[Any] = list(name) if isinstance(name, list | tuple) else [name]
    if not 0 < len(names) <= num_envs:
        raise ValueError(f"Give from 1 to {num_envs} tasks for {num_envs} envs; got {len(names)}.")
    return names


def _task_kwargs_of_each(names: Sequence[str], num_envs: int, given: object) -> Sequence[object] | None:
    """Return each env's `task_kwargs` from a list with those of each env or of each name, and else None."""
    if not isinstance(given, list | tuple) or all(map(_takes_task_kwargs, names)):
        return None
    if len(given) != num_envs and not 1 < len(given) == len(names):
        each_name = f", or for each of the {len(names)} names" if len(names) > 1 else ""
        raise ValueError(
            f"task_kwargs needs a dict for each of the {num_envs} envs{each_name}; got {len(given)}."
        )
    return [given[env_id % len(given)] for env_id in range(num_envs)]


def _takes_task_kwargs(name: str) -> bool:
    """Return whether a user's factory has a parameter of this name, and so gets the value as it is."""
    task = registry.find_task(name)
    return isinstance(task, registry.FactoryTask) and task.asks_for("task_kwargs")


def configure_envs(
    name: object,
    num_envs: int,
    options: Mapping[str, Any],
    configure: Callable[[str, dict[str, Any]], EnvConfig],
) -> list[Group]:
    """Return the groups of envs that are alike. `configure(name, options)` checks the options of one task."""
    names, is_list = task_names(name, num_envs), isinstance(name, list | tuple)
    task_kwargs = _task_kwargs_of_each(names, num_envs, options.get("task_kwargs"))
    canonical = [registry.find_task(each).name for each in names]
    groups: dict[Hashable, Group] = {}
    for env_id in range(num_envs):
        task = canonical[env_id % len(names)]
        own = {} if task_kwargs is None else {"task_kwargs": task_kwargs[env_id]}
        if (key := (task, fingerprint(own) if own else None)) not in groups:
            with noting_errors(f"In env {env_id} ({task}).") if is_list or own else contextlib.nullcontext():
                config = configure(names[env_id % len(names)], {**options, **own})
            groups[key] = _recording_by_task(config) if is_list else config, []
        groups[key][1].append(env_id)
    return list(groups.values())


def _recording_by_task(config: EnvConfig) -> EnvConfig:
    """Return a configuration whose recorders save to a subfolder that is named after the task."""

    def subfolder(folder: str) -> str:
        return os.path.join(folder, urllib.parse.quote(config.task.name, safe=":"))

    wrappers = tuple(
        spec._replace(arguments=spec.arguments | {"folder": subfolder(spec.arguments["folder"])})
        if spec.name == "recorder" and "folder" in spec.arguments
        else spec
        for spec in config.wrappers
    )
    return config.replace(record=config.record and subfolder(config.record), wrappers=wrappers)


def start_envs(groups: Sequence[Group], workers: int | None, build: Callable[[EnvConfig], Env]) -> EnvRunner:
    """Build a vector env's envs: each group as one batched stack if possible, and else with a stack each.

    Args:
        groups: The envs.
        workers: The option of `make_vec`.
        build: Makes a single env.
    """
    workers = None if workers is None else check_int("workers", workers, least=0)
    groups = [(config.replace(seed=None), env_ids) for config, env_ids in groups]
    # All envs of a task go the same way, since they share their running statistics.
    unbatched = {config.task.name for config, _ in groups if not _can_batch(config)}
    if workers == 0 and len(groups) == 1 and groups[0][0].task.new_to_threads:
        unbatched.add(groups[0][0].task.name)  # as in 0.1, where `get_attr` then gives the live objects
    batched = [group for group in groups if group[0].task.name not in unbatched]
    others = [group for group in groups if group[0].task.name in unbatched]
    if not batched:
        return _start_workers(others, workers, build)
    threads = _worker_count(batched, workers)
    if len(groups) == 1:
        return _start_stack(*batched[0], threads)
    with contextlib.ExitStack() as on_failure:
        stacks = [
            on_failure.enter_context(contextlib.closing(_start_stack(*group, min(threads, 1))))
            for group in batched
        ]
        in_workers = _start_workers(others, workers, build) if others else None
        if in_workers:
            on_failure.callback(in_workers.close)
        runner = JointRunner(stacks, in_workers, _shared_threads(stacks, threads) if threads else None)
        on_failure.pop_all()
    return runner


def _can_batch(config: EnvConfig) -> bool:
    return stack.can_batch(config) and config.task.batch_loader(config.task_options) is not None


def _worker_count(groups: Sequence[Group], wanted: int | None) -> int:
    """Return how many threads or processes to use for some envs: never more than there are envs."""
    num_envs = sum(len(env_ids) for _, env_ids in groups)
    lone = next((config.task for config, _ in groups if config.task.needs_own_process), None)
    workers = min((num_envs if lone else available_cores()) if wanted is None else wanted, num_envs)
    if lone and max(workers, 1) < num_envs:
        raise ValueError(
            f"A process can hold only one {lone.name}, so {num_envs} envs need {num_envs} workers; "
            f"got workers={wanted}. Leave the option out."
        )
    return workers


def _start_stack(config: EnvConfig, env_ids: list[int], threads: int) -> ThreadRunner:
    """Build one batched stack for some envs."""
    load_batch, batch = config.task.batch_loader(config.task_options), VectorBatch(len(env_ids), env_ids)
    assert load_batch
    return ThreadRunner(stack.build(load_batch(batch, max(threads, 1)), config), batch, config.task.name)


def _shared_threads(stacks: Sequence[ThreadRunner], threads: int) -> KernelPool:
    from envwrap.backends.mujoco.shared_threads import SharedThreads  # imports MuJoCo

    return SharedThreads([each.batch for each in stacks], threads)


def _start_workers(
    groups: Sequence[Group], wanted: int | None, build: Callable[[EnvConfig], Env]
) -> EnvRunner:
    """Build some envs with a stack each, in worker processes unless `wanted` is 0."""
    workers, embedding = _worker_count(groups, wanted), groups[0][0].embedding
    embedder = Embedder(embedding) if embedding else None  # the model stays here, and serves all workers
    register = registry.with_registrations(lambda: None) if workers else None
    builders: dict[int, EnvBuilder] = {}
    for config, env_ids in groups:
        if embedder and config.embedding:
            config = config.replace(embedding=config.embedding._replace(model=RemoteModel(embedder)))
        builder = EnvBuilder(
            config.task.name, functools.partial(_register_and_build, register, build, config)
        )
        builders |= dict.fromkeys(env_ids, builder)
    return ProcessRunner(builders, workers, embedder)


def _register_and_build(
    register: Callable[[], object] | None, build: Callable[[EnvConfig], Env], config: EnvConfig
) -> Env:
    """Make one env. A worker first registers what the user has registered in its parent."""
    if register:
        register()
    return build(config)
