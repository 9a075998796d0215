"""Turning any value into JSON."""

import json
from typing import Any

import numpy as np


def to_json(value: Any) -> str:
    """Return any value as JSON text. Arrays become lists, bytes text, and all else its `repr`."""

    def plain(item: Any) -> Any:
        """Return a value with text keys, and with lists in place of arrays and tuples."""
        if isinstance(item, dict):
            return {str(key): plain(part) for key, part in item.items()}
        if isinstance(item, np.ndarray | np.generic):
            return plain(item.tolist())
        if isinstance(item, bytes):
            return item.decode(errors="backslashreplace")
        return [plain(part) for part in item] if isinstance(item, list | tuple) else item

    return json.dumps(plain(value), default=repr)


def as_json(value: Any) -> Any:
    """Return a value as it would be read back from `to_json`."""
    return json.loads(to_json(value))
