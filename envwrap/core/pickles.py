"""Pickles of a part of an env's state, which refer to the live objects around that part."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle


def dumps(value: object, key_of: Callable[[object], Any]) -> bytes:
    """Pickle a value. An object for which `key_of` is not None is stored as that key."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        """Writes a key in the place of each live object."""

        def persistent_id(self, part: object) -> Any:
            return key_of(part)

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def loads(pickled: bytes, object_of: Callable[[Any], object]) -> Any:
    """Return the value that `dumps` was given. Raise ValueError for a pickle that came from a recording."""
    # A recording cannot hold bytes, but it can hold NumPy's subclass of them.
    if type(pickled) is not bytes:
        raise ValueError("This stored state holds a pickle, which envwrap does not load from a recording.")

    class Unpickler(pickle.Unpickler):
        """Puts the live objects in the place of the keys."""

        def persistent_load(self, key: Any) -> Any:
            return object_of(key)

    return Unpickler(io.BytesIO(pickled)).load()
