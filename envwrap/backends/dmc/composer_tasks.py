"""dm_control's manipulation and rodent tasks, and what they keep outside the simulator."""

import copy
import enum
import types
from typing import Any

import numpy as np

from envwrap.backends.mujoco.imports import dm_control_module

_MAZE_SETTINGS = (
    "height",
    "width",
    "max_rooms",
    "room_min_size",
    "room_max_size",
    "max_variations",
    "spawns_per_room",
    "objects_per_room",
)


def build_task(domain: str, name: str) -> Any:
    if domain == "manipulation":
        return dm_control_module("manipulation.shared.registry").get_constructor(name)()
    # The examples return an environment, and building that would draw the rodent's eye with OpenGL.
    example = getattr(dm_control_module("locomotion.examples.basic_rodent_2020"), f"rodent_{name}")
    task_alone = types.SimpleNamespace(Environment=lambda task, **_: task)
    return types.FunctionType(example.__code__, {**example.__globals__, "composer": task_alone})(None)


def take_cameras(task: Any) -> dict[str, Any]:
    """Turn off the task's own cameras, and return their observables."""
    kind = dm_control_module("composer.observation.observable").MJCFCamera
    cameras = {
        name: each for name, each in task.observables.items() if each.enabled and isinstance(each, kind)
    }
    for camera in cameras.values():
        camera.enabled = False
    return cameras


def renew_maze(task: Any) -> None:
    """A maze's generator cannot be saved or seeded again. A new one takes its seed from NumPy's."""
    arena = task.root_entity
    if hasattr(arena, "maze"):
        arena._maze = type(arena.maze)(**{name: getattr(arena.maze, name) for name in _MAZE_SETTINGS})


def _is_numeric(value: Any) -> bool:
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numeric, value))  # an empty list may be one for entities
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float)


def numbers_of(holder: Any) -> dict[str, Any]:
    """A task's or entity's numeric attributes: the order of its bricks, say, or which targets have paid."""
    return {
        name: int(value) if isinstance(value, enum.IntEnum) else copy.deepcopy(value)
        for name, value in vars(holder).items()
        if _is_numeric(value)
    }


def set_numbers(holder: Any, numbers: dict[str, Any]) -> None:
    vars(holder).update(copy.deepcopy(numbers))
