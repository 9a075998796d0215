"""Gymnasium spaces for a dataset's arrays, for the formats that must state them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.spaces import Space, ordered_dict
from envwrap.core.tree import unflatten_dict
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray

_FLAT = ([("state",)], [("pixels",)])
_LONGEST_TEXT = 1 << 20


def _bound(values: object, missing: float, rows: LazyArray) -> AnyArray:
    """Return a stored bound as an array, with `missing` in place of None."""
    given = np.array(values, object)
    filled: AnyArray = np.where(np.equal(given, None), missing, given)  # type: ignore[call-overload]
    return np.broadcast_to(filled, rows.shape).astype(rows.dtype)


def _leaf_space(rows: LazyArray) -> Space:
    """Return the space of one row: the source's own, or else the widest that the type allows."""
    if not rows.numeric:
        return spaces.Text(_LONGEST_TEXT, min_length=0)
    own, dtype = rows.space or {}, rows.dtype.type
    match own.get("type"):
        case "Discrete":
            return spaces.Discrete(own["n"], start=own["start"], dtype=dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(own["n"], dtype, start=own["start"])
        case "MultiBinary":
            return spaces.MultiBinary(rows.shape[0] if len(rows.shape) == 1 else rows.shape)
    low: float
    high: float
    if rows.dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        low, high = (0, 1) if rows.dtype.kind == "b" else (-np.inf, np.inf)
    bounds = _bound(own.get("low"), low, rows), _bound(own.get("high"), high, rows)
    return spaces.Box(*bounds, rows.shape, dtype)


def space_of(columns: Columns) -> Space:
    """Return the space of one row of these columns, with a Dict for each level of their keys."""

    def build(node: LazyArray | dict[str, Any]) -> Space:
        if isinstance(node, dict):
            return ordered_dict({name: build(part) for name, part in node.items()})
        return _leaf_space(node)

    return build(unflatten_dict(columns))


def without_default_key(observations: Columns) -> Columns:
    """Remove the key that envwrap gave to an observation that was a single array."""
    return {(): next(iter(observations.values()))} if list(observations) in _FLAT else observations
