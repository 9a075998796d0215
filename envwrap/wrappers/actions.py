"""Scaling and clipping the Box parts of an action."""

import os
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import Step
from envwrap.core.simulator import Env, Simulator
from envwrap.core.spaces import Space, is_floating
from envwrap.core.tree import get_in, leaves, set_in
from envwrap.data.normalization import center_and_radius
from envwrap.data.range_matching import read_ranges
from envwrap.wrappers.base import Wrapper
from envwrap.wrappers.dtypes import ActionDtype


def has_bounds(space: Space) -> bool:
    """Return whether any Box in a space has a finite bound."""
    return any(
        isinstance(leaf, spaces.Box) and np.isfinite([leaf.low, leaf.high]).any() for _, leaf in leaves(space)
    )


def _scalar_if_uniform(bound: Any) -> Any:
    """Return a bound as one number if all are equal: NumPy broadcasts that over a batch far faster."""
    return np.array(bound.flat[0]) if bound.size and (bound == bound.flat[0]).all() else bound


def _backend_clips(env: Env) -> bool:
    """Return whether actions go straight to a backend that must clip them itself."""
    inner, backend = env.env if isinstance(env, ActionDtype) else env, env.unwrapped
    return (
        isinstance(backend, Simulator)
        and backend.clips_actions
        and inner.action_space is backend.action_space
    )


class ClipAction(Wrapper):
    """Clips each Box part of an action to its bounds. The action space stays as it is.

    Args:
        env: The env to wrap.
    """

    supports_batch = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._limits = [
            (path, _scalar_if_uniform(leaf.low), _scalar_if_uniform(leaf.high))
            for path, leaf in leaves(env.action_space)
            if isinstance(leaf, spaces.Box) and not _backend_clips(env)
        ]

    def step(self, action: Any) -> Step:
        for path, low, high in self._limits:
            action = set_in(action, path, np.minimum(np.maximum(get_in(action, path), low), high))
        return self.env.step(action)


class NormalizeAction(Wrapper):
    """Takes actions in [-1, 1], and maps them onto the env's bounds or onto a dataset's range.

    A dimension that lacks either bound passes through.

    Args:
        env: The env to wrap.
        path: A `normalization.npz`, or its folder. None uses the bounds of the action space.

    Raises:
        ValueError: The file's range does not fit the action space.
        FileNotFoundError: There is no such file.
    """

    supports_batch = True

    def __init__(self, env: Env, path: str | os.PathLike[str] | None = None) -> None:
        super().__init__(env)
        boxes = {where: leaf for where, leaf in leaves(env.action_space) if is_floating(leaf)}
        if path is None:
            ranges = [(leaf.low, leaf.high) for leaf in boxes.values()]
        else:
            ranges = read_ranges(path, "action", {where: leaf.shape for where, leaf in boxes.items()})
        self._scales = []
        space = env.action_space
        for (where, leaf), (low, high) in zip(boxes.items(), ranges, strict=True):
            bounded = np.isfinite(low) & np.isfinite(high)
            center, radius = center_and_radius(np.where(bounded, low, -1), np.where(bounded, high, 1))
            if center.any() or (radius != 1).any():
                self._scales.append((where, center, radius, leaf))
            unit = np.where(bounded, -1, leaf.low), np.where(bounded, 1, leaf.high)
            space = set_in(space, where, spaces.Box(*unit, leaf.shape, leaf.dtype))
        self.action_space = space

    def step(self, action: Any) -> Step:
        for path, center, radius, box in self._scales:
            # Rounding can carry a full action past its bound.
            scaled = np.minimum(np.maximum(get_in(action, path) * radius + center, box.low), box.high)
            action = set_in(action, path, np.asarray(scaled, box.dtype))
        return self.env.step(action)

    def _invert_action(self, inner: Any) -> Any:
        for path, center, radius, box in self._scales:
            unit = (get_in(inner, path) - center) / np.where(radius > 0, radius, np.inf)
            space = get_in(self.action_space, path)
            inner = set_in(inner, path, unit.clip(space.low, space.high).astype(box.dtype))
        return inner
