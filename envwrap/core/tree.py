"""Walking nested spaces and values: dicts and tuples, with arrays as their leaves."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from gymnasium import spaces

from envwrap.core.spaces import Space, ordered_dict

KeyPath: TypeAlias = tuple[Any, ...]
"""The keys and indices that lead to a leaf. It is empty for a value that is not nested."""


def leaves(space: Space, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Space]]:
    """Yield each leaf of a space with its path, in the space's order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def get_in(value: Any, path: KeyPath) -> Any:
    """Return the part of a nested value or space that `path` leads to."""
    for key in path:
        value = value[key]
    return value


def set_in(value: Any, path: KeyPath, new: Any) -> Any:
    """Return a nested value or space with the part at `path` replaced. The original is left alone."""
    if not path:
        return new
    part = set_in(value[path[0]], path[1:], new)
    if isinstance(value, Mapping):
        entries = {**value, path[0]: part}
        return ordered_dict(entries) if isinstance(value, spaces.Dict) else entries
    items = tuple(part if index == path[0] else item for index, item in enumerate(value))
    return spaces.Tuple(items) if isinstance(value, spaces.Tuple) else items


def map_leaves(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Return a value of the space's structure that holds `function(leaf space, *leaf values)`."""
    if type(space) is spaces.Box:  # the usual case, and `isinstance` is slow on the others
        return function(space, *values)
    if isinstance(space, spaces.Dict):
        return {key: map_leaves(function, part, *(v[key] for v in values)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map_leaves(function, part, *(v[i] for v in values)) for i, part in enumerate(space))
    return function(space, *values)


def map_values(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to each leaf of nested dicts and tuples, for values that have no space."""
    if isinstance(value, dict):
        return {key: map_values(function, part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map_values(function, part) for part in value)
    return function(value)


def flatten_dict(tree: Any, parent: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    """Return the leaves of nested dicts by their paths, without Nones. A key may already be a path."""
    if not isinstance(tree, Mapping):
        return {} if tree is None else {parent: tree}
    flat = {}
    for name, part in tree.items():
        flat.update(flatten_dict(part, parent + (name if isinstance(name, tuple) else (str(name),))))
    return flat


def unflatten_dict(flat: Mapping[tuple[str, ...], Any]) -> Any:
    """Return nested dicts from leaves by their paths: the reverse of `flatten_dict`."""
    if () in flat:
        return flat[()]
    tree: dict[str, Any] = {}
    for (*parents, name), leaf in flat.items():
        functools.reduce(lambda node, parent: node.setdefault(parent, {}), parents, tree)[name] = leaf
    return tree
