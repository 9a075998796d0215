"""Checks of the arguments that give something to each env: seeds, reset options, values and indices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.core.batch import Info
from envwrap.core.checks import check_bool, check_int

_MASK = "reset_mask"


def one_for_each(what: str, given: Any, count: int) -> Sequence[Any]:
    """Return a value for each env, from a list or tuple of them, or from one value for all."""
    values = given if isinstance(given, list | tuple) else [given] * count
    if len(values) != count:
        raise ValueError(f"Expected one {what} or {count}; got {len(values)}.")
    return values


def check_seeds(seed: Any, count: int) -> list[int | None]:
    """Return a seed or None for each env, from one seed, a list or None."""
    if seed is not None and np.ndim(seed) == 0:
        first = check_int("seed", seed, least=0)
        return [first + env_id for env_id in range(count)]
    seeds = one_for_each("seed", None if seed is None else list(seed), count)
    return [None if each is None else check_int("seed", each, least=0) for each in seeds]


def check_reset_options(options: object, count: int) -> tuple[NDArray[np.bool_], list[Info | None]]:
    """Return which envs to reset and each env's options, from one dict for all or a list of them."""
    each: list[Any] = [{} if own is None else own for own in one_for_each("dict of options", options, count)]
    if not all(isinstance(own, Mapping) for own in each):
        raise ValueError(f"options must be a dict, or a list with a dict for each env; got {options!r}.")
    if isinstance(options, list | tuple):
        mask = np.array([check_bool(f"In a list of options, {_MASK}", own.get(_MASK, True)) for own in each])
    else:
        given = each[0].get(_MASK)
        mask = np.ones(count, bool) if given is None else np.asarray(given)
        if mask.shape != (count,) or mask.dtype != bool:
            raise ValueError(f"{_MASK} must be {count} booleans; got {given!r}.")
    return mask, [{key: value for key, value in own.items() if key != _MASK} or None for own in each]


def check_indices(indices: Any, count: int) -> list[int]:
    """Return env ids from one index, from several, or from None for all. Negative ones count from the end."""
    if indices is None:
        return list(range(count))
    listed = list(indices) if np.iterable(indices) else [indices]
    return [check_int("An env's index", index, -count, count - 1) % count for index in listed]
