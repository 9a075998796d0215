"""The public calls that build envs, and those that read and set their state."""

import copy
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, overload

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from envwrap import registry, stack, vectorize
from envwrap.config import EnvConfig, resolve
from envwrap.core.checks import check_int
from envwrap.core.simulator import Env
from envwrap.options import MakeOptions, takes_options
from envwrap.vector.autoreset import autoreset_mode_of
from envwrap.vector.dm_env_api import DmVectorEnv
from envwrap.vector.vector_env import VectorEnv
from envwrap.wrappers import snapshots
from envwrap.wrappers.dm_env_api import DmEnv, DmEnvApi
from envwrap.wrappers.experts import StackExpert
from envwrap.wrappers.goals import goal_warning
from envwrap.wrappers.recipes import NoRecipeError, require_recipe, set_recipe


def _configure(name: str, options: dict[str, Any], also: Sequence[str] = ()) -> EnvConfig:
    """Check the options for a named task, and that this machine can render what they ask for."""
    config = resolve(registry.find_task(name), options, also)
    config.task.check_renderer(config.task_options, config.renderer, config.obs_type)
    return config


def _build(config: EnvConfig, around_dynamics: Callable[[Env], Env] | None = None) -> Env:
    """Load a task's backend, and wrap it as `stack.build` does."""
    backend = config.task.load_for(config.task_options, config.renderer)
    try:
        return stack.build(backend, config, around_dynamics)
    except BaseException:
        if config.task.needs_own_process:  # or the next attempt would find its place taken
            backend.close()
        raise


def _in_api(env: Env, config: EnvConfig) -> Env | DmEnv:
    """Return a new stack in the API that was asked for, after any warning about it."""
    if warning := goal_warning(env):
        warnings.warn(warning, stacklevel=3)
    return DmEnv(env) if config.api == "dm_env" else env


# In each set of overloads, the first shows the options to editors and the second lets a task's keywords pass.
@overload
def make(name: str, *, api: Literal["gymnasium"] = ..., **options: Unpack[MakeOptions]) -> Env: ...
@overload
def make(name: str, *, api: Literal["gymnasium"] = ..., **options: Any) -> Env: ...
@overload
def make(name: str, *, api: Literal["dm_env"], **options: Any) -> DmEnv: ...
@takes_options
def make(name: str, **options: Any) -> Env | DmEnv:
    """Build a task with its stack of wrappers.

    An option that is given as None takes its default. `docs/guides/options.md` says more.

    Args:
        name: A task, such as "dmc_walker_walk". `envwrap.names()` lists them.
        **options: Any other keyword goes to the task.

    Returns:
        A `gymnasium.Env`, or a `dm_env.Environment` with `api="dm_env"`.

    Raises:
        ValueError: The name or a keyword is unknown, or a value is wrong.
        ImportError: The task needs a library that is not installed.
    """
    config = _configure(name, options)
    return _in_api(_build(config), config)


@overload
def wrap(env: Any, *, api: Literal["gymnasium"] = ..., **options: Unpack[MakeOptions]) -> Env: ...
@overload
def wrap(env: Any, *, api: Literal["dm_env"], **options: Unpack[MakeOptions]) -> DmEnv: ...
@takes_options
def wrap(env: Any, **options: Any) -> Env | DmEnv:
    """Put `make`'s stack of wrappers around an env that you have built.

    By default the observation keeps its structure, actions are clipped but not scaled, and no time limit is
    added. An env from `make` keeps its renderer, camera and render size, unless you give others.

    Args:
        env: A Gymnasium or dm_env environment.
        **options: No other keyword is taken.

    Returns:
        A `gymnasium.Env`, or a `dm_env.Environment` with `api="dm_env"`. It has no recipe.

    Raises:
        ValueError: A keyword is unknown, a value is wrong, or the env cannot give what is asked for.
        TypeError: `env` is not an environment.
    """
    backend = env.env if isinstance(env, DmEnv) else env
    config = resolve(registry.FactoryTask("", lambda: backend), options)
    return _in_api(_build(config), config)


@overload
def make_vec(
    name: str | Sequence[str],
    num_envs: int,
    *,
    autoreset_mode: str | AutoresetMode | None = ...,
    workers: int | None = ...,
    api: Literal["gymnasium"] = ...,
    **options: Unpack[MakeOptions],
) -> VectorEnv: ...
@overload
def make_vec(
    name: str | Sequence[str], num_envs: int, *, api: Literal["gymnasium"] = ..., **options: Any
) -> VectorEnv: ...
@overload
def make_vec(
    name: str | Sequence[str], num_envs: int, *, api: Literal["dm_env"], **options: Any
) -> DmVectorEnv: ...
@takes_options
def make_vec(
    name: str | Sequence[str],
    num_envs: int,
    *,
    autoreset_mode: str | AutoresetMode | None = "next_step",
    workers: int | None = None,
    **options: Any,
) -> VectorEnv | DmVectorEnv:
    """Build many envs that step together. Env i equals `make(name, seed=seed + i)`.

    They run on threads if the task and every wrapper can serve a batch, and in worker processes otherwise.
    `task_kwargs` may be a list, with a dict for each env or for each name.

    Args:
        name: A task, such as "dmc_walker_walk", or a list of tasks. Env i then runs `name[i % len(name)]`,
            and flat states and actions are padded with zeros to the longest.
        num_envs: How many envs.
        autoreset_mode: When an env is reset after its episode: "next_step", "same_step" or "disabled".
        workers: How many threads or processes. None is one a core, and 0 keeps all in the calling thread.
        **options: Any other keyword goes to the task.

    Returns:
        A `gymnasium.vector.VectorEnv`, or a batched `dm_env.Environment` with `api="dm_env"`.

    Raises:
        ValueError: The name or a keyword is unknown, a value is wrong, or the tasks' spaces do not fit.
        ImportError: The task needs a library that is not installed.
    """
    num_envs = check_int("num_envs", num_envs)
    mode = autoreset_mode_of(AutoresetMode.NEXT_STEP if autoreset_mode is None else autoreset_mode)
    configure = functools.partial(_configure, also=("autoreset_mode", "workers"))
    groups = vectorize.configure_envs(name, num_envs, options, configure)
    config = groups[0][0]
    if config.api == "dm_env" and mode is not AutoresetMode.NEXT_STEP:
        raise ValueError('dm_env resets on the step after the last, so it needs autoreset_mode="next_step".')
    task_indices = np.arange(num_envs) % len(vectorize.task_names(name, num_envs))
    runner = vectorize.start_envs(groups, workers, _build)
    envs = VectorEnv(runner, task_indices, mode, config.seed, use_thread=workers != 0)
    several = NoRecipeError("its envs differ in their tasks or in their task_kwargs")
    set_recipe(envs, config.recipe_with_rules() if len(groups) == 1 else several)
    if warning := runner.description.warning:
        warnings.warn(warning, stacklevel=2)
    return DmVectorEnv(envs) if config.api == "dm_env" else envs


def recipe(env: object) -> dict[str, Any]:
    """Return the keywords with which `make` builds the same stack again.

    Args:
        env: An env from `make` or `make_vec`.

    Returns:
        A JSON-ready dict for `make(**recipe)`. It leaves out the seed and the options for recording.

    Raises:
        ValueError: The env has no recipe, as when it came from `wrap`. The message says why.
    """
    return copy.deepcopy(require_recipe(_in_gymnasium_api(env)).keywords)


def snapshot(env: object) -> Any:
    """Save an env's whole state: the simulator, changes to its model, the random state and every wrapper.

    Args:
        env: An env from `make`, `wrap` or `make_vec`.

    Returns:
        A value for `restore`, which may be pickled and stored. A vector env gives a list: one for each env.

    Raises:
        gymnasium.error.ResetNeeded: The env has not been reset, or its last step failed.
        TypeError: A layer has no `state_dict`, and its attributes cannot be pickled.
    """
    inner = _in_gymnasium_api(env)
    return snapshots.take_snapshot(inner) if isinstance(inner, gymnasium.Env) else _ours(inner)._snapshot()


def restore(env: object, snapshot: Any) -> Any:
    """Set an env to a saved state. From there on it gives exactly what the saved env would.

    Args:
        env: An env of the same recipe as the one that was saved.
        snapshot: A value from `snapshot`. A vector env takes a list of them, or one for all its envs.

    Returns:
        The observation of that state.

    Raises:
        ValueError: The snapshot is of another recipe or stack. The env is left as it was.
        TypeError: The value is not a snapshot.
    """
    inner = _in_gymnasium_api(env)
    if isinstance(inner, gymnasium.Env):
        return snapshots.restore(inner, snapshot)
    return _ours(inner)._restore(snapshot)


def expert(env: object) -> Callable[[Any, Any], Any]:
    """Return the task's expert policy.

    Args:
        env: An env from `make` or `make_vec`.

    Returns:
        A function that is called as `policy(obs, info)` and gives an action in this env's action space.

    Raises:
        ValueError: The task has no expert, or a wrapper changes actions in a way that cannot be undone.
    """
    inner = _in_gymnasium_api(env)
    return StackExpert(inner) if isinstance(inner, gymnasium.Env) else _ours(inner)._expert()


def _in_gymnasium_api(env: object) -> Env | gymnasium.vector.VectorEnv[Any, Any, Any]:
    """Return an env itself, or the Gymnasium env behind envwrap's dm_env interface."""
    inner = env.env if isinstance(env, DmEnvApi) else env
    if not isinstance(inner, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise TypeError(f"Expected an env from envwrap; got {env!r}.")
    return inner


def _ours(envs: object) -> VectorEnv:
    """Return a vector env if `make_vec` made it, and raise otherwise."""
    if not isinstance(envs, VectorEnv):
        raise TypeError(
            f"{type(envs).__name__} was not made by envwrap.make_vec. For a wrapper, pass `.unwrapped`."
        )
    return envs
