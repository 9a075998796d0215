"""Bringing an exception from a worker process to its parent, with its type, message and attributes.

Plain pickling is not enough. It calls `type(error)(*error.args)`, which fails or changes the message if the
class has its own `__init__`, and one attribute that cannot be pickled would lose the whole exception.
"""

import contextlib
import pickle
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import cloudpickle

T = TypeVar("T")


def add_first_note(error: BaseException, note: str) -> None:
    """Put a short note, such as "In env 3.", before the error's others. The command line prints the first."""
    others = [other for other in getattr(error, "__notes__", ()) if other != note]
    vars(error)["__notes__"] = [note, *others]


@contextlib.contextmanager
def noting_errors(note: str) -> Iterator[None]:
    """Add a first note to any exception that the `with` block raises."""
    try:
        yield
    except Exception as error:
        add_first_note(error, note)
        raise


def _try_call(function: Callable[[Any], T], value: object, default: T) -> T:
    """Return `function(value)`, or `default` if that raises."""
    with contextlib.suppress(Exception):
        return function(value)
    return default


class _PackedValue:
    """One pickled value. If the value cannot be restored, this object takes its place and prints like it."""

    def __init__(self, value: object) -> None:
        self._pickled = _try_call(cloudpickle.dumps, value, b"")
        self._str, self._repr = _try_call(str, value, "?"), _try_call(repr, value, "?")

    def unpack(self) -> Any:
        return _try_call(pickle.loads, self._pickled, self)

    def __str__(self) -> str:
        return self._str

    def __repr__(self) -> str:
        return self._repr


def _attributes(error: Exception) -> dict[str, object]:
    """Return an error's attributes, with those that are kept outside its `__dict__`, such as `errno`."""
    slots = {}
    for kind in type(error).__mro__:
        for name, member in vars(kind).items():
            # An AttributeError's `obj` would be a whole env.
            if isinstance(member, types.MemberDescriptorType) and member is not AttributeError.obj:
                value = getattr(error, name, None)
                if value is not None or kind.__module__ != "builtins":  # there None means "not set"
                    slots[name] = value
    return slots | vars(error)


class PackedError:
    """An exception in a form that can always be pickled, with its traceback as text."""

    def __init__(self, error: Exception) -> None:
        self._classes = [_PackedValue(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]
        self._whole = _PackedValue(error)
        self._args = [_PackedValue(argument) for argument in error.args]
        self._attributes = {name: _PackedValue(value) for name, value in _attributes(error).items()}
        self._traceback = "".join(traceback.format_exception(error)).rstrip()

    def unpack(self) -> Exception:
        """Return the exception, with a short first note and the worker's traceback as its last note."""
        error = self._rebuild()
        if not getattr(error, "__notes__", None):
            add_first_note(error, "In a worker process.")
        error.add_note(f"The worker's traceback:\n{self._traceback}")
        return error

    def _rebuild(self) -> Exception:
        """Return the exception in its own class, or else in the nearest base class that exists here."""
        own_class, *bases = self._classes
        with contextlib.suppress(Exception):
            return self._instance_of(own_class.unpack())
        if isinstance(error := self._whole.unpack(), Exception):  # a compiled class may pickle itself
            return error
        for base in bases[:-1]:  # a RuntimeError says more than the last one, Exception
            with contextlib.suppress(Exception):
                error = self._instance_of(base.unpack())
                if str(error) != str(self._whole):
                    error.args = (str(self._whole),)
                return error
        return RuntimeError(str(self._whole))

    def _instance_of(self, kind: type[Exception]) -> Exception:
        """Return an instance with the original's args and attributes, made without calling `__init__`."""
        args = tuple(argument.unpack() for argument in self._args)
        built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error: Exception = built_in.__new__(kind, *args)
        object.__setattr__(error, "args", args)
        for name, value in self._attributes.items():
            with contextlib.suppress(AttributeError):  # it is read-only, and `__new__` has set it
                object.__setattr__(error, name, value.unpack())
        return error
