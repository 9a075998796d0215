"""From options to wrappers. `build` gives their order."""

import dataclasses
import importlib
import sys
from collections.abc import Callable
from typing import Any

import dm_env
import gymnasium
from gymnasium import spaces

from envwrap import wrappers
from envwrap.backends.dm_env_adapter import FromDmEnv
from envwrap.core.checks import CameraId
from envwrap.core.simulator import Env, Simulator
from envwrap.core.spaces import channel_axis
from envwrap.embed.settings import EmbedSettings
from envwrap.options import Options, WrapperSpec
from envwrap.wrappers.actions import has_bounds
from envwrap.wrappers.copy_outputs import CopyOutputs
from envwrap.wrappers.dtypes import to_convert
from envwrap.wrappers.flatten import DictObservation, UnflattenObservation
from envwrap.wrappers.recipes import set_recipe
from envwrap.wrappers.recorder import Recorder, StatesRecorder
from envwrap.wrappers.sensors import SensorObservation
from envwrap.wrappers.specs import longest_episode
from envwrap.wrappers.validate import ValidateStep

# Repeating outside the backend takes a loop that each env of a batch would leave at a different time.
_NEVER_BATCHED = ("action_chunk", "action_repeat", "one_hot_action")


def build(backend: Any, options: Options, around_dynamics: Callable[[Env], Env] | None = None) -> Env:
    """From the inside out. A layer that would change nothing is left out."""
    env = _as_backend(backend, options)
    if options.time_limit is not None:
        env = wrappers.TimeLimit(env, options.time_limit)
    if options.action_repeat > 1:
        env = wrappers.ActionRepeat(env, options.action_repeat)
    dynamics = around_dynamics(env) if around_dynamics else env
    env = _observe(dynamics, options)
    if to_convert(env.action_space, options.dtype):
        env = wrappers.ActionDtype(env, options.dtype)
    env = _scale_and_clip(env, options.scales_by_bounds)
    recording = options.record, options.record_every
    if options.record is not None and options.record_obs:
        states = options.states_only()
        env = _recording(StatesRecorder, env, states, *recording, _observe(dynamics, states))
    if options.embed:
        env = _embed(env, options.embed, options.cameras[0] if options.cameras else None)
    if options.record is not None and not options.record_obs:
        env = _recording(Recorder, env, options.inside_recorder(), *recording)
    if isinstance(options.normalize_actions, str):
        env = _scale_and_clip(env, options.normalize_actions)
    if options.normalize_obs:
        env = wrappers.NormalizeObservation(env, _file(options.normalize_obs))
    if options.normalize_reward:
        env = wrappers.NormalizeReward(env)
    if options.frame_stack > 1:
        env = wrappers.FrameStack(env, options.frame_stack)
    for count, layer in enumerate(options.wrappers):
        env = _add(
            env, layer, dataclasses.replace(options, wrappers=options.wrappers[:count], api="gymnasium")
        )
    env = ValidateStep(env, options.seed, options.arguments())
    set_recipe(env, options.recipe())
    return env


def can_batch(options: Options) -> bool:
    batched = all(layer.built_in and layer.name not in _NEVER_BATCHED for layer in options.wrappers)
    return batched and options.renderer == "fast"


def _as_backend(backend: Any, options: Options) -> Env:
    ours = isinstance(backend, Simulator)
    if isinstance(backend, dm_env.Environment):
        backend = _from_dm_env(backend)
    if not isinstance(backend, gymnasium.Env):
        raise TypeError(f"Expected a gymnasium.Env or a dm_env.Environment; got {backend!r}.")
    _set_up_rendering(backend, options)
    if ours:
        return backend
    own_limit = longest_episode(backend)
    if options.time_limit and own_limit and options.time_limit > own_limit:
        raise ValueError(
            f"time_limit={options.time_limit} cannot lift this env's own limit of {own_limit} steps."
        )
    return CopyOutputs(backend)


def _set_up_rendering(backend: Env, options: Options) -> None:
    simulator = backend.unwrapped
    asked = options.cameras or options.renderer != "fast" or options.render_size != options.task.render_size
    if isinstance(simulator, Simulator) and (simulator is backend or asked):
        camera = options.cameras[0] if options.cameras else None
        simulator.set_up_rendering(options.renderer, camera, options.render_size)
    elif options.cameras:
        raise ValueError("This env has no cameras to choose from: its pictures come from render().")


def _from_dm_env(source: Any) -> Env:
    engine = sys.modules.get("dm_control.mujoco.engine")
    if (
        engine
        and isinstance(getattr(source, "physics", None), engine.Physics)
        and hasattr(source, "control_timestep")
    ):
        return importlib.import_module("envwrap.backends.dmc.wrapped_env").WrappedControlEnv(source)  # type: ignore[no-any-return]
    return FromDmEnv(source)


def _observe(env: Env, options: Options) -> Env:
    space, backend = env.observation_space, env.unwrapped
    pixels = options.obs_type in ("pixels", "both")
    if options.obs_type == "dict" and not isinstance(space, spaces.Dict):
        ours = backend if isinstance(backend, Simulator) and space is backend.observation_space else None
        if ours and (sensors := ours.sensors(options.cameras, options.img_size)):
            env = SensorObservation(env, sensors)
        elif ours and ours.entries:
            env, pixels = UnflattenObservation(env, ours.entries, ours.derived_entries), ours.dict_has_pixels
        else:
            env = DictObservation(env, "state" if channel_axis(space) is None else "pixels")
    if options.obs_type in ("states", "both") and not (
        isinstance(space, spaces.Box) and len(space.shape) == 1
    ):
        env = wrappers.FlattenObservation(env)
    if pixels:
        keep_state = options.obs_type != "pixels"
        env = wrappers.Pixels(env, options.img_size, options.cameras, options.channels_last, keep_state)
    converts = to_convert(env.observation_space, options.dtype)
    return wrappers.ObservationDtype(env, options.dtype) if converts else env


def _file(option: bool | str) -> str | None:
    return option if isinstance(option, str) else None


def _scale_and_clip(env: Env, scale: bool | str) -> Env:
    if scale:
        scaled = wrappers.NormalizeAction(env, _file(scale))
        env = scaled if scaled._changes_actions or scaled.action_space != env.action_space else env
    return wrappers.ClipAction(env) if has_bounds(env.action_space) else env


def _embed(env: Env, settings: EmbedSettings, camera: CameraId) -> Env:
    return wrappers.VideoEmbedding(
        env,
        settings.load(),
        size=settings.size,
        stride=settings.stride,
        deferred=settings.deferred,
        batch_size=settings.batch_size,
        camera=camera,
    )


def _recording(kind: type[Recorder], env: Env, inside: Options, /, *arguments: Any, **keywords: Any) -> Env:
    set_recipe(env, inside.recipe())
    recorder = kind(env, *arguments, **keywords)
    recorder._trusts_actions = True
    return recorder


def _add(env: Env, layer: WrapperSpec, inside: Options) -> Env:
    if layer.name == "recorder":
        return _recording(Recorder, env, inside, **layer.arguments)
    if layer.built_in:
        return layer.factory(env, **layer.arguments)  # type: ignore[no-any-return]
    guarded = ValidateStep(env, arguments=inside.arguments())
    set_recipe(guarded, inside.recipe())
    wrapped = layer.factory(guarded, **layer.arguments)
    if not isinstance(wrapped, gymnasium.Env):
        raise TypeError(
            f"The wrapper {layer.name or layer.factory!r} must return a gymnasium.Env; got {wrapped!r}."
        )
    return CopyOutputs(wrapped)
