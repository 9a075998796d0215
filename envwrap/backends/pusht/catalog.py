"""PushT's entry in the registry. Importing this imports no simulator."""

from typing import Any

from envwrap.backends.checks import without_nones
from envwrap.core.extras import import_optional, missing_extra_error
from envwrap.core.simulator import Simulator
from envwrap.core.task import TaskSpec


class PushTTaskSpec(TaskSpec):
    """PushT's name, defaults and options."""

    name = "pusht"
    obs_type = "states"
    time_limit = 300
    img_size = (96, 96)
    render_size = (512, 512)

    def option_names(self) -> list[str]:
        return ["goal", "expert_speed"]

    def load(self, options: dict[str, Any]) -> Simulator:
        version = import_optional("pymunk", "pusht").version
        if tuple(map(int, version.split(".")[:2])) < (7, 4):
            raise missing_extra_error(f"PushT needs a pymunk newer than {version}", "pusht")
        from envwrap.backends.pusht.env import PushTEnv

        return PushTEnv(**without_nones(options))


def tasks() -> list[TaskSpec]:
    return [PushTTaskSpec()]
