"""Notices edits to a dm_control task that its kernels would ignore.

Kernels restate the task's code, with the settings that it was loaded with. They apply only while all that
dm_control's step would read is unchanged: attributes, methods, and the constants of the domain's module.
"""

import copy
import dis
import functools
import importlib.util
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from envwrap.backends.dm_control_internals import Physics, Task, step_settings
from envwrap.backends.mujoco.imports import dm_control_module
from envwrap.backends.mujoco.live_edits import CALLBACK_MEMORY, has_callbacks
from envwrap.core.cpython_internals import HAS_DICT_VERSIONS, dict_version

_STEP_METHODS = ("before_step", "after_step", "get_reward", "get_observation", "get_termination")
_PHYSICS_METHODS = ("step", "set_control")
_FOLDERS = tuple(importlib.import_module(name).__path__[0] + os.sep for name in ("dm_control", "envwrap"))


class _Name(NamedTuple):
    """The name of an attribute, or of a global."""

    text: str
    is_global: bool = False


class _Unedited(NamedTuple):
    """How a task and its `Physics` were when no edit was found. While that lasts, there is none."""

    task: Mapping[str, object]  # the objects' own dicts
    physics: Mapping[str, object]
    versions: list[Any]  # live views of the dicts' versions and of MuJoCo's callbacks
    seen_versions: bytes
    lists: list[object]  # those in the dicts, since a change to one leaves the versions as they are
    seen_lists: list[object]


class _Watch:
    """Tells cheaply whether some dicts have changed since they were last shown to it."""

    _seen: object = None

    def changed(self, namespaces: Sequence[Mapping[str, object]]) -> bool:
        """Return whether they differ from those of the last call. Arrays are told apart by identity."""
        try:
            if namespaces == self._seen:
                return False
        except ValueError:  # an array was replaced
            pass
        self._seen = [
            {name: value.copy() if type(value) is list else value for name, value in each.items()}
            for each in namespaces
        ]
        return True


def _names_in(code: CodeType) -> Iterator[_Name]:
    """Yield the globals and attributes that some code uses, including that of its comprehensions."""
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield _Name(instruction.argval, is_global="GLOBAL" in instruction.opname)
        elif isinstance(instruction.argval, CodeType):
            yield from _names_in(instruction.argval)


def _names_used_by_a_step(classes: Sequence[type], modules: Sequence[ModuleType]) -> set[_Name]:
    """Return the names in a task's step methods, and in each function of these owners that they name."""
    names = {_Name(name) for name in _PHYSICS_METHODS}
    pending = [_Name(name) for name in _STEP_METHODS]
    while pending:
        if (name := pending.pop()) not in names:
            names.add(name)
            for owner in modules if name.is_global else classes:
                if isinstance(found := vars(owner).get(name.text), FunctionType):
                    pending += _names_in(found.__code__)
    return names


@functools.cache
def _original_constants(module: ModuleType) -> dict[str, object]:
    """Return the constants that a module's file defines. The loaded module may have been edited already."""
    assert module.__spec__ and module.__spec__.loader
    fresh = importlib.util.module_from_spec(module.__spec__)
    module.__spec__.loader.exec_module(fresh)
    return {name: value for name, value in vars(fresh).items() if isinstance(value, int | float | list)}


def _is_replaced(value: object) -> bool:
    """Return whether a value is a function from outside dm_control and envwrap."""
    if not callable(value) or isinstance(value, type):
        return False
    return not (isinstance(value, FunctionType) and value.__code__.co_filename.startswith(_FOLDERS))


def has_edited_reset(task: Task) -> bool:
    """Return whether a task's `initialize_episode` has been replaced, in the task or in its class."""
    return "initialize_episode" in vars(task) or _is_replaced(type(task).initialize_episode)


def _equal(value: object, original: object) -> bool:
    return type(value) is type(original) and (value is original or value == original)


class TaskEdits:
    """Compares a task and its `Physics` with how they were loaded.

    Args:
        task: The task, as just loaded.
        physics: Its `Physics`.
        measured: The task's attributes that the kernels are told of anew, so that they may change.
    """

    def __init__(self, task: Task, physics: Physics, measured: Collection[str]) -> None:
        self._types = type(task), type(physics)
        classes = [*type(task).__mro__, *type(physics).__mro__]
        self._classes = [
            each for each in classes if each.__module__.startswith(("dm_control.suite", "envwrap"))
        ]
        modules = {sys.modules[each.__module__] for each in self._classes}
        self._modules = [each for each in modules if each.__name__.startswith("dm_control")]
        self._rewards = dm_control_module("utils.rewards")
        self._code = [vars(each) for each in (*self._classes, *self._modules, self._rewards)]
        names = _names_used_by_a_step(self._classes, self._modules)
        self._globals = {name.text for name in names if name.is_global}
        self._attributes = {name.text for name in names if not name.is_global} - set(measured)
        self._physics_members = self._attributes.intersection(dir(type(physics)))
        self.original_settings = copy.deepcopy(self._settings(task))
        """The task's attributes that a step reads, as they were loaded."""
        self._original_physics = self._physics_settings(physics)
        self._original_class_constants = self._class_constants()
        self._code_watch, self._object_watch = _Watch(), _Watch()
        self._code_edited = self._objects_edited = False
        self._code_versions = [*map(dict_version, self._code), CALLBACK_MEMORY] if HAS_DICT_VERSIONS else []
        self._unedited: _Unedited | None = None

    def _settings(self, task: Task) -> dict[str, Any]:
        return {name: value for name, value in vars(task).items() if name in self._attributes}

    def _class_constants(self) -> dict[str, object]:
        """Return the numbers that a step reads from the task's class. The kernels took them at the load."""
        members = {name: getattr(self._types[0], name, None) for name in self._attributes}
        return {name: value for name, value in members.items() if isinstance(value, int | float)}

    def _physics_settings(self, physics: Physics) -> tuple[object, ...]:
        """Return what decides how a `Physics` steps, and the names of the methods that it overrides."""
        return *step_settings(physics), self._physics_members.intersection(vars(physics))

    def in_code(self) -> bool:
        """Return whether the classes, their modules or MuJoCo's callbacks have been edited, for every env."""
        if self._code_watch.changed(self._code):
            self._code_edited = self._find_edit_in_code()
        return self._code_edited or has_callbacks()

    def _find_edit_in_code(self) -> bool:
        """Return whether a function or a constant that a step uses is not the library's own."""
        owners = *self._types, *self._classes
        members = [getattr(owner, name, None) for owner in owners for name in self._attributes]
        members += vars(self._rewards).values()
        members += [getattr(module, name, None) for module in self._modules for name in self._globals]
        if any(map(_is_replaced, members)) or self._class_constants() != self._original_class_constants:
            return True
        return not all(
            _equal(getattr(module, name, None), original)
            for module in self._modules
            for name, original in _original_constants(module).items()
            if name in self._globals
        )

    def found(self, task: Task, physics: Physics) -> bool:
        """Return whether dm_control's step of this task could differ from that of the kernels.

        It runs at each step, when the physics has just emptied the processor's caches. Comparing dicts then
        takes a fifth of a small task's step, so it first looks at their versions.
        """
        if self._unedited:
            own, its_physics, versions, seen_versions, lists, seen_lists = self._unedited
            if (
                b"".join(versions) == seen_versions
                and task.__dict__ is own
                and physics.__dict__ is its_physics
                and type(task) is self._types[0]
                and type(physics) is self._types[1]
                and (not lists or lists == seen_lists)
            ):
                return False
        if not (edited := self._search(task, physics)) and HAS_DICT_VERSIONS:
            self._unedited = self._as_unedited(task, physics)
        return edited

    def _as_unedited(self, task: Task, physics: Physics) -> _Unedited:
        """Return how a task and its `Physics` are now."""
        objects = vars(task), vars(physics)
        versions = [*map(dict_version, objects), *self._code_versions]
        constants = [vars(module).get(name) for module in self._modules for name in self._globals]
        lists: list[object] = [
            each for each in (*self._settings(task).values(), *constants) if type(each) is list
        ]
        return _Unedited(*objects, versions, b"".join(versions), lists, list(map(copy.copy, lists)))

    def _search(self, task: Task, physics: Physics) -> bool:
        """Return what `found` does, by comparing the dicts themselves."""
        if self._object_watch.changed([task.__dict__, physics.__dict__]):
            settings, original = self._settings(task), self.original_settings
            self._objects_edited = not (
                settings.keys() == original.keys()
                and all(_equal(settings[name], original[name]) for name in original)
                and self._physics_settings(physics) == self._original_physics
            )
        return self._objects_edited or (type(task), type(physics)) != self._types or self.in_code()
