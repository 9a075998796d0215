"""The errors that callers may want to tell apart, and the checks that many layers share."""

from collections.abc import Iterable
from typing import Any

import gymnasium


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


class RecoverableError(Exception):
    """Raised before anything changed, so the episode goes on."""


class ActionError(RecoverableError, ValueError):
    """The action does not fit the action space."""


class DiskFullError(RecoverableError, OSError):
    """There is no room to record. What has not been saved is still in memory."""
