"""Walking nested spaces with their values, and telling images from other arrays."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from gymnasium import spaces

Space: TypeAlias = spaces.Space[Any]
Path: TypeAlias = tuple[Any, ...]

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
EMBEDDING = "clip_video"  # an entry that is never stacked or normalised


def ordered_dict(entries: Mapping[str, Space]) -> spaces.Dict:
    return spaces.Dict(dict(entries), sort_keys=False)


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def at(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def replaced(value: Any, path: Path, new: Any) -> Any:
    """A nested value or space with one leaf replaced. The original is left alone."""
    if not path:
        return new
    part = replaced(value[path[0]], path[1:], new)
    if isinstance(value, Mapping):
        entries = {**value, path[0]: part}
        return ordered_dict(entries) if isinstance(value, spaces.Dict) else entries
    items = tuple(part if index == path[0] else item for index, item in enumerate(value))
    return spaces.Tuple(items) if isinstance(value, spaces.Tuple) else items


def map_leaves(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """A value of the space's structure, holding `function(leaf space, *leaf values)`."""
    if type(space) is spaces.Box:  # the usual case, and `isinstance` is slow on the others
        return function(space, *values)
    if isinstance(space, spaces.Dict):
        return {key: map_leaves(function, part, *(v[key] for v in values)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_leaves(function, part, *(v[i] for v in values)) for i, part in enumerate(space))
    return function(space, *values)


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
