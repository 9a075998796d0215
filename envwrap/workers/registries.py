"""Carrying what the user has registered into a worker, which starts clean."""

import contextlib
import dataclasses
import functools
import pickle
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec


def with_registries(tables: Sequence[str], build: Callable[[], Any]) -> Callable[[], Any]:
    """`build`, after filling the dicts at these "module:name" places as they are here."""
    entries = []
    for table in tables:
        for key, value in pkgutil.resolve_name(table).items():
            # An entry that cannot travel matters only if it is used, and then it is reported as unknown.
            with contextlib.suppress(TypeError, ValueError, AttributeError, pickle.PicklingError):
                entries.append((table, key, cloudpickle.dumps(_without_main(value))))
    return functools.partial(_fill_and_build, entries, build)


def _without_main(entry: Any) -> Any:
    """A worker has its own `__main__`, so a Gymnasium entry that names something there takes it along."""
    if isinstance(entry, EnvSpec) and str(entry.entry_point).startswith("__main__:"):
        return dataclasses.replace(entry, entry_point=pkgutil.resolve_name(str(entry.entry_point)))
    return entry


def _fill_and_build(entries: list[tuple[str, str, bytes]], build: Callable[[], Any]) -> Any:
    while entries:
        table, key, pickled = entries.pop()
        with contextlib.suppress(ImportError, AttributeError):
            pkgutil.resolve_name(table)[key] = pickle.loads(pickled)
    return build()
