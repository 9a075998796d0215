"""The errors that callers may want to tell apart."""

from collections.abc import Iterable
from typing import Any

import gymnasium


class PhysicsError(RuntimeError):
    """The simulation blew up. Reset or restore the env before the next step."""


class DemonstrationError(RuntimeError):
    """A scene or a demonstration could not be made. Another seed may work."""


class ShortfallError(RuntimeError):
    """`collect` ran out of attempts before it had enough episodes. Those that it kept are saved.

    Args:
        message: What is lacking.
        report: What `collect` would have returned. It is kept as the attribute `report`.
    """

    def __init__(self, message: str, report: Iterable[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.report = list(report)


class ResetNeeded(gymnasium.error.ResetNeeded, RuntimeError):
    """There is no episode to continue: call `reset` first."""


class TaskNotRegistered(ValueError):
    """A recording's task is unknown until the user imports `module`, which is "" if its name does not say."""

    def __init__(self, message: str, module: str = "") -> None:
        super().__init__(message)
        self.module = module


class RecoverableError(Exception):
    """An error that was raised before anything changed, so the episode can go on."""


class ActionError(RecoverableError, ValueError):
    """The action does not fit the action space."""


class DiskFullError(RecoverableError, OSError):
    """There is no room to record. What has not been saved is still in memory."""
