"""Turning all that a Gymnasium env holds into plain values, and back.

The result is stored in recordings, so it is a file format. A number, a text or None stands for itself. Any
other value is a list whose first item names a method of `StateWriter`, and whose others are its arguments.
A file cannot name a function, a constructor or a module. A state that needs one holds it as a pickle, which
only a snapshot can carry.
"""

import collections
import enum
import functools
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from envwrap.backends.gymnasium import objects, values
from envwrap.backends.gymnasium.objects import Kind, Originals, kind_of
from envwrap.core import pickles
from envwrap.core.simulator import Env, views_native_memory

_Node: TypeAlias = Any
_MISSING: Any = object()  # no value: leave the attribute as it is
_BUILT_FROM_PARTS: dict[str, Any] = {"slice": slice, "range": range, "complex": complex}
_MOST_RECORDED_BYTES = 2**25  # or an env that holds a dataset would store it with each episode
_DEFAULT_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float)}


def _mujoco_state() -> Any:
    """Return the module for MuJoCo's objects. It is imported late, so that other envs need no MuJoCo."""
    from envwrap.backends.gymnasium import mujoco_state

    return mujoco_state


def viewer_module() -> Any:
    """Return the module for Gymnasium's viewers. It is imported late, since it loads GLFW."""
    from envwrap.backends.gymnasium import viewer

    return viewer


def _full_name(value: Any) -> str:
    return f"{getattr(value, '__module__', '')}:{getattr(value, '__qualname__', '')}"


def _is_named(kind: object, full_name: str) -> bool:
    """Return whether a class has this name. A script's class keeps it when the script is imported."""
    module, _, name = full_name.partition(":")
    if not isinstance(kind, type):
        return False
    return kind.__qualname__ == name if module == "__main__" else _full_name(kind) == full_name


def _look_up(full_name: str, originals: Originals) -> Any:
    """Return a class of the env's own packages, a space or the class of an original, or else None."""
    module, _, name = full_name.partition(":")
    is_known = module.partition(".")[0] in originals.packages or module.startswith("gymnasium.spaces.")
    for each in [module] if is_known else sorted(originals.packages):
        found: Any = sys.modules.get(each)
        for part in name.split("."):
            found = getattr(found, "__dict__", {}).get(part)  # a module's `__getattr__` may import
        if _is_named(found, full_name) and _full_name(found) == f"{each}:{name}":
            return found
    known = (types.SimpleNamespace, *map(type, originals.by_name.values()))
    return next((kind for kind in known if _full_name(kind) == full_name), None)


class StateReader:
    """Reads the state of an env, once. `for_recording` refuses a state that is large or needs a pickle."""

    def __init__(self, originals: Originals, for_recording: bool = False) -> None:
        self._originals, self._for_recording = originals, for_recording
        self._bytes = 0
        self._indices: dict[int, int] = {}  # by id: the order in which each object was met
        self._met: list[object] = []
        self._place: list[str] = []
        self._memory: Any = None

    def read(self, env: Env) -> dict[str, Any]:
        """Return the state, or raise a TypeError that names what cannot be copied."""
        found = [] if objects.has_state_methods(env.unwrapped) else list(objects.walk(env))
        # MuJoCo's objects go first, since other attributes may be views of them.
        owners = [value for wanted in (Kind.MODEL, Kind.DATA) for _, value, kind in found if kind is wanted]
        simulations = [self._node(owner) for owner in owners]
        self._memory = _mujoco_state().Memory(owners) if owners else None
        try:
            return {"mujoco": simulations, "env": self._node(env)}
        except RecursionError:
            raise self._error("it is nested too deeply") from None

    def _error(self, reason: object) -> TypeError:
        place = ".".join([name for name in self._place if name != "env"][:4])
        return TypeError(
            f"The env's attribute {place} cannot be copied ({reason}). Give the env, or a subclass, "
            "state_dict() and load_state_dict(state) methods."
        )

    def _count(self, size: int) -> None:
        """Note that so many more bytes are about to be read."""
        self._bytes += size
        if self._for_recording and self._bytes > _MOST_RECORDED_BYTES:
            raise self._error("it is too large")

    def _node(self, value: Any) -> _Node:
        if type(value) in objects.PLAIN:
            return value
        if (kind := kind_of(value)) is Kind.IGNORED:
            return ["ignored"]
        if id(value) in self._indices:
            return ["again", self._indices[id(value)]]
        self._indices[id(value)] = len(self._met)
        self._met.append(value)
        self._count(64)
        return getattr(self, f"_{kind.name.lower()}")(value, self._originals.name_of(value))

    def _value(self, value: Any, _: None) -> _Node:
        """Return the node of an array or of a small value that cannot change."""
        if isinstance(value, np.ndarray | np.generic | np.dtype):
            dtype = np.dtype(getattr(value, "dtype", value))
            if dtype.hasobject or dtype.fields or not dtype.itemsize:
                return self._opaque(value, None)
            if isinstance(value, np.dtype):
                return ["dtype", dtype.str]
            if views_native_memory(value) and self._memory and (place := self._memory.locate(value)):
                return ["view", *place]
            if (
                type(base := value.base) is np.ndarray
                and base.flags.forc
                and base.dtype == dtype
                and value.size
            ):
                return ["part", self._node(base), *values.place_in(base, np.asarray(value))]
            self._count(value.nbytes)
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return [kind, *values.pack_array(np.asarray(value))]
        if isinstance(value, bytes):
            return ["bytes", values.pack_bytes(value)]
        parts = (
            (value.real, value.imag) if isinstance(value, complex) else (value.start, value.stop, value.step)
        )
        return ["built", type(value).__name__, [self._node(part) for part in parts]]

    def _container(self, value: Any, _: None) -> _Node:
        kind = type(value)
        if isinstance(value, dict):
            factory = self._node(getattr(value, "default_factory", None))
            return [
                "mapping",
                kind.__name__,
                factory,
                [[self._node(k), self._node(v)] for k, v in value.items()],
            ]
        if objects.is_named_tuple(kind):
            if _look_up(_full_name(kind), self._originals) is not kind:
                return self._opaque(value, None)
            return ["named_tuple", _full_name(kind), [self._node(item) for item in value]]
        return [
            "sequence",
            kind.__name__,
            getattr(value, "maxlen", None),
            [self._node(item) for item in value],
        ]

    def _object(self, value: Any, name: str | None) -> _Node:
        """Return the node of a Python object: what its `state_dict` returns, or else its attributes."""
        if name is None and _look_up(_full_name(type(value)), self._originals) is not type(value):
            return self._opaque(value, None)
        if objects.has_state_methods(value):
            inner = self._node(value.env) if isinstance(value, gymnasium.Wrapper) else None
            return ["declared", name, inner, self._node(value.state_dict())]
        attributes = []
        for attribute, part in objects.attributes_of(value).items():
            self._place.append(attribute)
            attributes.append([attribute, self._node(part)])
            self._place.pop()
        return ["object", name, _full_name(type(value)), attributes]

    def _random(self, value: object, name: str | None) -> _Node:
        return ["random", name, *values.read_random(value)]

    def _model(self, model: Any, name: str | None) -> _Node:
        self._count(0 if name else model.nbuffer)
        return ["model", name, _mujoco_state().read_model(model, whole=name is None)]

    def _data(self, data: Any, name: str | None) -> _Node:
        # A copy of an env has data whose model is a copy of its own, which then goes unused.
        model = self._node(data.model) if id(data.model) in self._indices or name is None else None
        return ["data", name, model, _mujoco_state().read_data(data)]

    def _physics(self, physics: Any, name: str | None) -> _Node:
        if name is None or self._originals.name_of(physics.model.ptr) is None:
            raise self._error("its dm_control Physics was compiled after the env was made")
        return ["original", name]

    def _camera(self, camera: object, name: str | None) -> _Node:
        return ["camera", name, _mujoco_state().read_camera(camera)]

    def _viewer(self, renderer: Any, name: str | None) -> _Node:
        settings = self._node(viewer_module().read_view(renderer))
        return ["viewer", name, settings]

    def _fixed(self, value: Any, name: str | None) -> _Node:
        """Return a node that tells which function, class or the like a value is."""
        if name is not None:
            return ["original", name]
        if isinstance(value, enum.Enum) and _look_up(_full_name(type(value)), self._originals) is type(value):
            return ["member", _full_name(type(value)), value.name]
        if any(value is kind for kind in _DEFAULT_FACTORIES.values()):
            return ["factory", value.__name__]
        return self._opaque(value, None)

    def _opaque(self, value: object, _: None) -> _Node:
        if self._for_recording:
            raise self._error("it needs a pickle")
        if _full_name(type(value)).startswith("pybullet"):
            raise self._error("PyBullet keeps its state elsewhere")
        try:
            return ["pickled", pickles.dumps(value, self._originals.name_of)]
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise self._error(error) from error


class StateWriter:
    """Sets the state of an env, once. Each kind of node has a method, which gets the value to replace."""

    def __init__(self, originals: Originals) -> None:
        self._originals = originals.by_name
        self._look_up = functools.partial(_look_up, originals=originals)
        self._met: list[Any] = []
        self._memory: Any = None

    def write(self, env: object, state: dict[str, Any]) -> None:
        """Set the env from what `StateReader.read` returned."""
        owners = [self._value_of(node, _MISSING) for node in state["mujoco"]]
        self._memory = _mujoco_state().Memory(owners) if owners else None
        self._value_of(state["env"], env)

    def _value_of(self, node: _Node, live: Any) -> Any:
        if not isinstance(node, list):
            return node
        if node[0] in ("again", "ignored"):
            return live if node[0] == "ignored" else self._met[node[1]]
        index = len(self._met)
        self._met.append(_MISSING)
        self._met[index] = getattr(self, f"write_{node[0]}")(live, *node[1:])
        return self._met[index]

    def _begun(self, value: Any) -> Any:
        """Note the value of the present node before its parts are written, since they may refer to it."""
        self._met[-1] = value
        return value

    def _item(self, node: _Node, live: Any) -> Any:
        value = self._value_of(node, live)
        return None if value is _MISSING else value

    def _class(self, full_name: str, is_right: Callable[[Any], bool]) -> Any:
        kind = self._look_up(full_name)
        if kind is None or not is_right(kind):
            raise ValueError(f"The snapshot holds a {full_name}, which this env does not know.")
        return kind

    def write_dtype(self, live: Any, text: str) -> Any:
        return np.dtype(text)

    def write_array(self, live: Any, *packed: Any) -> Any:
        return values.unpack_array(*packed)

    def write_scalar(self, live: Any, *packed: Any) -> Any:
        return values.unpack_array(*packed)[()]

    def write_view(self, live: Any, *place: Any) -> Any:
        return self._memory.view(*place)

    def write_part(self, live: Any, base: _Node, *place: Any) -> Any:
        return values.view_of(self._value_of(base, _MISSING), *place)

    def write_bytes(self, live: Any, packed: Any) -> bytes:
        return values.unpack_bytes(packed)

    def write_built(self, live: Any, kind: str, parts: list[_Node]) -> Any:
        return _BUILT_FROM_PARTS[kind](*(self._item(part, _MISSING) for part in parts))

    def write_mapping(self, live: Any, kind: str, factory: _Node, pairs: list[list[_Node]]) -> Any:
        mapping = self._begun(objects.MAPPINGS[kind]())
        if (default_factory := self._item(factory, _MISSING)) is not None:
            mapping.default_factory = default_factory
        before = live if isinstance(live, dict) else {}
        for key_node, node in pairs:
            key = self._item(key_node, _MISSING)
            mapping[key] = self._item(node, before.get(key, _MISSING))
        return mapping

    def write_sequence(self, live: Any, kind: str, maxlen: int | None, nodes: list[_Node]) -> Any:
        items = self._begun(collections.deque(maxlen=maxlen) if kind == "deque" else [])
        before = dict(enumerate(live)) if isinstance(live, list | tuple) else {}
        items.extend([self._item(node, before.get(index, _MISSING)) for index, node in enumerate(nodes)])
        return items if kind in ("deque", "list") else objects.SEQUENCES[kind](items)

    def write_named_tuple(self, live: Any, kind: str, nodes: list[_Node]) -> Any:
        items = [self._item(node, _MISSING) for node in nodes]
        return tuple.__new__(self._class(kind, objects.is_named_tuple), items)

    def write_object(self, live: Any, name: str | None, kind: str, attributes: list[list[Any]]) -> Any:
        """Set an original's attributes in place, or make an object that came later."""
        value = self._originals.get(name or "") if name is not None else None
        if not _is_named(type(value), kind) or kind_of(value) is not Kind.OBJECT:
            found = self._class(kind, lambda each: objects.kind_of_class(each) is Kind.OBJECT)
            value = found() if found is types.SimpleNamespace else object.__new__(found)
            if type(live) is found:  # for the attributes that are ignored
                vars(value).update(vars(live))
        before = objects.attributes_of(self._begun(value))
        after = {
            attribute: self._value_of(node, before.get(attribute, _MISSING)) for attribute, node in attributes
        }
        for attribute in [*after, *before]:
            if kind_of(before.get(attribute)) is Kind.IGNORED:  # such as a renderer that was opened since
                continue
            if attribute not in after:
                del vars(value)[attribute]
            elif after[attribute] is not _MISSING:
                vars(value)[attribute] = after[attribute]
        return value

    def write_declared(self, live: Any, name: str | None, inner: _Node, state: _Node) -> Any:
        value = self._begun(self._originals.get(name, live) if name is not None else live)
        self._value_of(inner, getattr(value, "env", _MISSING))
        value.load_state_dict(self._value_of(state, _MISSING))
        return value

    def write_random(self, live: Any, name: Any, kind: str, state: Any) -> Any:
        return values.write_random(self._originals.get(name), kind, state)

    def write_model(self, live: Any, name: Any, state: dict[str, Any]) -> Any:
        return _mujoco_state().write_model(self._originals.get(name), state)

    def write_data(self, live: Any, name: Any, model: _Node, state: dict[str, Any]) -> Any:
        data: Any = self._originals.get(name)
        return _mujoco_state().write_data(data, self._item(model, _MISSING) or data.model, state)

    def write_camera(self, live: Any, name: Any, state: dict[str, Any] | None) -> Any:
        return _mujoco_state().write_camera(self._originals.get(name, live), state)

    def write_viewer(self, live: Any, name: Any, settings: _Node) -> Any:
        renderer = self._begun(self._originals.get(name, live))
        view = self._value_of(settings, _MISSING)
        if kind_of(renderer) is Kind.VIEWER:
            viewer_module().write_view(renderer, view)
        return renderer

    def write_original(self, live: Any, name: str) -> Any:
        return self._originals.get(name, live)

    def write_member(self, live: Any, kind: str, name: str) -> Any:
        return self._class(kind, lambda each: issubclass(each, enum.Enum))[name]

    def write_factory(self, live: Any, name: str) -> Any:
        return _DEFAULT_FACTORIES[name]

    def write_pickled(self, live: Any, pickled: bytes) -> Any:
        return pickles.loads(pickled, self._originals.__getitem__)
