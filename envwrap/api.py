"""The public calls."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, overload

import gymnasium
from gymnasium.vector import AutoresetMode

from envwrap import registry, stack
from envwrap.core.batch import VectorBatch
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.core.task import TaskSpec
from envwrap.embed.windows import Embedder
from envwrap.options import Options, resolve
from envwrap.vector.dm_env_api import DmVectorEnv
from envwrap.vector.process_runner import ProcessRunner
from envwrap.vector.runners import EnvRunner, ThreadRunner, available_cores
from envwrap.vector.shared_model import RemoteModel
from envwrap.vector.vector_env import VectorEnv, autoreset_mode_of
from envwrap.wrappers import snapshots
from envwrap.wrappers.dm_env_api import DmEnv, DmEnvApi
from envwrap.wrappers.experts import StackExpert
from envwrap.wrappers.recipes import recipe_of, set_recipe


class _Given(TaskSpec):
    name = ""

    def __init__(self, env: Any) -> None:
        self._env = env

    def option_names(self) -> list[str]:
        return []

    def load(self, options: dict[str, Any]) -> Any:
        return self._env


def _resolve(name: str, options: dict[str, Any], also: Sequence[str] = ()) -> Options:
    task = registry.find_task(name)
    resolved = resolve(task, options, also)
    task.check_renderer(resolved.task_options, resolved.renderer, resolved.obs_type)
    return resolved


def _build(options: Options) -> Env:
    backend = options.task.load(options.task_options)
    try:
        return stack.build(backend, options)
    except BaseException:
        if options.task.needs_own_process:  # or the next attempt would find its place taken
            backend.close()
        raise


def _worker_count(task: TaskSpec, num_envs: int, wanted: Any) -> int:
    usual = num_envs if task.needs_own_process else available_cores()
    workers = min(usual if wanted is None else check_int("workers", wanted, least=0), num_envs)
    if task.needs_own_process and max(workers, 1) < num_envs:
        raise ValueError(
            f"A process can hold only one {task.name}, so {num_envs} envs need {num_envs} workers; "
            f"got workers={wanted}. Leave the option out."
        )
    return workers


def _in_api(env: Env, options: Options) -> Env | DmEnv:
    return DmEnv(env) if options.api == "dm_env" else env


@overload
def make(name: str, *, api: Literal["gymnasium"] = ..., **options: Any) -> Env: ...
@overload
def make(name: str, *, api: Literal["dm_env"], **options: Any) -> DmEnv: ...
def make(name: str, **options: Any) -> Env | DmEnv:
    """Build a task with its stack of wrappers. `docs/options.md` explains each option.

    obs_type, img_size, cameras, channels_last, renderer, render_size, action_repeat, frame_stack,
    time_limit, normalize_actions, normalize_obs, normalize_reward, dtype, embed (and embed_weights,
    embed_device, embed_precision, embed_size, embed_stride, embed_deferred, embed_batch_size), record,
    record_every, record_obs, seed, api, wrappers. Further keywords go to the task.
    """
    resolved = _resolve(name, options)
    return _in_api(_build(resolved), resolved)


@overload
def wrap(env: Any, *, api: Literal["gymnasium"] = ..., **options: Any) -> Env: ...
@overload
def wrap(env: Any, *, api: Literal["dm_env"], **options: Any) -> DmEnv: ...
def wrap(env: Any, **options: Any) -> Env | DmEnv:
    """Put `make`'s stack around any Gymnasium or dm_env environment."""
    resolved = resolve(_Given(env.env if isinstance(env, DmEnv) else env), options)
    return _in_api(_build(resolved), resolved)


@overload
def make_vec(name: str, num_envs: int, *, api: Literal["gymnasium"] = ..., **options: Any) -> VectorEnv: ...
@overload
def make_vec(name: str, num_envs: int, *, api: Literal["dm_env"], **options: Any) -> DmVectorEnv: ...
def make_vec(name: str, num_envs: int, **options: Any) -> VectorEnv | DmVectorEnv:
    """Many envs at once, with all of `make`'s options. Env i has `seed + i`.

    autoreset_mode: "next_step" (default), "same_step" or "disabled".
    workers: how many threads or processes, one a core by default. 0 keeps everything in the calling thread.
    """
    num_envs = check_int("num_envs", num_envs)
    mode = autoreset_mode_of(options.pop("autoreset_mode", None) or AutoresetMode.NEXT_STEP)
    wanted = options.pop("workers", None)
    resolved = _resolve(name, options, also=("autoreset_mode", "workers"))
    workers = _worker_count(resolved.task, num_envs, wanted)
    if resolved.api == "dm_env" and mode is not AutoresetMode.NEXT_STEP:
        raise ValueError('dm_env resets on the step after the last, so it needs autoreset_mode="next_step".')

    each = dataclasses.replace(resolved, seed=None)
    load_batch = each.task.batch_loader(each.task_options) if stack.can_batch(each) else None
    group: EnvRunner
    if load_batch:
        batch = VectorBatch(num_envs)
        group = ThreadRunner(stack.build(load_batch(batch, max(workers, 1)), each), batch)
    else:
        embedder = each.embed and Embedder(each.embed)
        if each.embed and embedder:
            each = dataclasses.replace(each, embed=each.embed._replace(model=RemoteModel(embedder)))
        build = functools.partial(_build, each)
        group = ProcessRunner(
            registry.with_registrations(build) if workers else build, num_envs, workers, embedder
        )
    envs = VectorEnv(group, num_envs, mode, resolved.seed)
    set_recipe(envs, resolved.recipe())
    return DmVectorEnv(envs) if resolved.api == "dm_env" else envs


def _gymnasium_side(env: Any) -> Any:
    inner = env.env if isinstance(env, DmEnvApi) else env
    if not isinstance(inner, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise TypeError(f"Expected an env from envwrap; got {env!r}.")
    return inner


def recipe(env: Any) -> dict[str, Any]:
    """A JSON-ready dict such that `make(**recipe)` builds the same stack, less `seed` and `record`."""
    return recipe_of(_gymnasium_side(env))


def snapshot(env: Any) -> Any:
    """A picklable value with the whole state: simulator, model changes, random state and every wrapper's.

    A vector env gives a list with one for each env.
    """
    inner = _gymnasium_side(env)
    return snapshots.take_snapshot(inner) if isinstance(inner, gymnasium.Env) else _vector(inner)._snapshot()


def restore(env: Any, snapshot: Any) -> Any:
    """Return to a snapshot of any env of the same recipe, and give its observation.

    A vector env takes a list of snapshots, or one for all its envs.
    """
    inner = _gymnasium_side(env)
    return (
        snapshots.restore(inner, snapshot)
        if isinstance(inner, gymnasium.Env)
        else _vector(inner)._restore(snapshot)
    )


def expert(env: Any) -> Callable[[Any, Any], Any]:
    """The task's scripted policy, called as `policy(obs, info)`. It acts in this env's own space."""
    inner = _gymnasium_side(env)
    return StackExpert(inner) if isinstance(inner, gymnasium.Env) else _vector(inner)._expert()


def _vector(envs: Any) -> VectorEnv:
    if not isinstance(envs, VectorEnv):
        raise TypeError(
            f"{type(envs).__name__} was not made by envwrap.make_vec. For a wrapper, pass `.unwrapped`."
        )
    return envs
