"""PushT's entry in the registry. Reading this imports no simulator."""

import importlib
from typing import Any

from envwrap.backends.checks import without_nones
from envwrap.core.extras import missing_extra_error
from envwrap.core.task import TaskSpec


class PushTTask(TaskSpec):
    name = "pusht"
    obs_type = "states"
    time_limit = 300
    img_size = (96, 96)
    render_size = (512, 512)

    def option_names(self) -> list[str]:
        return ["goal"]

    def load(self, options: dict[str, Any]) -> Any:
        try:
            version = importlib.import_module("pymunk").version
        except ModuleNotFoundError as error:
            raise missing_extra_error("PushT needs pymunk", "pusht") from error
        if tuple(map(int, version.split(".")[:2])) < (7, 4):
            raise missing_extra_error(f"PushT needs a pymunk newer than {version}", "pusht")
        return importlib.import_module("envwrap.backends.pusht.env").PushT(**without_nones(options))


def tasks() -> list[TaskSpec]:
    return [PushTTask()]
