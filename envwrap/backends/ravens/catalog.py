"""The entries in the registry. Reading this imports no simulator."""

import importlib
from collections.abc import Mapping
from typing import Any

from envwrap.backends.ravens.poses import GRID
from envwrap.backends.ravens.settings import MODES, checked_mode, option_names
from envwrap.backends.ravens.specs import SPECS
from envwrap.core.task import TaskSpec


def _name(upstream: str) -> str:
    return f"ravens_{upstream.replace('-', '_')}"


class RavensTask(TaskSpec):
    obs_type = "dict"
    img_size = GRID
    dict_img_size = render_size = (480, 640)
    window_options: Mapping[str, bool] = {"headless": False, "shared_memory": True}
    observation_options = ("segmentation", "heightmap")
    """They only add entries to the dict."""

    def __init__(self, upstream: str) -> None:
        self.name, self._upstream = _name(upstream), upstream
        spec = SPECS[upstream]
        self.time_limit = None if spec.steps_vary else spec.max_steps

    def option_names(self) -> list[str]:
        return option_names(SPECS[self._upstream])

    def load(self, options: dict[str, Any]) -> Any:
        return importlib.import_module("envwrap.backends.ravens.env").Ravens(self._upstream, options)

    def episode_seeds(self, options: dict[str, Any]) -> range:
        return MODES[checked_mode(options.get("mode"))]


def tasks() -> list[TaskSpec]:
    return [RavensTask(upstream) for upstream in SPECS]


def aliases() -> dict[str, str]:
    return {f"ravens_{upstream}": _name(upstream) for upstream in SPECS}
