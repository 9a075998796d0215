"""The names of tasks and wrappers: built in, registered by the user, or offered by an entry point."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import gymnasium

from envwrap.backends.catalog import aliases, built_in_tasks, hint
from envwrap.backends.gymnasium import ids
from envwrap.core.checks import unknown_name_error
from envwrap.core.plugins import check_new_name, entry_points
from envwrap.core.task import Factory, TaskSpec
from envwrap.core.task import keyword_names as keyword_names
from envwrap.options import OPTIONS
from envwrap.workers.registries import with_registries

_WRAPPER_NAMES = """action_chunk action_dtype action_repeat clip_action episode_statistics flatten_observation
    frame_stack normalize_action normalize_observation normalize_reward observation_dtype one_hot_action
    pixels prompt_reward recorder time_limit"""
BUILT_IN_WRAPPERS = {name: name.title().replace("_", "") for name in _WRAPPER_NAMES.split()}
"""The class in `envwrap.wrappers` of each name, such as `FrameStack` for "frame_stack"."""

user_tasks: dict[str, TaskSpec] = {}
user_wrappers: dict[str, Factory] = {}
listeners: list[Callable[[str], None]] = []
"""Each is called with the name of every task that is registered."""


def load_factory(factory: Factory) -> Callable[..., Any]:
    """Return a factory as a callable, importing it if it is given as "module:name"."""
    loaded: Callable[..., Any] = pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
    return loaded


def _named_keywords(factory: Callable[..., Any]) -> list[str]:
    """Return the keywords that a factory asks for by name: as parameters, or as in `kwargs.get("name")`."""
    names = list(inspect.signature(factory).parameters)
    if keyword_names(factory) is None:
        target: Any = factory.func if isinstance(factory, functools.partial) else factory
        if not inspect.isroutine(target):
            target = target.__init__ if inspect.isclass(target) else target.__call__
        code = getattr(inspect.unwrap(target), "__code__", None)
        names += [value for value in code.co_consts if isinstance(value, str)] if code else []
    return names


class FactoryTask(TaskSpec):
    """A task that a user's factory builds. The task of an env that was passed to `wrap` has the name ""."""

    is_users = True

    def __init__(self, name: str, factory: Factory) -> None:
        self.name, self._factory = name, factory

    def option_names(self) -> list[str] | None:
        return keyword_names(load_factory(self._factory))

    def parameter_names(self) -> list[str]:
        names = _named_keywords(load_factory(self._factory))
        # Through **kwargs a factory may pass `task_kwargs` on, so `load` has to decide.
        return [*names, "task_kwargs"] if self.option_names() is None else names

    def asks_for(self, keyword: str) -> bool:
        """Return whether the factory asks for a keyword by name, and does not only take it in **kwargs."""
        return keyword in _named_keywords(load_factory(self._factory))

    def load(self, options: dict[str, Any]) -> object:
        """Call the factory. One with **kwargs that does not name `task_kwargs` gets that dict's entries.

        If it refuses one of them, it gets the dict whole. Since 0.1, programs pass it on to dm_control so.
        """
        factory = load_factory(self._factory)
        if "task_kwargs" not in options or self.asks_for("task_kwargs"):
            return factory(**options)
        others = dict(options)
        entries = others.pop("task_kwargs")
        entries = {} if entries is None else OPTIONS["task_kwargs"].checked("task_kwargs", entries)
        try:
            return factory(**others, **entries)
        except TypeError as error:
            if not any(f"unexpected keyword argument {name!r}" in str(error) for name in entries):
                raise
            return factory(**options)


def _tasks() -> dict[str, TaskSpec]:
    """Return all tasks by name. A built-in one hides a registered one, which hides a plug-in."""
    plugged = {name: FactoryTask(name, factory) for name, factory in entry_points("tasks").items()}
    return {**plugged, **user_tasks, **built_in_tasks()}


def _wrappers() -> dict[str, Factory]:
    built_in = {name: f"envwrap.wrappers:{member}" for name, member in BUILT_IN_WRAPPERS.items()}
    return {**entry_points("wrappers"), **user_wrappers, **built_in}


def names(prefix: str = "") -> list[str]:
    """List the names of tasks. No simulator is imported.

    Args:
        prefix: List only the names that begin with this, such as "dmc_walker". "gym:" lists Gymnasium's
            ids, and "gym:<module>:" imports that module first.

    Returns:
        The names of built-in and registered tasks, sorted.
    """
    if prefix.startswith(ids.PREFIX):
        return ids.names(prefix)
    return sorted(name for name, task in _tasks().items() if task.listed and name.startswith(prefix))


def find_task(name: str) -> TaskSpec:
    """Return the task of a name or an alias, or raise a ValueError that lists the nearest names."""
    if not isinstance(name, str):
        raise TypeError(f"Expected a task's name; got {name!r}. For an env, use envwrap.wrap.")
    if name.startswith(ids.PREFIX):
        return ids.find_task(name)
    tasks = _tasks()
    if (name := aliases().get(name, name)) not in tasks:
        if name in gymnasium.registry:
            raise ValueError(f'Unknown task {name!r}. For that Gymnasium id, write "{ids.PREFIX}{name}".')
        raise ValueError(f"{unknown_name_error('task', name, tasks)} {hint(name)}".rstrip())
    return tasks[name]


def find_wrapper(name: str) -> Callable[..., Any]:
    """Return the factory of a named wrapper, or raise a ValueError that lists the nearest names."""
    if name not in _wrappers():
        raise unknown_name_error("wrapper", name, _wrappers())
    return load_factory(_wrappers()[name])


def name_of_wrapper(factory: Callable[..., Any]) -> str | None:
    """Return the name under which a wrapper is built in or registered, or None."""
    built_in = {name: find_wrapper(name) for name in BUILT_IN_WRAPPERS}
    return next((name for name, known in (built_in | user_wrappers).items() if known is factory), None)


def with_registrations(build: Callable[[], Any]) -> Callable[[], Any]:
    """Return `build` for a worker process, where it first registers all that the user has registered here."""
    registries = f"{__name__}:user_tasks", f"{__name__}:user_wrappers", "gymnasium:registry"
    return with_registries(registries, build)


def _check_factory(factory: Factory) -> Factory:
    """Return a factory in a form that a worker process can use."""
    if not callable(factory) and not isinstance(factory, str):
        raise TypeError(f'Expected a callable or "module:name"; got {factory!r}.')
    # A worker process has its own __main__.
    return load_factory(factory) if str(factory).startswith("__main__:") else factory


def register(
    name: str,
    factory: Factory,
    *,
    obs_type: str | None = None,
    time_limit: float | None = None,
    normalize_actions: bool = False,
    expert: Factory | None = None,
) -> None:
    """Add a task of your own, so that `make`, `make_vec`, `collect` and `evaluate` know it by name.

    Args:
        name: Letters, digits, "_", "." and "-". Registering a name again replaces the task.
        factory: Called with the task's keywords, it returns a Gymnasium or dm_env environment.
            "module:name" imports it at first use.
        obs_type: The task's default for this option of `make`. None leaves the observation as it is.
        time_limit: The task's default for this option of `make`.
        normalize_actions: The task's default for this option of `make`.
        expert: Called once in each episode with the env that `factory` returned, it returns that episode's
            `policy(obs, info)`. The policy sees that env's own observations and gives that env's own actions,
            whatever wrappers `make` adds. It may be "module:name" too.

    Raises:
        ValueError: The name is malformed or is a built-in task's, or a default is wrong.
        TypeError: `factory` or `expert` is neither callable nor text.
    """
    check_new_name(name, is_built_in=name in built_in_tasks() or name in aliases())
    task = FactoryTask(name, _check_factory(factory))
    task.expert = None if expert is None else _check_factory(expert)
    if normalize_actions in (0, 1):  # 0.1 took these numbers here
        normalize_actions = bool(normalize_actions)
    defaults = {"obs_type": obs_type, "time_limit": time_limit, "normalize_actions": normalize_actions}
    for option, value in defaults.items():
        if value is not None:
            setattr(task, option, OPTIONS[option].checked(option, value))
    user_tasks[name] = task
    for listener in listeners:
        listener(name)


def register_wrapper(name: str, factory: Factory) -> None:
    """Name a wrapper of your own, so that `wrappers=`, recipes and recordings can refer to it.

    Args:
        name: Letters, digits, "_", "." and "-". Registering a name again replaces the wrapper.
        factory: A class or function that is called as `factory(env, **kwargs)` and returns a Gymnasium env.
            "module:name" imports it at first use.

    Raises:
        ValueError: The name is malformed or is a built-in wrapper's.
        TypeError: `factory` is neither callable nor text.
    """
    check_new_name(name, is_built_in=name in BUILT_IN_WRAPPERS)
    user_wrappers[name] = _check_factory(factory)
