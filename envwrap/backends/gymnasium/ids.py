"""Task names of the form "gym:<id>", which stand for the ids in Gymnasium's registry."""

import importlib
import inspect
import math
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs import registration

from envwrap.backends.gymnasium.adapt import adapt, drawing_with
from envwrap.core.checks import check_int, unknown_name_error
from envwrap.core.simulator import Env
from envwrap.core.task import TaskSpec, keyword_names

PREFIX = "gym:"
_KEYWORDS_OF_MAKE = ("max_episode_steps", "disable_env_checker")


def module_of(name: str) -> str:
    """Return the module that a task's name has envwrap import, as "gym:module:id" does, or an empty text."""
    return name.removeprefix(PREFIX).rpartition(":")[0] if name.startswith(PREFIX) else ""


def _import_module_of(name: str) -> tuple[str, str]:
    """Import the module in "gym:module:id", if there is one. Return the part before the id, and the id."""
    env_id = name.rpartition(":")[2]
    if module := module_of(name):
        if not all(part.isidentifier() for part in module.split(".")):
            raise ValueError(f'{name!r} is not of the form "gym:<id>" or "gym:<module>:<id>".')
        with warnings.catch_warnings():  # a worker has been sent the ids that this import registers
            warnings.filterwarnings("ignore", ".*Overriding environment")
            importlib.import_module(module)
    return name.removesuffix(env_id), env_id


def names(prefix: str) -> list[str]:
    """Return the names that begin with a prefix such as "gym:Half" or "gym:ogbench:cube"."""
    head, start = _import_module_of(prefix)
    return sorted(
        head + env_id
        for env_id, spec in gymnasium.registry.items()
        if env_id.startswith(start) and spec.entry_point is not None
    )


def find_task(name: str) -> "GymTask":
    """Return the task of a name that begins with "gym:". An id without a version gets the latest."""
    head, env_id = _import_module_of(name)
    if env_id not in gymnasium.registry:
        versions = {
            spec.version: spec.id
            for spec in gymnasium.registry.values()
            if spec.id == f"{env_id}-v{spec.version}" and spec.version is not None
        }
        if not versions:
            error = unknown_name_error("Gymnasium id", env_id, gymnasium.registry)
            hint = f' If importing a module registers it, write "gym:<module>:{env_id}".'
            raise ValueError(f"{error}{hint if head == PREFIX else ''}")
        env_id = versions[max(versions)]
    if gymnasium.registry[env_id].entry_point is None:
        raise ValueError(f"{env_id} is registered only as a vector env, and a task must be one env.")
    return GymTask(head + env_id)


class GymTask(TaskSpec):
    """A Gymnasium id as a task. Its options are the keywords of `gymnasium.make`."""

    render_size = None  # type: ignore[assignment]  # the size of the env's own pictures

    def __init__(self, name: str) -> None:
        self.name = name
        self.time_limit = self._spec().max_episode_steps
        self.endless = self.time_limit is not None

    def _spec(self) -> registration.EnvSpec:
        return gymnasium.registry[_import_module_of(self.name)[1]]

    def _entry_point(self) -> Callable[..., Any]:
        """Return the class or function that makes the env, and import its module if need be."""
        entry_point: Any = self._spec().entry_point
        try:
            return registration.load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(f"{self.name} needs a library: {error}") from error

    def option_names(self) -> list[str] | None:
        own = keyword_names(self._entry_point())
        return own if own is None else [*own, *_KEYWORDS_OF_MAKE]

    def parameter_names(self) -> list[str]:
        return [name for name in inspect.signature(self._entry_point()).parameters if name != "task_kwargs"]

    def defaults(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Make Gymnasium's `max_episode_steps` the default time limit. There, -1 means no limit."""
        if (steps := options.get("max_episode_steps")) is None:
            return {}
        return {"time_limit": math.inf if steps == -1 else check_int("max_episode_steps", steps)}

    def load(self, options: dict[str, Any]) -> Env:
        return self.load_for(options, "fast")

    def load_for(self, options: dict[str, Any], renderer: str) -> Env:
        """Make the env. The stack checks all that it returns, and applies the time limit."""
        keywords = {"disable_env_checker": True, **options, "max_episode_steps": -1}
        entry_point = self._entry_point()
        if self._can_ask_for_images(keywords, getattr(entry_point, "metadata", None)):
            keywords["render_mode"] = "rgb_array"
        env = self._make(keywords, renderer)
        # A function shows its env's metadata only now.
        if env.render_mode is None and self._can_ask_for_images(keywords, env.metadata):
            env.close()
            env = self._make(keywords | {"render_mode": "rgb_array"}, renderer)
        return env

    def _can_ask_for_images(self, keywords: dict[str, Any], metadata: object) -> bool:
        """Return whether the env offers `render_mode="rgb_array"`, and nobody has chosen a mode."""
        if "render_mode" in self._spec().kwargs | keywords or not isinstance(metadata, Mapping):
            return False
        known = self.option_names()
        return "rgb_array" in metadata.get("render_modes", ()) and (known is None or "render_mode" in known)

    def _make(self, keywords: dict[str, Any], renderer: str) -> Env:
        try:
            with drawing_with(renderer):
                env = gymnasium.make(self._spec(), **keywords)
            return adapt(env, renderer, by_id=True)
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(f"{self.name} needs a library: {error}") from error
        except TypeError as error:
            unknown = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if unknown and unknown[1] in keywords:
                message = f"Unknown option {unknown[1]!r}: neither envwrap nor {self.name} takes it."
                raise ValueError(message) from error
            raise
