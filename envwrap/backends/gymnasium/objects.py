"""Sorting the objects that an env holds by what a snapshot does with them, and finding them all."""

import collections
import enum
import functools
import random
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from envwrap.core.simulator import GYMNASIUM_SETTINGS

Path: TypeAlias = tuple[Any, ...]
"""The attribute names, keys and indices that lead from an env to an object."""


class Kind(enum.Enum):
    """What a snapshot does with an object."""

    VALUE = "A number, a text, an array or the like: it is copied."
    CONTAINER = "A list, dict or the like: it is copied, item by item."
    OBJECT = "An instance of a Python class: its attributes are saved."
    RANDOM = "A random generator: its state is saved."
    MODEL = "MuJoCo's model."
    DATA = "MuJoCo's data."
    PHYSICS = "dm_control's holder of a model and its data."
    CAMERA = "MuJoCo's abstract camera."
    VIEWER = "Gymnasium's MuJoCo renderer: only its view is saved."
    FIXED = "A function, a class or the like, which has no state: only which one it is counts."
    IGNORED = "A tool for drawing, logging or locking, or a model's description: it is left as it is."
    OPAQUE = "Anything else: it is pickled."


SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, collections.deque)}
MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.defaultdict)}
PLAIN = (type(None), bool, int, float, str)

_KIND_OF_CLASS = {
    "mujoco._structs.MjModel": Kind.MODEL,
    "mujoco._structs.MjData": Kind.DATA,
    "mujoco._structs.MjvCamera": Kind.CAMERA,
    "dm_control.mujoco.engine.Physics": Kind.PHYSICS,
    "gymnasium.envs.mujoco.mujoco_rendering.MujocoRenderer": Kind.VIEWER,
}
# Each of these is the start of a class's full name. The first that fits decides.
_KIND_OF_PREFIX = {
    Kind.FIXED: "mujoco._enums. mujoco._structs._Mj pathlib. re.Pattern",
    Kind.IGNORED: """mujoco. dm_control._render. dm_control.mujoco. dm_control.mjcf. envwrap. pygame. glfw.
        OpenGL. pyglet. matplotlib. gymnasium.envs.mujoco.mujoco_rendering. logging. threading. _thread. _io.
        weakref.""",
    Kind.OPAQUE: "pybullet",  # its client is a Python object, but the state is in the server
}
_FUNCTION_TYPES = (
    types.FunctionType,
    types.MethodType,
    types.BuiltinFunctionType,
    functools.partial,
    np.ufunc,
)
_FIXED_TYPES = (*_FUNCTION_TYPES, types.ModuleType, type, enum.Enum)


def _classify(kind: type) -> Kind:
    """Return what a snapshot does with the instances of a class."""
    if kind in (*PLAIN, bytes, complex, slice, range, np.ndarray) or issubclass(kind, np.generic | np.dtype):
        return Kind.VALUE
    if kind in (*SEQUENCES.values(), *MAPPINGS.values()) or is_named_tuple(kind):
        return Kind.CONTAINER
    if kind in (np.random.Generator, np.random.RandomState, random.Random):
        return Kind.RANDOM
    if issubclass(kind, _FIXED_TYPES):
        return Kind.FIXED
    # SWIG's classes, as in Box2D, have no module.
    names = [f"{getattr(base, '__module__', '')}.{base.__qualname__}" for base in kind.__mro__]
    if known := next((_KIND_OF_CLASS[name] for name in names if name in _KIND_OF_CLASS), None):
        return known
    if issubclass(kind, gymnasium.Env | gymnasium.Space) or kind is types.SimpleNamespace:
        return Kind.OBJECT
    for each, prefixes in _KIND_OF_PREFIX.items():
        if any(name.startswith(tuple(prefixes.split())) for name in names):
            return each
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    is_python = kind.__new__ is object.__new__ and kind.__dictoffset__ and not has_slots
    return Kind.OBJECT if is_python else Kind.OPAQUE


kind_of_class: Callable[[type], Kind] = functools.cache(_classify)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def kind_of(value: object, depth: int = 3) -> Kind:
    """Return what a snapshot does with a value. A container of nothing but ignored things is ignored."""
    kind = kind_of_class(type(value))
    if kind is Kind.CONTAINER and value and depth:
        parts: Any = value.values() if isinstance(value, dict) else value
        if all(kind_of(part, depth - 1) is Kind.IGNORED for part in parts):
            return Kind.IGNORED
    return kind


def has_state_methods(value: object) -> bool:
    """Return whether an env or a wrapper says itself what its state is."""
    return isinstance(value, gymnasium.Env) and all(
        hasattr(type(value), name) for name in ("state_dict", "load_state_dict")
    )


def attributes_of(value: object) -> dict[str, Any]:
    """Return an object's attributes, without the settings that Gymnasium gives to envs and wrappers."""
    if not isinstance(value, gymnasium.Env):
        return dict(vars(value))
    settings = (*GYMNASIUM_SETTINGS, "_ezpickle_args", "_ezpickle_kwargs")
    return {name: part for name, part in vars(value).items() if name not in settings}


def parts_of(value: Any, kind: Kind) -> Iterator[tuple[Any, Any]]:
    """Yield the name, key or index and the value of each thing that an object holds."""
    if kind is Kind.CONTAINER:
        yield from value.items() if isinstance(value, dict) else enumerate(value)
    elif kind is Kind.OBJECT:
        yield from attributes_of(value).items()
    elif kind is Kind.PHYSICS:
        yield from (("model", value.model.ptr), ("data", value.data.ptr))


def walk(env: object) -> Iterator[tuple[Path, Any, Kind]]:
    """Yield each object that an env holds, however deep, once and with its shortest path."""
    queue: collections.deque[tuple[Path, Any]] = collections.deque([((), env)])
    seen = {}  # it holds the objects, so that no id is used twice
    while queue:
        path, value = queue.popleft()
        if id(value) not in seen and (kind := kind_of(value)) is not Kind.VALUE:
            seen[id(value)] = value
            yield path, value, kind
            queue.extend(((*path, key), part) for key, part in parts_of(value, kind))


def follow(value: Any, path: Path) -> Any:
    """Return the object that a path from `walk` leads to now."""
    for key in path:
        value = dict(parts_of(value, kind_of_class(type(value))))[key]
    return value


class Originals:
    """The objects that an env held when it was made, each under the name of its path.

    An equal env has its own under the same names. So a snapshot can refer to them, and a restore sets them in
    place, which keeps all references to them valid.

    Attributes:
        by_name: The objects.
        packages: Those of the env and its wrappers. A restore may make objects of their classes.
    """

    def __init__(self, env: object) -> None:
        self.by_name: dict[str, Any] = {}
        self.packages: set[str] = set()
        for path, value, kind in walk(env):
            if kind not in (Kind.CONTAINER, Kind.IGNORED, Kind.OPAQUE):
                self.by_name.setdefault("/".join(map(str, path)), value)
            if isinstance(value, gymnasium.Env):
                modules = (base.__module__ for base in type(value).__mro__ if issubclass(base, gymnasium.Env))
                self.packages.update(module.partition(".")[0] for module in modules)
        self.packages.discard("gymnasium")  # some of its classes import or unpickle what they hold
        self._names = {id(value): name for name, value in self.by_name.items()}

    def of_kind(self, kind: Kind) -> list[Any]:
        return [value for value in self.by_name.values() if kind_of(value) is kind]

    def name_of(self, value: object) -> str | None:
        """Return an object's name, or None if it came later."""
        return self._names.get(id(value))
