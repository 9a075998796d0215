"""The options of `make`: their defaults, their checks, and their form in a recipe."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from envwrap import registry
from envwrap.core.checks import (
    CameraId,
    check_bool,
    check_cameras,
    check_image_size,
    check_int,
    unknown_name_error,
)
from envwrap.core.task import TaskSpec
from envwrap.embed.settings import EMBED_OPTIONS, EmbedSettings, embed_settings
from envwrap.wrappers.dtypes import floating_dtype


class WrapperSpec(NamedTuple):
    """An entry of `wrappers`. An unregistered callable has no name."""

    name: str | None
    factory: Callable[..., Any]
    arguments: dict[str, Any]

    @property
    def built_in(self) -> bool:
        return self.name in registry.BUILT_IN_WRAPPERS


@dataclasses.dataclass(frozen=True)
class Options:
    """Checked, with every default filled in."""

    task: TaskSpec
    task_options: dict[str, Any]
    obs_type: str | None
    img_size: tuple[int, int]
    cameras: tuple[CameraId, ...] | None
    channels_last: bool
    renderer: str
    render_size: tuple[int, int]
    action_repeat: int
    frame_stack: int
    time_limit: int | None
    normalize_actions: bool | str
    normalize_obs: bool | str
    normalize_reward: bool
    dtype: str
    embed: EmbedSettings | None
    api: str
    wrappers: tuple[WrapperSpec, ...]
    record: str | None
    record_every: int
    record_obs: str | None
    seed: int | None

    @property
    def scales_by_bounds(self) -> bool:
        """A dataset's range is in the task's default units, in which that dataset was recorded."""
        by_dataset = isinstance(self.normalize_actions, str)
        return self.task.normalize_actions if by_dataset else bool(self.normalize_actions)

    def inside_recorder(self) -> "Options":
        outer: dict[str, Any] = {"normalize_obs": False, "normalize_reward": False, "frame_stack": 1}
        return dataclasses.replace(
            self, normalize_actions=self.scales_by_bounds, wrappers=(), api="gymnasium", **outer
        )

    def states_only(self) -> "Options":
        """Its cameras and sizes stay, so that a replay can draw what the agent saw."""
        return dataclasses.replace(self.inside_recorder(), obs_type="states", embed=None)

    def arguments(self) -> dict[str, Any]:
        """For `make`, less `seed` and recording."""
        return {
            "name": self.task.name,
            **{name: getattr(self, name) for name in _IN_RECIPE},
            **(self.embed.arguments() if self.embed else {}),
            **self.task_options,
            "wrappers": [
                (name or factory, given) for name, factory, given in self.wrappers if name != "recorder"
            ],
        }

    def recipe(self) -> dict[str, Any] | str:
        """Or the reason why there is none."""
        if not self.task.name:
            return "it was built by envwrap.wrap, around an env that has no name. Use envwrap.register"
        if self.embed and self.embed.source is None:
            return "its video model is an object that has no name"
        for layer in self.wrappers:
            if layer.name is None:
                return (
                    f"the wrapper {layer.factory!r} is an unregistered callable. Use envwrap.register_wrapper"
                )
        try:
            plain: dict[str, Any] = json.loads(json.dumps(self.arguments(), default=_plain))
        except TypeError as error:
            return str(error)
        return plain


_FIELDS = [
    field.name for field in dataclasses.fields(Options) if not field.name.startswith(("task", "embed"))
]
_IN_RECIPE = [name for name in _FIELDS if name not in ("record", "record_every", "record_obs", "seed")]
NAMES = [*_FIELDS, *EMBED_OPTIONS]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    raise TypeError(f"JSON cannot hold the option {value!r}")


def _one_of(name: str, value: Any, choices: Sequence[str]) -> Any:
    if value not in choices:
        raise unknown_name_error(name, value, choices)
    return value


def _path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError(f"{name} must be a path; got {value!r}.")
    return str(os.fspath(value))


def _switch_or_path(name: str, value: Any) -> bool | str:
    return _path(name, value) if isinstance(value, str | os.PathLike) else check_bool(name, value)


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _layer(entry: Any) -> WrapperSpec:
    wrapper, arguments = entry if _is_pair(entry) else (entry, {})
    if isinstance(wrapper, str):
        layer = WrapperSpec(wrapper, registry.find_wrapper(wrapper), dict(arguments))
    elif callable(wrapper):
        layer = WrapperSpec(registry.name_of_wrapper(wrapper), wrapper, dict(arguments))
    else:
        raise ValueError(
            f"Each of wrappers must be a name, a (name, kwargs) pair or a callable; got {entry!r}."
        )
    known = registry.keyword_names(layer.factory) if arguments else None
    for name in arguments:
        if known is not None and name not in known[1:]:
            raise unknown_name_error(f"option of the wrapper {wrapper}:", name, known[1:])
    return layer


def _task_options(task: TaskSpec, given: Mapping[str, Any], also: Sequence[str]) -> dict[str, Any]:
    own = {name: value for name, value in given.items() if name not in NAMES}
    known = task.option_names() if own else None
    for name in own:
        if known is not None and name not in known:
            raise unknown_name_error("option", name, [*NAMES, *known, *also])
    return own


def resolve(task: TaskSpec, given: Mapping[str, Any], also: Sequence[str] = ()) -> Options:
    """An option given as None takes its default. `also` names the caller's own options, as hints."""
    given = {
        **given,
        **{name: value for name, value in task.defaults(given).items() if given.get(name) is None},
    }

    def read(name: str, default: Any, check: Callable[..., Any], *limits: Any) -> Any:
        value = given.get(name)
        return default if value is None else check(name, value, *limits)

    obs_type = read("obs_type", task.obs_type, _one_of, registry.OBS_TYPES)
    img_size = read("img_size", None, check_image_size)
    # Without pixels to observe, a size can only be meant for `render`.
    render_size = img_size if img_size and obs_type not in ("pixels", "both") else task.render_size
    wrappers = given.get("wrappers") or ()
    single = _is_pair(wrappers) or not isinstance(wrappers, list | tuple)
    return Options(
        task=task,
        task_options=_task_options(task, given, also),
        obs_type=obs_type,
        img_size=img_size or (obs_type == "dict" and task.dict_img_size) or task.img_size,
        cameras=read("cameras", None, lambda _, cameras: check_cameras(cameras)),
        channels_last=read("channels_last", False, check_bool),
        renderer=read("renderer", "fast", _one_of, ("fast", "native")),
        render_size=read("render_size", render_size, check_image_size),
        action_repeat=read("action_repeat", 1, check_int),
        frame_stack=read("frame_stack", 1, check_int),
        time_limit=read("time_limit", task.time_limit, check_int),
        normalize_actions=read("normalize_actions", task.normalize_actions, _switch_or_path),
        normalize_obs=read("normalize_obs", False, _switch_or_path),
        normalize_reward=read("normalize_reward", False, check_bool),
        dtype=read("dtype", "float32", lambda _, dtype: floating_dtype(dtype).name),
        embed=read("embed", None, lambda *_: embed_settings(*map(given.get, EMBED_OPTIONS))),
        api=read("api", "gymnasium", _one_of, ("gymnasium", "dm_env")),
        wrappers=tuple(map(_layer, [wrappers] if single else wrappers)),
        record=read("record", None, _path),
        record_every=read("record_every", 1, check_int),
        record_obs=read("record_obs", None, _one_of, ("states",)),
        seed=read("seed", None, check_int, 0),
    )
