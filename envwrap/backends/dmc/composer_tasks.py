"""Builds the manipulation and rodent tasks, and saves the state that they keep outside the simulator."""

import copy
import enum
from typing import Any

import numpy as np

from envwrap.backends.dm_control_internals import Observable, Task, set_maze, task_of_example
from envwrap.backends.mujoco.imports import dm_control_module

_ROOM_SETTINGS = ("max_rooms", "room_min_size", "room_max_size", "spawns_per_room", "objects_per_room")
_MAZE_SETTINGS = ("height", "width", "max_variations", *_ROOM_SETTINGS)


def build_task(domain: str, name: str) -> Task:
    """Return a Composer task, without an environment."""
    if domain == "manipulation":
        return dm_control_module("manipulation.shared.registry").get_constructor(name)()
    examples = dm_control_module("locomotion.examples.basic_rodent_2020")
    return task_of_example(getattr(examples, f"rodent_{name}"))


def take_cameras(task: Task) -> dict[str, Observable]:
    """Turn off the task's own cameras, which need OpenGL, and return their observables by name."""
    kind = dm_control_module("composer.observation.observable").MJCFCamera
    enabled = {name: each for name, each in task.observables.items() if each.enabled}
    cameras = {name: each for name, each in enabled.items() if isinstance(each, kind)}
    for camera in cameras.values():
        camera.enabled = False
    return cameras


def renew_maze(task: Task) -> None:
    """Replace the arena's maze, if it has one, with a new one that is seeded from NumPy's global generator.

    A maze's own generator cannot be saved or seeded again.
    """
    arena = task.root_entity
    if hasattr(arena, "maze"):
        set_maze(arena, type(arena.maze)(**{name: getattr(arena.maze, name) for name in _MAZE_SETTINGS}))


def _is_numeric(value: Any) -> bool:
    """Return whether a value is a number, a numeric array, or a list or tuple of those."""
    if type(value) in (list, tuple):
        return bool(value) and all(map(_is_numeric, value))  # an empty list may be meant for entities
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float)


def numeric_attributes(holder: object) -> dict[str, Any]:
    """Return copies of a task's or an entity's numeric attributes, such as which targets gave a reward."""
    return {
        name: int(value) if isinstance(value, enum.IntEnum) else copy.deepcopy(value)
        for name, value in vars(holder).items()
        if _is_numeric(value)
    }


def set_numeric_attributes(holder: object, numbers: dict[str, Any]) -> None:
    vars(holder).update(copy.deepcopy(numbers))
