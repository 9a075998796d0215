"""Walking nested spaces with their values, and telling images from other arrays."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from gymnasium import spaces

Space: TypeAlias = spaces.Space[Any]

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
EMBEDDING_KEY = "clip_video"


def is_embedding(path: tuple[object, ...]) -> bool:
    """Return whether an observation's entry is a video embedding, which is never stacked or normalised.

    It goes by the key, since files and other people's wrappers keep an entry's key but not its space.
    """
    return path == (EMBEDDING_KEY,)


def ordered_dict(entries: Mapping[str, Space]) -> spaces.Dict:
    return spaces.Dict(dict(entries), sort_keys=False)


def is_floating(space: Space) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)


def with_channel_axis(space: spaces.Box, axis: int) -> spaces.Box:
    """Mark a Box as an image: shapes alone are ambiguous. It stays a plain Box, which any library loads."""
    space.channel_axis = axis  # type: ignore[attr-defined]
    return space


def channel_axis(space: Space) -> int | None:
    """0 or -1 for an image, else None. Other people's images are bytes whose shorter end is the channels."""
    marked: int | None = getattr(space, "channel_axis", None)
    if marked is None and isinstance(space, spaces.Box) and space.dtype == np.uint8:
        shape = space.shape
        if len(shape) == 3:
            return 0 if shape[0] < shape[-1] else -1
        if len(shape) == 4 and shape[0] == 1 and shape[-1] == 3:  # dm_control's composer adds an axis
            return -1
    return marked
