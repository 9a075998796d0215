"""The Ravens tasks' entries in the registry. Importing this loads no simulator."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from envwrap.backends.ravens.options import MODES, RavensOptions, check_mode
from envwrap.backends.ravens.task_table import TASK_DEFS
from envwrap.backends.ravens.workspace import HEIGHTMAP_SIZE
from envwrap.core.simulator import Simulator
from envwrap.core.task import TaskSpec


def _name(upstream: str) -> str:
    """Return the registry's name for one of upstream's hyphenated names."""
    return f"ravens_{upstream.replace('-', '_')}"


class RavensTaskSpec(TaskSpec):
    """A Ravens or CLIPort task's entry, made from its upstream name."""

    obs_type = "dict"
    img_size = HEIGHTMAP_SIZE
    dict_img_size = render_size = (480, 640)
    window_options: Mapping[str, bool] = {"headless": False, "shared_memory": True}
    observation_options = ("segmentation", "heightmap")

    def __init__(self, upstream: str) -> None:
        self.name, self._upstream = _name(upstream), upstream
        task = TASK_DEFS[upstream]
        self.time_limit = None if task.steps_vary else task.max_steps

    def option_names(self) -> list[str]:
        names = [field.name for field in dataclasses.fields(RavensOptions)]
        return [name for name in names if name != "assets" or TASK_DEFS[self._upstream].takes_assets]

    def load(self, options: dict[str, Any]) -> Simulator:
        from envwrap.backends.ravens.env import Ravens

        return Ravens(self._upstream, options)

    def episode_seeds(self, options: dict[str, Any]) -> range:
        return MODES[check_mode(options.get("mode"))]


def tasks() -> list[TaskSpec]:
    return [RavensTaskSpec(upstream) for upstream in TASK_DEFS]


def aliases() -> dict[str, str]:
    """Return the registry's name for each name that is written with upstream's hyphens."""
    return {f"ravens_{upstream}": _name(upstream) for upstream in TASK_DEFS}
