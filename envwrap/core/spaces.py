"""Helpers for Gymnasium spaces: kinds of leaves, and marking a space as an image."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from gymnasium import spaces

from envwrap.core.images import guess_channel_axis

Space: TypeAlias = spaces.Space[Any]

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
EMBEDDING_KEY = "clip_video"


def is_embedding(path: tuple[object, ...]) -> bool:
    """Return whether an observation's entry is a video embedding, which is never stacked or normalised.

    It goes by the key, since files and other people's wrappers keep an entry's key but not its space.
    """
    return path == (EMBEDDING_KEY,)


def ordered_dict(entries: Mapping[str, Space]) -> spaces.Dict:
    """Return a Dict space that keeps the order of its keys."""
    return spaces.Dict(dict(entries), sort_keys=False)


def unbounded(shape: Sequence[int], dtype: Any = np.float64) -> spaces.Box:
    """Return the Box of an array that has no bounds."""
    return spaces.Box(-np.inf, np.inf, tuple(shape), dtype)


def is_floating(space: Space) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def with_channel_axis(space: spaces.Box, axis: int) -> spaces.Box:
    """Mark a Box as an image with this channel axis, and return it.

    A shape alone is ambiguous. The space stays a plain Box, so any library can load it.
    """
    space.channel_axis = axis  # type: ignore[attr-defined]
    return space


def channel_axis(space: Space) -> int | None:
    """Return the channel axis (0 or -1) of an image's space, and None for any other space.

    An unmarked Box is judged by its shape and type. A stack of several cameras counts only if it is marked.
    """
    marked: int | None = getattr(space, "channel_axis", None)
    if marked is not None or not isinstance(space, spaces.Box):
        return marked
    is_one_image = len(space.shape) == 3 or space.shape[:1] == (1,)  # dm_control's composer adds an axis
    return guess_channel_axis(space.shape, space.dtype) if is_one_image else None
