"""The errors that callers may want to tell apart, and the checks that many layers share."""

import difflib
import numbers
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np


class PhysicsError(RuntimeError):
    """The simulation blew up. Reset before the next step."""


class DemonstrationError(RuntimeError):
    """The simulator or its expert found no way through this scene. Another seed may have one."""


class ShortfallError(RuntimeError):
    """`collect` ran out of attempts. What it kept is saved, and `report` is what it would have returned."""

    def __init__(self, message: str, report: Iterable[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.report = list(report)


class ResetNeeded(gymnasium.error.ResetNeeded, RuntimeError):
    """There is no episode to continue."""


class Refusal(Exception):
    """Raised before anything changed, so the episode goes on."""


class ActionError(Refusal, ValueError):
    """The action does not fit the action space."""


class DiskFullError(Refusal, OSError):
    """There is no room to record. What has not been saved is still in memory."""


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    choices = list(known)
    near, far = (difflib.get_close_matches(str(name), choices, n=3, cutoff=least) for least in (0.6, 0.0))
    nearest = near or far
    hint = f"Choose from: {', '.join(choices)}" if len(choices) <= 6 else f"Nearest: {', '.join(nearest)}"
    return ValueError(f"Unknown {kind} {name!r}. {hint if choices else 'There are none'}.")


def switch(name: str, value: object) -> bool:
    """The text "false" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def whole_number(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    limits = f"at least {least}" if most is None else f"from {least} to {most}"
    raise ValueError(f"{name} must be a whole number, {limits}; got {value!r}.")
