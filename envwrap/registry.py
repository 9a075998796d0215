"""Names of tasks and wrappers."""

import functools
import importlib.metadata
import inspect
import pkgutil
import re
from collections.abc import Callable
from typing import Any

from envwrap.backends.catalog import aliases, built_in_tasks
from envwrap.core.checks import check_int, unknown_name_error
from envwrap.core.task import TaskSpec
from envwrap.workers.registries import with_registries

Factory = Callable[..., Any] | str
"""A callable, or "module:name" to import one when it is needed."""

BUILT_IN_WRAPPERS = {
    "action_chunk": "ActionChunk",
    "action_dtype": "ActionDtype",
    "action_repeat": "ActionRepeat",
    "clip_action": "ClipAction",
    "episode_statistics": "EpisodeStatistics",
    "flatten_observation": "FlattenObservation",
    "frame_stack": "FrameStack",
    "normalize_action": "NormalizeAction",
    "normalize_observation": "NormalizeObservation",
    "normalize_reward": "NormalizeReward",
    "observation_dtype": "ObservationDtype",
    "one_hot_action": "OneHotAction",
    "pixels": "Pixels",
    "prompt_reward": "PromptReward",
    "recorder": "Recorder",
    "time_limit": "TimeLimit",
}
OBS_TYPES = ("states", "pixels", "both", "dict")

user_tasks: dict[str, TaskSpec] = {}
user_wrappers: dict[str, Factory] = {}
listeners: list[Callable[[str], None]] = []
"""Each is told the name of every task that is registered."""


def _resolve(factory: Factory) -> Callable[..., Any]:
    resolved: Callable[..., Any] = pkgutil.resolve_name(factory) if isinstance(factory, str) else factory
    return resolved


def keyword_names(function: Callable[..., Any]) -> list[str] | None:
    """None if it takes any keyword."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]


class _UserTask(TaskSpec):
    def __init__(self, name: str, factory: Factory) -> None:
        self.name, self._factory = name, factory

    def option_names(self) -> list[str] | None:
        return keyword_names(_resolve(self._factory))

    def load(self, options: dict[str, Any]) -> Any:
        return _resolve(self._factory)(**options)


@functools.cache
def _plug_ins(kind: str) -> dict[str, str]:
    return {point.name: point.value for point in importlib.metadata.entry_points(group=f"envwrap.{kind}")}


def _tasks() -> dict[str, TaskSpec]:
    plugged = {name: _UserTask(name, factory) for name, factory in _plug_ins("tasks").items()}
    return {**plugged, **user_tasks, **built_in_tasks()}


def _wrappers() -> dict[str, Factory]:
    built_in = {name: f"envwrap.wrappers:{member}" for name, member in BUILT_IN_WRAPPERS.items()}
    return {**_plug_ins("wrappers"), **user_wrappers, **built_in}


def names(prefix: str = "") -> list[str]:
    """The names of tasks, sorted. No simulator is imported."""
    return sorted(name for name, task in _tasks().items() if task.listed and name.startswith(prefix))


def find_task(name: str) -> TaskSpec:
    if not isinstance(name, str):
        raise TypeError(f"Expected a task's name; got {name!r}. For an env, use envwrap.wrap.")
    tasks = _tasks()
    if (name := aliases().get(name, name)) not in tasks:
        raise unknown_name_error("task", name, tasks)
    return tasks[name]


def find_wrapper(name: str) -> Callable[..., Any]:
    if name not in _wrappers():
        raise unknown_name_error("wrapper", name, _wrappers())
    return _resolve(_wrappers()[name])


def name_of_wrapper(factory: Callable[..., Any]) -> str | None:
    built_in = {name: find_wrapper(name) for name in BUILT_IN_WRAPPERS}
    return next((name for name, known in {**built_in, **user_wrappers}.items() if known is factory), None)


def with_registrations(build: Callable[[], Any]) -> Callable[[], Any]:
    """`build` for a worker process, which first registers there what the user has here."""
    return with_registries(
        (f"{__name__}:user_tasks", f"{__name__}:user_wrappers", "gymnasium:registry"), build
    )


def _checked_entry(name: str, factory: Factory, reserved: bool) -> Factory:
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise ValueError(f"A name is made of letters, digits, '_', '.' and '-'; got {name!r}.")
    if reserved:
        raise ValueError(f"{name!r} is one of envwrap's own names.")
    if not callable(factory) and not isinstance(factory, str):
        raise TypeError(f'Expected a callable or "module:name"; got {factory!r}.')
    # A worker process has its own __main__.
    return _resolve(factory) if str(factory).startswith("__main__:") else factory


def register(
    name: str,
    factory: Factory,
    *,
    obs_type: str | None = None,
    time_limit: int | None = None,
    normalize_actions: bool = False,
) -> None:
    """Add a task. `factory(**task_options)` gives a Gymnasium or dm_env environment.

    The keywords are the task's defaults for those options. Registering a name again replaces it.
    """
    factory = _checked_entry(name, factory, reserved=name in built_in_tasks() or name in aliases())
    if obs_type not in (None, *OBS_TYPES):
        raise unknown_name_error("obs_type", obs_type, OBS_TYPES)
    task = _UserTask(name, factory)
    task.obs_type, task.normalize_actions = obs_type, normalize_actions
    task.time_limit = None if time_limit is None else check_int("time_limit", time_limit)
    user_tasks[name] = task
    for listener in listeners:
        listener(name)


def register_wrapper(name: str, factory: Factory) -> None:
    """Name a wrapper, for `wrappers=` and for recipes. `factory(env, **kwargs)` gives a Gymnasium env."""
    factory = _checked_entry(name, factory, reserved=name in BUILT_IN_WRAPPERS)
    user_wrappers[name] = factory
