"""The keywords of a stack's wrappers in a plain form, for snapshots of stacks that have no recipe."""

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

_MOST_LISTED = 64  # numbers of an array; a longer one is stored as its digest


class WrapperKeywords(NamedTuple):
    """What one entry of the option `wrappers` was made with."""

    name: str
    is_registered: bool
    given: dict[str, Any]
    defaults: dict[str, Any]


def wrapper_entries(options: Mapping[str, Any]) -> list[Any]:
    """Return the pairs of a wrapper and its keywords among `make`'s options, from the inside out."""
    inner = options.get("inner_wrappers")  # a user's task may have a keyword of this name, for anything
    are_pairs = isinstance(inner, list) and all(
        isinstance(each, list | tuple) and len(each) == 2 and isinstance(each[1], dict) for each in inner
    )
    return [*(options["inner_wrappers"] if are_pairs else ()), *options["wrappers"]]


def keywords_of_wrappers(entries: Sequence[tuple[Any, Mapping[str, Any]]]) -> list[WrapperKeywords]:
    """Return the keywords of each pair of a wrapper, or its registered name, and its keywords."""
    found = []
    for wrapper, given in entries:
        if isinstance(wrapper, functools.partial):
            given, wrapper = {**wrapper.keywords, **given}, wrapper.func
        defaults = {}
        with contextlib.suppress(TypeError, ValueError):  # a name has no signature
            parameters = inspect.signature(wrapper).parameters.values()
            defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        name = wrapper if isinstance(wrapper, str) else getattr(wrapper, "__name__", type(wrapper).__name__)
        found.append(WrapperKeywords(name, isinstance(wrapper, str), _plain(dict(given)), _plain(defaults)))
    return found


def check_keywords(ours: Sequence[WrapperKeywords], theirs: Sequence[Mapping[str, Any]]) -> None:
    """Raise ValueError unless a snapshot's wrappers were given what these were, or its default."""
    for wrapper, stored in zip(ours, theirs, strict=False):  # the names of the layers show a missing one
        here, there = wrapper.defaults | wrapper.given, wrapper.defaults | _plain(dict(stored))
        # A registered wrapper's defaults are not known here, so a keyword that one side lacks may be equal.
        keys = [key for key in there if key in here] if wrapper.is_registered else there | here
        if keys := [key for key in keys if there.get(key) != here.get(key)]:
            differences = "; ".join(f"{key}={there.get(key)!r}, not {key}={here.get(key)!r}" for key in keys)
            raise ValueError(f"The snapshot is of the wrapper {wrapper.name} with {differences}.")


def _plain(value: Any, inside: tuple[int, ...] = ()) -> Any:
    """Return a copy of a value in JSON's types. All functions and other objects count as equal.

    `inside` has the ids of the lists and dicts around it, to which it may refer.
    """
    if id(value) in inside:
        return "<an object>"
    if isinstance(value, np.ndarray) and value.size > _MOST_LISTED and not value.dtype.hasobject:
        digest = hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()[:16]
        return f"<an array of shape {value.shape} with the digest {digest}>"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(each, (*inside, id(value))) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, (*inside, id(value))) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if isinstance(value, float) and value != value:
        return "nan"  # which equals itself
    return value if value is None or type(value) in (bool, int, float, str) else "<an object>"
