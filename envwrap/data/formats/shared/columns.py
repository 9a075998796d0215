"""Sorting a file's columns into actions, observations, infos, extras and attributes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from envwrap.data.errors import join_names
from envwrap.data.json_values import as_json
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name

_MOST_COLUMNS_LISTED = 200


class Roles(NamedTuple):
    """The names of a file's columns, by what they are."""

    actions: list[str]
    observations: list[str]
    others: list[str]


def _columns_error(problem: str, columns: Sequence[str]) -> ValueError:
    return ValueError(
        f"{problem} Its columns are: {join_names(columns, _MOST_COLUMNS_LISTED)}. Say which are which with "
        "actions=[...] and observations=[...], or with --actions and --observations."
    )


def _named(role: Literal["actions", "observations"], names: Iterable[str], columns: list[str]) -> list[str]:
    """Return the columns that a user's names stand for. A group's name stands for all in it."""
    chosen = []
    for name in names:
        within = (column for column in columns if column.startswith((f"{name}/", f"{name}.")))
        if not (found := [name] if name in columns else list(within)):
            raise _columns_error(f"it has no column {name!r} to take as {role}.", columns)
        chosen += found
    return list(dict.fromkeys(chosen))


def assign_roles(
    columns: Iterable[str],
    actions: Sequence[str] | None,
    observations: Sequence[str] | None,
    *,
    usual_actions: Iterable[str],
    usual_observations: Iterable[str],
) -> Roles:
    """Decide which columns are the actions and which the observations.

    Args:
        columns: All that could be chosen, by the names that the file's own library shows.
        actions: The user's choice, or None. An empty list says that there are none.
        observations: The same for the observations.
        usual_actions: The columns that the format's rules take as actions. Absent ones are ignored.
        usual_observations: The same for the observations.

    Raises:
        ValueError: If a name is no column's, or if no actions or no observations are found.
    """
    names = list(columns)
    acted, observed = (
        _named("actions", actions or (), names),
        _named("observations", observations or (), names),
    )
    if actions is None:
        acted = [name for name in usual_actions if name in names and name not in observed]
    if observations is None:
        observed = [name for name in usual_observations if name in names and name not in acted]
    roles = (("actions", acted, actions), ("observations", observed, observations))
    if lacking := [role for role, found, given in roles if given is None and not found]:
        raise _columns_error(f"its {' and '.join(lacking)} cannot be found by their names.", names)
    return Roles(acted, observed, [name for name in names if name not in acted and name not in observed])


class Leftovers(NamedTuple):
    """The arrays of an episode that its format gives no meaning to, by where they are carried."""

    infos: Columns
    extras: Columns
    attributes: dict[str, object]


def sort_leftovers(arrays: Mapping[Key, LazyArray | AnyArray], length: int) -> Leftovers:
    """Sort arrays into infos (a row a step), extras (any other length) and attributes (no axis)."""
    sorted_ = Leftovers({}, {}, {})
    for key, values in arrays.items():
        if not isinstance(values, LazyArray) and not np.ndim(values):
            sorted_.attributes[key_name(key)] = as_json(values)
        else:
            rows = values if isinstance(values, LazyArray) else LazyArray.of(values)
            (sorted_.infos if len(rows) == length else sorted_.extras)[key] = rows
    return sorted_
