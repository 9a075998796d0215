"""The spaces of arrays, for the formats that must state them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.spaces import Space, ordered_dict
from envwrap.core.tree import unflatten_dict
from envwrap.data.lazy_arrays import Columns, LazyArray

_FLAT = ([("state",)], [("pixels",)])
_LONGEST_TEXT = 1 << 20


def _bound(values: Any, missing: float, rows: LazyArray) -> Any:
    given = np.array(values, object)
    return np.broadcast_to(np.where(np.equal(given, None), missing, given), rows.shape).astype(rows.dtype)  # type: ignore[call-overload]


def leaf_space(rows: LazyArray) -> Space:
    """The source's own, or else the widest that the type allows."""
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
    return spaces.Box(
        _bound(own.get("low"), low, rows), _bound(own.get("high"), high, rows), rows.shape, dtype
    )


def joined(leaves: Mapping[tuple[str, ...], Space]) -> Space:
    def build(node: Any) -> Any:
        return (
            ordered_dict({name: build(part) for name, part in node.items()}) if type(node) is dict else node
        )

    return build(unflatten_dict(leaves))  # type: ignore[no-any-return]


def as_the_env_gave(observations: Columns) -> Columns:
    """A flat observation loses the key that envwrap gave it."""
    return {(): next(iter(observations.values()))} if list(observations) in _FLAT else observations
