"""Observations and infos with a row for each env."""

import math
import mmap
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.core.batch import Info
from envwrap.core.spaces import ARRAY_SPACES, Space
from envwrap.core.tree import leaves, map_leaves

CACHE_LINE = 64  # bytes; arrays that different workers write to start on separate lines


def empty_rows(space: Space, count: int) -> Any:
    """Leaves that are not arrays, such as text, are held as objects."""

    def empty(leaf: Any) -> NDArray[Any]:
        return (
            np.zeros((count, *(leaf.shape or ())), leaf.dtype)
            if isinstance(leaf, ARRAY_SPACES)
            else np.empty(count, object)
        )

    return map_leaves(empty, space)


def shared_rows(space: Space, count: int, descriptor: int) -> Any:
    """`empty_rows`, with the arrays in a file that other processes map in the same way."""

    def size(leaf: Any) -> int:
        return int(count * math.prod(leaf.shape) * leaf.dtype.itemsize // CACHE_LINE + 1) * CACHE_LINE

    total = CACHE_LINE + sum(size(leaf) for _, leaf in leaves(space) if isinstance(leaf, ARRAY_SPACES))
    os.ftruncate(descriptor, total)
    memory, offset = mmap.mmap(descriptor, total), 0

    def place(leaf: Any) -> NDArray[Any]:
        nonlocal offset
        if not isinstance(leaf, ARRAY_SPACES):
            return np.empty(count, object)
        offset += size(leaf)
        return np.ndarray((count, *(leaf.shape or ())), leaf.dtype, memory, offset - size(leaf))

    return map_leaves(place, space)


def take(space: Space, value: Any, rows: Any) -> Any:
    """A copy of some rows, or of one."""

    def part(leaf: Space, array: Any) -> Any:
        if isinstance(leaf, ARRAY_SPACES):
            return array[rows].copy()
        return np.fromiter(array, object, len(array))[rows]

    return map_leaves(part, space, value)


def put(space: Space, target: Any, rows: Any, value: Any) -> None:
    map_leaves(lambda _, array, new: array.__setitem__(rows, new), space, target, value)


def join_infos(infos: Mapping[int, Info], count: int) -> Info:
    """Gymnasium's layout: an array for each key, and under `_key` the envs that have it.

    Gymnasium's own merge gives all rows the first one's type, which turns 0.5 into 0 after a 0.
    """
    joined: Info = {}
    for key in {key: None for info in infos.values() for key in info}:
        values = {row: info[key] for row, info in infos.items() if key in info}
        if key != "final_obs" and all(isinstance(value, dict) for value in values.values()):
            joined[key] = join_infos(values, count)
        else:
            joined[key] = _column(values, count, numeric=key != "final_obs")
        joined[f"_{key}"] = np.isin(np.arange(count), list(values))
    return joined


def _column(values: Mapping[int, Any], count: int, numeric: bool) -> NDArray[Any]:
    numeric = numeric and all(
        isinstance(value, int | float | np.number | np.bool_ | np.ndarray) for value in values.values()
    )
    if numeric and len({np.shape(value) for value in values.values()}) == 1:
        present = np.array(list(values.values()))
        column = np.zeros((count, *present.shape[1:]), present.dtype)
    else:
        present, column = np.fromiter(values.values(), object, len(values)), np.empty(count, object)
    column[list(values)] = present
    return column


def info_of_env(joined: Info, row: int) -> Info:
    """The reverse of `join_infos`, for one env."""
    keys = [key for key in joined if f"_{key}" in joined and joined[f"_{key}"][row]]
    return {
        key: info_of_env(joined[key], row) if isinstance(joined[key], dict) else joined[key][row]
        for key in keys
    }
