"""Noise on a demonstrator's actions, as in DART: the noisy one is taken, and the clean one is the label."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from envwrap import api, registry
from envwrap.config import WrapperSpec
from envwrap.core.batch import Info, Step
from envwrap.core.checks import check_choice, check_float
from envwrap.core.simulator import Env
from envwrap.core.spaces import Space, is_floating
from envwrap.core.tree import KeyPath, get_in, set_in
from envwrap.data.editing import EXPERT_ACTION_KEY
from envwrap.wrappers.base import Wrapper

NoiseScale: TypeAlias = float | Sequence[float] | Mapping[str, "NoiseScale"]
"""A standard deviation: one number, one for each dimension, or a dict of those by the actions' keys."""

_OPTION = "expert_noise"
_STREAM = 0xDA27  # keeps the noise apart from all else that follows from an episode's seed


def _plain_scale(scale: Any) -> Any:
    """Check a `NoiseScale`, and return it as JSON values."""
    if isinstance(scale, Mapping):
        return {key: _plain_scale(part) for key, part in scale.items()}
    if isinstance(scale, list | tuple) or np.ndim(scale):
        return [_plain_scale(part) for part in scale]
    return check_float(_OPTION, scale, least=0)


def split_noise(
    name: str, options: dict[str, Any], scale: NoiseScale | None, policy: object
) -> tuple[dict[str, Any], NoiseScale | None]:
    """Return a task's options and its checked noise. A task with a keyword of that name gets it instead."""
    if scale is None:
        return options, None
    task = registry.find_task(name)
    if _OPTION in task.parameter_names():
        return options | {_OPTION: scale}, None
    if policy == "expert" and task.demonstration_options is not None:
        raise ValueError(f"{name}'s simulator makes its own demonstrations, so they take no {_OPTION}.")
    return options, _plain_scale(scale)


def _deviations(space: Space, scale: Any, path: KeyPath = ()) -> dict[KeyPath, Any]:
    """Return the standard deviations for each array of an action that gets noise."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: list[Any] = list(space.keys() if isinstance(space, spaces.Dict) else range(len(space)))
        if isinstance(scale, Mapping):
            for name in scale:
                check_choice(f"key of {_OPTION}", name, list(map(str, keys)))
        parts = {key: scale.get(str(key)) if isinstance(scale, Mapping) else scale for key in keys}
        found = [_deviations(space[key], parts[key], (*path, key)) for key in keys if parts[key] is not None]
        return {where: deviation for each in found for where, deviation in each.items()}
    if not is_floating(space):
        raise ValueError(f"{_OPTION} can only be added to floating actions; got {space}.")
    if isinstance(scale, Mapping) or np.shape(scale) not in ((), space.shape):
        raise ValueError(f"{_OPTION} must be one number, or have the shape {space.shape}; got {scale!r}.")
    return {path: np.array(scale)}


class _AddNoise(Wrapper):
    """Lies outside the recorder. It hands each action to `report`, and passes it on with noise."""

    def __init__(self, env: Env, scale: NoiseScale, report: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._deviations, self._report = _deviations(env.action_space, scale), report

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        if seed is not None:
            self._random = np.random.default_rng([seed, _STREAM])
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        self._report(action)
        for path, deviation in self._deviations.items():
            box, clean = get_in(self.action_space, path), get_in(action, path)
            noisy = clean + deviation * self._random.standard_normal(box.shape)
            # Only the noise is clipped, since some tasks must see that an action was out of bounds.
            action = set_in(action, path, noisy.clip(np.minimum(box.low, clean), np.maximum(box.high, clean)))
        return self.env.step(action)


class _ReportCleanAction(Wrapper):
    """Lies inside the recorder, and adds the latest of `actions` to each step's info."""

    def __init__(self, env: Env, actions: Sequence[Any]) -> None:
        super().__init__(env)
        self._actions = actions

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {**info, EXPERT_ACTION_KEY: self._actions[-1]}


def make_with_noise(name: str, options: dict[str, Any], scale: NoiseScale) -> Env:
    """Return what `make` would, with noise that follows from each reset's seed.

    Neither layer is part of a recording's recipe, so its episodes replay as any others do.
    """
    config = api._configure(name, options)
    if isinstance(config.normalize_actions, str):
        raise ValueError(
            f"{_OPTION} is in the recorded actions' units, so normalize_actions cannot be a path."
        )
    clean: collections.deque[Any] = collections.deque(maxlen=1)
    noise = WrapperSpec(None, _AddNoise, {"scale": scale, "report": clean.append})
    inner = functools.partial(_ReportCleanAction, actions=clean)
    return api._build(config.replace(wrappers=(noise, *config.wrappers)), inner)
