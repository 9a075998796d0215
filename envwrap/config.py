"""From the keywords that a user gave to a checked configuration, and from that to a recipe."""

import json
import math
import os
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from envwrap import registry
from envwrap.core.checks import unknown_name_error
from envwrap.core.task import TaskSpec
from envwrap.core.variations import RGB_ONLY
from envwrap.embed.settings import EMBED_OPTIONS, EmbedSettings, embed_settings
from envwrap.options import OPTIONS, Stage, options_at
from envwrap.wrappers.recipes import NoRecipeError, Recipe

# The options of version 0.1; never add to them. A later option stays out of a recipe while it has its
# default, so that stored snapshots and collections still fit, and never takes a keyword from a user's task.
_FIRST_OPTIONS = frozenset(
    "obs_type img_size cameras channels_last renderer render_size action_repeat frame_stack time_limit "  # noqa: SIM905
    "normalize_actions normalize_obs normalize_reward dtype api wrappers record record_every record_obs seed "
    "embed embed_weights embed_device embed_precision embed_size embed_stride embed_deferred "
    "embed_batch_size".split()
)
# A recipe may be given to `make_vec` or `gymnasium.make`, which would take these keywords as their own.
_CALLERS_KEYWORDS = frozenset({"num_envs", "workers", "autoreset_mode", "render_mode"})
_WRAPPER_OPTIONS = ("wrappers", "inner_wrappers")


class WrapperSpec(NamedTuple):
    """One entry of `wrappers` or `inner_wrappers`. An unregistered callable has no name."""

    name: str | None
    factory: Callable[..., Any]
    arguments: dict[str, Any]


class EnvConfig(types.SimpleNamespace):
    """The configuration of one stack: an attribute for each option, checked, with the defaults filled in."""

    task: TaskSpec
    task_options: dict[str, Any]
    """All keywords for the task, whether they came in `task_kwargs` or beside `make`'s options."""
    task_kwargs: Mapping[str, Any]
    """Those of them that came in `task_kwargs`."""
    given: frozenset[str]
    """The options that the caller gave a value, even if that was the default."""
    embedding: EmbedSettings | None
    """`embed` and the options that begin with it, together."""
    wrappers: tuple[WrapperSpec, ...]
    inner_wrappers: tuple[WrapperSpec, ...]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some attributes changed. They are not checked."""
        return type(self)(**vars(self) | changes)

    @property
    def scales_by_bounds(self) -> bool:
        """Whether [-1, 1] is mapped onto the action space's bounds.

        With a dataset's range the task's default holds, since the dataset was recorded in those units.
        """
        by_dataset = isinstance(self.normalize_actions, str)
        return bool(self.task.normalize_actions if by_dataset else self.normalize_actions)

    def inside_recorder(self) -> Self:
        """Return the configuration of the layers that the recorder wraps."""
        outer = {name: OPTIONS[name].default for name in options_at(Stage.OUTER)}
        return self.replace(normalize_actions=self.scales_by_bounds, **outer)

    def states_only(self) -> Self:
        """Return `inside_recorder()` with states as the observation.

        Its cameras and sizes stay, so that a replay can render what the agent saw.
        """
        return self.inside_recorder().replace(obs_type="states", embedding=None, inner_wrappers=())

    def arguments(self) -> dict[str, Any]:
        """Return the keywords with which `make` builds this stack again, but no seed or recorder."""
        own = {
            name: getattr(self, name)
            for name in options_at(Stage.DYNAMICS, Stage.OBSERVATION, Stage.OUTER)
            if name not in (*EMBED_OPTIONS, "task_kwargs")
            and (name in _FIRST_OPTIONS or getattr(self, name) != OPTIONS[name].default)
        }
        for option in own.keys() & _WRAPPER_OPTIONS:
            own[option] = [
                (name or factory, keywords) for name, factory, keywords in own[option] if name != "recorder"
            ]
        own |= self.embedding.arguments() if self.embedding else {}
        # The task's keywords stand beside the options, as in 0.1, unless they would not reach the task.
        taken = {"name", *_options_of(self.task, self.task_options)}
        taken |= _CALLERS_KEYWORDS.intersection(self.task_kwargs)
        for name, value in self.task_options.items():
            (own.setdefault("task_kwargs", {}) if name in taken else own)[name] = value
        return {"name": self.task.name, **own}

    def recipe(self) -> dict[str, Any]:
        """Return `arguments()` as plain JSON values, or raise a NoRecipeError that says why it cannot."""
        if not self.task.name:
            raise NoRecipeError(
                "it was built by envwrap.wrap, around an env that has no name. Use envwrap.register"
            )
        if self.embedding and self.embedding.source is None:
            raise NoRecipeError("its video model is an object that has no name")
        for name, factory, _ in (*self.inner_wrappers, *self.wrappers):
            if name is None:
                raise NoRecipeError(
                    f"the wrapper {factory!r} is an unregistered callable. Use envwrap.register_wrapper"
                )
        limit = {"time_limit": "inf"} if self.time_limit == math.inf else {}
        try:
            plain: dict[str, Any] = json.loads(json.dumps(self.arguments() | limit, default=_as_json))
        except TypeError as error:
            raise NoRecipeError(str(error)) from None
        return plain

    def recipe_with_rules(self) -> Recipe | NoRecipeError:
        """Return the recipe with its rules for recordings and snapshots, or the reason for having none."""
        try:
            recipe = self.recipe()
        except NoRecipeError as error:
            return error.with_traceback(None)
        own = [name for name in _options_of(self.task, self.task_options) if name in recipe]
        windows = self.task.window_options
        stored = {
            name: OPTIONS[name].default if name in own and not OPTIONS[name].in_recordings else value
            for name, value in recipe.items()
            if name not in windows or bool(value) != windows[name]
        }
        ignored = {*windows, *(name for name in own if not OPTIONS[name].in_snapshots)}
        if self.task.is_users and self.renderer != "fast" and "renderer" not in self.given:
            ignored.add("renderer")  # the factory's choice, for which snapshots of 0.1 say "fast"
        return Recipe(recipe, stored, ignored)


def _as_json(value: object) -> Any:
    """Convert a path, a NumPy number or a dtype for `json.dumps`."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    raise TypeError(f"JSON cannot hold the option {value!r}")


def _options_of(task: TaskSpec, keywords: Mapping[str, Any]) -> list[str]:
    """Return the options that `make` takes for this task: all but the later ones that the task has itself."""
    later = (OPTIONS.keys() - _FIRST_OPTIONS) & keywords.keys()
    claimed = later & set(task.parameter_names()) if later else set()  # asking may import the task
    return [name for name in OPTIONS if name not in claimed]


def _wrapper_spec(wrapper: str | Callable[..., Any], keywords: dict[str, Any]) -> WrapperSpec:
    """Look a wrapper up by its name, or its name by the wrapper, and check the names of its keywords."""
    if isinstance(wrapper, str):
        spec = WrapperSpec(wrapper, registry.find_wrapper(wrapper), keywords)
    else:
        spec = WrapperSpec(registry.name_of_wrapper(wrapper), wrapper, keywords)
    known = registry.keyword_names(spec.factory) if keywords else None
    for name in keywords:
        if known is not None and name not in known[1:]:
            raise unknown_name_error(f"option of the wrapper {wrapper}:", name, known[1:])
    return spec


def _unknown_option_error(name: str, known: Sequence[str]) -> ValueError:
    """Return the error for an unknown keyword, with envwrap's name for it if it is another library's."""
    for ours, option in OPTIONS.items():
        if name in option.other_names:
            return ValueError(f"Unknown option {name!r}. In envwrap it is {ours}: {option.meaning}")
    return unknown_name_error("option", name, known)


def _task_options(
    task: TaskSpec, beside: dict[str, Any], task_kwargs: dict[str, Any], also: Sequence[str]
) -> dict[str, Any]:
    """Join the task's keywords from both places, and refuse those that it does not take."""
    known = task.option_names() if beside or task_kwargs else None
    for name in beside:
        if known is not None and name not in known:
            raise _unknown_option_error(name, [*OPTIONS, *known, *also])
    for name, value in task_kwargs.items():
        if known is not None and name not in known:
            raise unknown_name_error("keyword in task_kwargs:", name, known)
        if beside.get(name) is not None and not np.array_equal(beside[name], value):
            raise ValueError(
                f"{name} is {value!r} in task_kwargs, but {beside[name]!r} beside it. Give it once."
            )
    return beside | task_kwargs


def resolve(task: TaskSpec, keywords: Mapping[str, Any], also: Sequence[str] = ()) -> EnvConfig:
    """Check `make`'s keywords for a task, and fill in the defaults.

    `also` names the caller's own keywords, as hints for a misspelt one.
    """
    ours = _options_of(task, keywords)
    given = {
        name: OPTIONS[name].checked(name, keywords[name]) for name in ours if keywords.get(name) is not None
    }
    beside = {name: value for name, value in keywords.items() if name not in ours}
    task_kwargs = given.pop("task_kwargs", {})
    task_options = _task_options(task, beside, task_kwargs, also)

    defaults = {name: option.default for name, option in OPTIONS.items()}
    defaults |= {name: getattr(task, name) for name, option in OPTIONS.items() if option.per_task}
    if given.get("image_types", RGB_ONLY) != RGB_ONLY and task.obs_type not in ("pixels", "both"):
        given.setdefault("obs_type", "pixels")
    if given.get("distractions") or given.get("image_types", RGB_ONLY) != RGB_ONLY:
        given.setdefault("renderer", "fast")  # an env's own `render` would give neither
    obs_type = given.get("obs_type", task.obs_type)
    if obs_type == "dict" and task.dict_img_size:
        defaults["img_size"] = task.dict_img_size
    if "img_size" in given and obs_type not in ("pixels", "both"):
        # With no pixels to observe, a size is meant for `render`.
        given.setdefault("render_size", given["img_size"])
    values: dict[str, Any] = defaults | task.defaults(task_options) | given | {"task_kwargs": task_kwargs}

    embed = [values.pop(name) for name in EMBED_OPTIONS]
    for name in _WRAPPER_OPTIONS:
        values[name] = tuple(_wrapper_spec(*pair) for pair in values[name])
    if any(spec.name == "recorder" for spec in values["inner_wrappers"]):
        raise ValueError("inner_wrappers cannot hold a recorder. Use record, which saves what they return.")
    values["embedding"] = embed_settings(*embed) if "embed" in given else None
    return EnvConfig(**values, task=task, task_options=task_options, given=frozenset(given))
