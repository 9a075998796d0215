"""Building the stack of wrappers around a backend. `build` shows their order."""

import functools
import math
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import dm_env
import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import ResizeObservation

from envwrap import registry, wrappers
from envwrap.backends.adapters import from_dm_env
from envwrap.backends.gymnasium.adapt import adapt
from envwrap.config import EnvConfig, WrapperSpec
from envwrap.core.images import default_key
from envwrap.core.simulator import Env, Simulator, batch_of, simulator_of
from envwrap.core.spaces import channel_axis
from envwrap.core.variations import RGB_ONLY, distraction_settings
from envwrap.wrappers.actions import has_bounds
from envwrap.wrappers.base import layers
from envwrap.wrappers.copy_outputs import CopyBatchOutputs, CopyOutputs
from envwrap.wrappers.dtypes import leaves_to_convert
from envwrap.wrappers.experts import WithExpert
from envwrap.wrappers.flatten import DictObservation, UnflattenObservation
from envwrap.wrappers.recipes import set_recipe
from envwrap.wrappers.recorder import Recorder, StatesRecorder
from envwrap.wrappers.sensors import SensorObservation
from envwrap.wrappers.snapshots import declares_state
from envwrap.wrappers.specs import longest_episode
from envwrap.wrappers.validate import ValidateStep
from envwrap.wrappers.variations import Distract, Randomize

if TYPE_CHECKING:
    from envwrap.backends.mujoco.cameras import MujocoModels


def build(backend: object, config: EnvConfig, around_dynamics: Callable[[Env], Env] | None = None) -> Env:
    """Wrap a backend, from the inside out. A wrapper that would do nothing is left out.

    `around_dynamics` adds a layer between the wrappers that decide what happens and those that observe it.
    """
    # Stage.DYNAMICS
    env = _as_backend(backend, config)
    config = _with_rendering_of(env, config)
    if config.time_limit not in (None, math.inf):
        env = wrappers.TimeLimit(env, config.time_limit)
    if config.action_repeat > 1:
        env = wrappers.ActionRepeat(env, config.action_repeat)

    # Stage.OBSERVATION, and then the actions' type and range
    dynamics = around_dynamics(env) if around_dynamics else env
    if config.distractions:
        distractions = _mujoco_backend(env).set_up_distractions(distraction_settings(config.distractions))
        dynamics = Distract(dynamics, distractions, config.action_repeat)
    env = _observe(dynamics, config)
    if leaves_to_convert(env.action_space, config.dtype):
        env = wrappers.ActionDtype(env, config.dtype)
    env = _scale_and_clip(env, config.scales_by_bounds)

    # The recorder. One that saves states goes inside the layers whose images it does not save.
    recording = config.record, config.record_every
    if config.record and config.record_obs:
        states = config.states_only()
        env = _add_recorder(StatesRecorder, env, states, *recording, _observe(dynamics, states))
    for count, spec in enumerate(config.inner_wrappers):
        inside = config.inside_recorder().replace(
            inner_wrappers=config.inner_wrappers[:count], embedding=None
        )
        inner, env = env, _add_wrapper(env, spec, inside)
        if config.record and not config.record_obs and declares_state(inner) and not declares_state(env):
            warnings.warn(
                f"The inner wrapper {spec.name or spec.factory!r} has no state_dict and load_state_dict, so "
                "a recorded episode replays only if its reset had a seed.",
                stacklevel=1,
            )
    env = _embed(env, config)
    if config.record and not config.record_obs:
        env = _add_recorder(Recorder, env, config.inside_recorder(), *recording)

    # Stage.OUTER
    if isinstance(config.normalize_actions, str):
        env = _scale_and_clip(env, config.normalize_actions)
    if config.normalize_obs:
        env = wrappers.NormalizeObservation(env, _path_in(config.normalize_obs))
    if config.normalize_reward:
        env = wrappers.NormalizeReward(env)
    if config.frame_stack > 1:
        env = wrappers.FrameStack(env, config.frame_stack)
    for count, spec in enumerate(config.wrappers):
        env = _add_wrapper(env, spec, config.replace(wrappers=config.wrappers[:count], api="gymnasium"))
    if batch_of(env).shape:
        _check_serves_batch(env)
    return _validated(env, config, outermost=True)


def _check_serves_batch(env: Env) -> None:
    """Raise if a batched stack has a wrapper that was written for one env, as inside a user's own."""
    # An ActionRepeat can serve a batch only directly over the dynamics, where the backend does the repeating.
    for layer in list(layers(env))[:-1]:
        if not (_supports_batch(type(layer)) or getattr(layer, "_repeat_in_backend", None)):
            raise TypeError(
                f"{type(layer).__name__} does not set supports_batch, but is part of a batched stack."
            )


def can_batch(config: EnvConfig) -> bool:
    """Return whether one such stack can serve a whole batch, so that a vector env stays on threads."""
    specs = (*config.inner_wrappers, *config.wrappers)
    return config.renderer == "fast" and all(_supports_batch(spec.factory) for spec in specs)


def _supports_batch(factory: object) -> bool:
    """Return whether a factory is a subclass of `Wrapper` that can serve a batch, or a partial of one."""
    kind = factory.func if isinstance(factory, functools.partial) else factory
    return isinstance(kind, type) and issubclass(kind, wrappers.Wrapper) and kind.supports_batch is True


def _as_backend(backend: object, config: EnvConfig) -> Env:
    """Return the backend as a Gymnasium env that renders as asked, and whose outputs are safe to keep."""
    env = from_dm_env(backend) if isinstance(backend, dm_env.Environment) else backend
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"Expected a gymnasium.Env or a dm_env.Environment; got {backend!r}.")
    env = adapt(env, renderer=config.renderer if config.given & {"renderer", "cameras"} else None)
    _check_variations(env, config)
    _set_up_rendering(env, config)
    if config.randomize:
        from envwrap.backends.mujoco.randomizer import Randomizer  # imports MuJoCo

        env = Randomize(env, Randomizer(_mujoco_backend(env), config.randomize))
    if isinstance(backend, Simulator) and backend is env.unwrapped and not config.task.expert:
        if config.time_limit == math.inf:
            backend.lift_step_limit()
        return env if config.randomize else backend
    own_limit = longest_episode(env)
    if config.time_limit and own_limit and config.time_limit > own_limit:
        raise ValueError(
            f"time_limit={config.time_limit} cannot lift this env's own limit of {own_limit} steps."
        )
    if config.task.expert:
        return WithExpert(env, functools.partial(registry.load_factory(config.task.expert), backend))
    return CopyOutputs(env)


def _check_variations(env: Env, config: EnvConfig) -> None:
    """Raise if an option that needs MuJoCo is given for an env that cannot serve it."""
    for name in ("randomize", "distractions", "image_types"):
        if getattr(config, name) in (None, RGB_ONLY):
            continue
        cameras = sys.modules.get("envwrap.backends.mujoco.cameras")  # any backend on MuJoCo has loaded it
        if not cameras or not isinstance(simulator_of(env), cameras.MujocoModels):
            raise ValueError(f"{name} needs a task on MuJoCo, and {config.task.name or env} is not one.")
        if name != "image_types" and simulator_of(env) is not env:
            raise ValueError(
                f"This env has envwrap's wrappers already. Give {name} to the call that made it."
            )


def _mujoco_backend(env: Env) -> "MujocoModels":
    """Return the simulator of an env that has passed `_check_variations`."""
    return cast("MujocoModels", simulator_of(env))


def _set_up_rendering(env: Env, config: EnvConfig) -> None:
    """Choose a simulator's renderer, and the camera and size of `render`.

    One that came from the user keeps each setting that it has already, unless the caller chose another.
    """
    if (simulator := simulator_of(env)) is None:
        if config.cameras:
            raise ValueError("This env has no cameras to choose from: its images come from render().")
        return
    is_new = simulator is env and bool(config.task.name)
    settings = {
        name: getattr(config, name) for name in simulator.render_settings if is_new or name in config.given
    }
    if config.task.is_users and simulator.renderer is None and "renderer" not in config.given:
        settings.pop("renderer", None)  # a Gymnasium env goes on drawing for itself
    if settings or simulator is env:
        renderer, cameras, size = (simulator.render_settings | settings).values()
        for camera in reversed(cameras or [None]):  # each is checked, and the first stays
            simulator.set_up_rendering(renderer, camera, size)


def _with_rendering_of(env: Env, config: EnvConfig) -> EnvConfig:
    """Return the configuration with the renderer and size that a user's env has kept, for the recipe."""
    if not config.task.is_users or (simulator := simulator_of(env)) is None:
        return config
    return config.replace(renderer=simulator.renderer, render_size=simulator.render_settings["render_size"])


def _observe(env: Env, config: EnvConfig) -> Env:
    """Add the wrappers that turn the backend's observation into the one that `obs_type` asks for."""
    space, backend = env.observation_space, env.unwrapped
    pixels = config.obs_type in ("pixels", "both")
    if config.obs_type == "dict" and not isinstance(space, spaces.Dict):
        ours = backend if isinstance(backend, Simulator) and space is backend.observation_space else None
        if ours and (sensors := ours.sensors(config.cameras, config.img_size)):
            if config.image_types != RGB_ONLY:
                raise ValueError('With obs_type="dict", this task has options of its own for image_types.')
            env = SensorObservation(env, sensors)
        elif ours and ours.entries:
            env, pixels = UnflattenObservation(env, ours.entries, ours.derived_entries), ours.dict_has_pixels
        else:
            env = DictObservation(env, default_key(channel_axis(space)))
    is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
    if config.obs_type in ("states", "both") and not is_vector:
        env = wrappers.FlattenObservation(env)
    if pixels or (config.obs_type == "dict" and config.image_types != RGB_ONLY):
        keep_state = config.obs_type != "pixels"
        env = wrappers.Pixels(
            env, config.img_size, config.cameras, config.channels_last, keep_state, config.image_types
        )
    converts = leaves_to_convert(env.observation_space, config.dtype)
    return wrappers.ObservationDtype(env, config.dtype) if converts else env


def _path_in(option: bool | str) -> str | None:
    """Return the path of an option that is a bool or a path, and None for a bool."""
    return option if isinstance(option, str) else None


def _scale_and_clip(env: Env, scale: bool | str) -> Env:
    """Map [-1, 1] onto the bounds or onto a dataset's range if `scale` says so, and clip to the space."""
    if scale:
        scaled = wrappers.NormalizeAction(env, _path_in(scale))
        env = scaled if scaled._scales or scaled.action_space != env.action_space else env
    return wrappers.ClipAction(env) if has_bounds(env.action_space) else env


def _embed(env: Env, config: EnvConfig) -> Env:
    """Add the video embedding, if there is one."""
    if (settings := config.embedding) is None:
        return env
    return wrappers.VideoEmbedding(
        env,
        settings.load(),
        size=settings.size,
        stride=settings.stride,
        deferred=settings.deferred,
        batch_size=settings.batch_size,
        camera=config.cameras[0] if config.cameras else None,
    )


def _add_recorder(
    kind: type[Recorder], env: Env, inside: EnvConfig, /, *arguments: Any, **keywords: Any
) -> Env:
    """Add a recorder, whose episodes get the recipe of the layers `inside` it."""
    set_recipe(env, inside.recipe_with_rules())
    recorder = kind(env, *arguments, **keywords)
    recorder._checks_actions = False  # ValidateStep, further out, has checked and cast them
    return recorder


def _add_wrapper(env: Env, spec: WrapperSpec, inside: EnvConfig) -> Env:
    """Add one entry of a list of wrappers. A user's own has its actions checked and its outputs copied."""
    if spec.name == "recorder":
        return _add_recorder(Recorder, env, inside, **spec.arguments)
    if spec.name in registry.BUILT_IN_WRAPPERS:
        return spec.factory(env, **spec.arguments)  # type: ignore[no-any-return]
    wrapped = spec.factory(_validated(env, inside, outermost=False), **spec.arguments)
    if not isinstance(wrapped, gymnasium.Env):
        raise TypeError(
            f"The wrapper {spec.name or spec.factory!r} must return a gymnasium.Env; got {wrapped!r}."
        )
    _check_resizing(wrapped)
    return CopyBatchOutputs(wrapped) if batch_of(env).shape else CopyOutputs(wrapped)


def _check_resizing(env: Env) -> None:
    """Refuse Gymnasium's `ResizeObservation` over a channels-first image, which it would silently garble."""
    for layer in layers(env):
        if isinstance(layer, ResizeObservation) and channel_axis(space := layer.env.observation_space) == 0:
            raise ValueError(
                "Gymnasium's ResizeObservation needs images with their channels last, but these have the "
                f"shape {space.shape}. Give channels_last=True, or use img_size."
            )


def _validated(env: Env, config: EnvConfig, outermost: bool) -> Env:
    """Close a stack off with the layer that checks its calls and holds its recipe."""
    env = ValidateStep(env, config.seed if outermost else None, config.arguments(), outermost)
    set_recipe(env, config.recipe_with_rules())
    return env
