"""Copying what the user has registered into a worker, which starts with none of it."""

import dataclasses
import functools
import pickle
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from envwrap.workers.commands import cannot_send_error

T = TypeVar("T")


class _UnsentEntry:
    """Takes the place of an entry that could not reach the worker. Any use of it raises the reason."""

    listed = False  # listing the tasks is not a use of this one

    def __init__(self, name: str, reason: str) -> None:
        self._name, self._reason = name, reason

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise cannot_send_error(f"What is registered as {self._name!r}", self._reason)

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute.startswith("_"):  # `copy` and `inspect` look for these
            raise AttributeError(attribute)
        self()


def with_registries(registries: Sequence[str], build: Callable[[], T]) -> Callable[[], T]:
    """Return a function for a worker, which first fills its registries like ours and then calls `build`.

    Each registry is a dict, named as "module:name". An entry that cannot be sent matters only if it is used.
    """
    entries = [
        (registry, name, isinstance(entry, EnvSpec), _pickle_entry(entry))
        for registry in registries
        for name, entry in pkgutil.resolve_name(registry).items()
    ]
    return functools.partial(_fill_and_build, entries, build)


def _pickle_entry(entry: object) -> bytes | str:
    """Return an entry as bytes, or as text the reason why it cannot be pickled."""
    try:
        # A worker has its own `__main__`, so an entry point there is sent as the object that it names.
        if isinstance(entry, EnvSpec) and str(entry.entry_point).startswith("__main__:"):
            entry = dataclasses.replace(entry, entry_point=pkgutil.resolve_name(str(entry.entry_point)))
        return bytes(cloudpickle.dumps(entry))
    except Exception as error:
        return str(error)


def _fill_and_build(entries: list[tuple[str, str, bool, Any]], build: Callable[[], T]) -> T:
    """Register the entries, on the first call only, and return `build()`."""
    while entries:
        registry, name, is_spec, pickled = entries.pop()
        table = pkgutil.resolve_name(registry)
        try:
            table[name] = pickle.loads(pickled)
        except Exception as error:
            unsent = _UnsentEntry(name, pickled if isinstance(pickled, str) else str(error))
            # Gymnasium reads every spec's id. An import in this process may have registered the real entry.
            table.setdefault(name, EnvSpec(name, unsent) if is_spec else unsent)
    return build()
