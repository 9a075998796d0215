"""Where an info reports success."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

SUCCESS_KEY = "success"


def success_entry(info: Mapping[str, T]) -> T | None:
    """Return the entry that reports success. Gymnasium-Robotics and SB3 call it `is_success`."""
    return info.get(SUCCESS_KEY, info.get("is_success"))


def success_in(info: Mapping[str, object]) -> bool | None:
    """Return the success that one step's info reports, or None if it does not say."""
    return None if (entry := success_entry(info)) is None else bool(entry)
