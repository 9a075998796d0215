"""Where an info reports success."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

SUCCESS_KEY = "success"


def success_entry(info: Mapping[str, T]) -> T | None:
    """Return the entry that reports success. Gymnasium-Robotics and SB3 call it `is_success`."""
    return info.get(SUCCESS_KEY, info.get("is_success"))
