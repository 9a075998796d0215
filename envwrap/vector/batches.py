"""Batches: nested observations, actions and infos whose arrays have a row for each env."""

import itertools
import math
import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.core.batch import EnvIds, Info
from envwrap.core.spaces import ARRAY_SPACES, Space
from envwrap.core.tree import leaves, map_leaves

_CACHE_LINE = 64  # bytes; arrays that different workers write to start on separate lines


def empty_rows(space: Space, count: int, zeros: Callable[..., NDArray[Any]] = np.zeros) -> Any:
    """Return a batch of `count` zero rows. Leaves that are not arrays, such as text, are held as objects.

    `zeros(shape, dtype)` makes each array of numbers.
    """

    def empty(leaf: Space) -> NDArray[Any]:
        if isinstance(leaf, ARRAY_SPACES):
            return zeros((count, *(leaf.shape or ())), leaf.dtype)
        return np.empty(count, object)

    return map_leaves(empty, space)


def stack_rows(space: Space, values: Sequence[Any]) -> Any:
    """Return a batch with a row for each value."""
    batch = empty_rows(space, len(values))
    for row, value in enumerate(values):
        put(space, batch, row, value)
    return batch


def shared_rows(space: Space, count: int, descriptor: int) -> Any:
    """Return a batch like `empty_rows`, with its arrays in a file that other processes also map."""

    def padded_size(leaf: Any) -> int:
        return int(count * math.prod(leaf.shape) * leaf.dtype.itemsize // _CACHE_LINE + 1) * _CACHE_LINE

    sizes = [padded_size(leaf) for _, leaf in leaves(space) if isinstance(leaf, ARRAY_SPACES)]
    total = _CACHE_LINE + sum(sizes)  # an empty file cannot be mapped
    os.ftruncate(descriptor, total)
    memory, offsets = mmap.mmap(descriptor, total), itertools.accumulate(sizes, initial=0)
    return empty_rows(space, count, lambda shape, dtype: np.ndarray(shape, dtype, memory, next(offsets)))


def take(space: Space, batch: Any, rows: EnvIds) -> Any:
    """Return a copy of some rows of a batch, or of one row."""

    def part(leaf: Space, array: Any) -> Any:
        if isinstance(leaf, ARRAY_SPACES):
            return array[rows].copy()
        return np.fromiter(array, object, len(array))[rows]

    return map_leaves(part, space, batch)


def put(space: Space, batch: Any, rows: EnvIds, value: Any) -> None:
    """Write a value into some rows of a batch, or into one row."""
    map_leaves(lambda _, array, new: array.__setitem__(rows, new), space, batch, value)


def join_infos(infos: Mapping[int, Info], count: int) -> Info:
    """Return infos by env id in Gymnasium's layout: an array for each key, and its mask under `_key`.

    Gymnasium's own merge gives all rows the first one's type, which turns 0.5 into 0 after a 0.
    """
    joined: Info = {}
    for key in {key: None for info in infos.values() for key in info}:
        values = {env_id: info[key] for env_id, info in infos.items() if key in info}
        if key != "final_obs" and all(isinstance(value, dict) for value in values.values()):
            joined[key] = join_infos(values, count)
        else:
            joined[key] = _column(values, count, numeric=key != "final_obs")
        joined[f"_{key}"] = np.isin(np.arange(count), list(values))
    return joined


def _column(values: Mapping[int, Any], count: int, numeric: bool) -> NDArray[Any]:
    """Return the values of one key as an array: of numbers where they allow it, and otherwise of objects."""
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


def info_of_env(joined: Info, env_id: int) -> Info:
    """Return one env's info from the result of `join_infos`."""
    info = {}
    for key, column in joined.items():
        if f"_{key}" in joined and joined[f"_{key}"][env_id]:
            info[key] = info_of_env(column, env_id) if isinstance(column, dict) else column[env_id]
    return info
