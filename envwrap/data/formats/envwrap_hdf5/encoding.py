"""Storing a snapshot as JSON, without pickle."""

import base64
import json
from typing import Any

import numpy as np


def pack_state(value: Any) -> str:
    """Return a snapshot as JSON, with each array's bytes in Base64.

    It raises TypeError for a value that would not come back the same.
    """

    def plain(item: Any) -> Any:
        """Return a value in a form that JSON can hold. Arrays and tuples become dicts with a "$" key."""
        if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biuf":
            shape = item.shape if isinstance(item, np.ndarray) else None
            content = base64.b64encode(item.tobytes()).decode()
            return {"$array": content, "dtype": item.dtype.str, "shape": shape}
        if isinstance(item, dict) and all(isinstance(key, str) and key[:1] != "$" for key in item):
            return {key: plain(part) for key, part in item.items()}
        if type(item) in (list, tuple):
            parts = [plain(part) for part in item]
            return parts if isinstance(item, list) else {"$tuple": parts}
        if item is None or type(item) in (bool, int, float, str):
            return item
        raise TypeError(f"A {type(item).__name__} cannot be stored without pickle.")

    return json.dumps(plain(value))


def unpack_state(text: str | bytes) -> Any:
    """Return the snapshot that `pack_state` stored."""

    def resolve(item: dict[str, Any]) -> Any:
        """Turn a dict with a "$" key back into its array or tuple."""
        if "$array" in item:
            values = np.frombuffer(base64.b64decode(item["$array"], validate=True), str(item["dtype"]))
            if values.dtype.kind not in "biuf":
                raise ValueError(f"its starting state holds an array of type {values.dtype}.")
            return values.reshape(())[()] if item["shape"] is None else values.reshape(item["shape"]).copy()
        if list(item) == ["$tuple"] and isinstance(item["$tuple"], list):
            return tuple(item["$tuple"])
        if unknown := [key for key in item if key.startswith("$")]:
            raise ValueError(f"its starting state holds an entry {unknown[0]!r} that envwrap did not write.")
        return item

    return json.loads(text, object_hook=resolve)
