"""Names and nested values, as HDF5 can hold them."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import numpy as np


def hdf5_path(keys: Iterable[Any]) -> str:
    """Keys stay as they are, but for what HDF5 would take as part of a path."""
    escaped = (re.sub(r"[%/\0]|^\.$", lambda found: f"%{ord(found[0]):02X}", str(key)) for key in keys)
    return "/".join(name or "%" for name in escaped)


def key_of(name: str) -> str:
    return "" if name == "%" else unquote(name)


def to_json(value: Any) -> str:
    """Arrays become lists. Anything that JSON lacks becomes its `repr`."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {str(key): plain(part) for key, part in item.items()}
        if isinstance(item, np.ndarray | np.generic):
            return plain(item.tolist())
        return [plain(part) for part in item] if isinstance(item, list | tuple) else item

    return json.dumps(plain(value), default=repr)


def as_json(value: Any) -> Any:
    return json.loads(to_json(value))


def pack_state(value: Any) -> str:
    """JSON with each array's bytes in Base64. Raises TypeError for what would not come back the same."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biuf":
            shape = item.shape if isinstance(item, np.ndarray) else None
            return {
                "$array": base64.b64encode(item.tobytes()).decode(),
                "dtype": item.dtype.str,
                "shape": shape,
            }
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
    def resolve(item: dict[str, Any]) -> Any:
        if "$array" in item:
            values = np.frombuffer(base64.b64decode(item["$array"]), item["dtype"])
            return values[0] if item["shape"] is None else values.reshape(item["shape"]).copy()
        return tuple(item["$tuple"]) if "$tuple" in item else item

    return json.loads(text, object_hook=resolve)
