"""Letting the envs of one batched stack differ in the attributes of its wrappers."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from envwrap.core.simulator import Env
from envwrap.vector.attributes import fingerprint

_ABSENT = object()


class OwnAttributes:
    """Each env's value of the attributes in which the envs of a batch differ.

    A wrapper has one value at a time. So envs with equal values form a group, and each group is stepped in a
    call of its own, with its values loaded.

    Attributes:
        groups: A number for each env, the same within a group. It is empty while all envs are alike.
    """

    def __init__(self, wrappers: Sequence[Env], size: int) -> None:
        self._wrappers, self._size = wrappers, size
        self._values: dict[tuple[int, str], list[Any]] = {}  # by a wrapper's index and an attribute's name
        self._changed = False
        self.groups: list[int] = []

    def _load(self, env_id: int) -> None:
        for (index, name), values in self._values.items():
            if values[env_id] is _ABSENT:
                vars(self._wrappers[index]).pop(name, None)
            else:
                vars(self._wrappers[index])[name] = values[env_id]

    @contextlib.contextmanager
    def of_group(self, env_id: int) -> Iterator[None]:
        """Load the values of an env's group for a `with` block, and keep what the block makes of them."""
        self._load(env_id)
        try:
            yield
        finally:
            for (index, name), values in self._values.items():
                if (now := vars(self._wrappers[index]).get(name, _ABSENT)) is not values[env_id]:
                    pairs = zip(self.groups, values, strict=True)
                    values[:] = [now if group == self.groups[env_id] else old for group, old in pairs]

    @contextlib.contextmanager
    def of_env(self, env_id: int, watched: Sequence[int]) -> Iterator[None]:
        """Load an env's values for a `with` block. What that assigns in the `watched` wrappers is its own.

        Call `regroup` before the next step.
        """
        self._load(env_id)
        before = {index: dict(vars(self._wrappers[index])) for index in watched}
        try:
            yield
        finally:
            for index, old in before.items():
                new = vars(self._wrappers[index])
                for name in old.keys() | new.keys():
                    if (now := new.get(name, _ABSENT)) is not (earlier := old.get(name, _ABSENT)):
                        self._values.setdefault((index, name), [earlier] * self._size)[env_id] = now
                        self._changed = True

    def regroup(self) -> None:
        """Form the groups anew, and forget the attributes in which the envs no longer differ."""
        if not self._changed:
            return
        self._load(0)
        columns = {place: _fingerprints(values) for place, values in self._values.items()}
        columns = {place: column for place, column in columns.items() if len(set(column)) > 1}
        self._values = {place: self._values[place] for place in columns}
        first_env: dict[Hashable, int] = {}
        rows = enumerate(zip(*columns.values(), strict=True))
        self.groups = [first_env.setdefault(row, env_id) for env_id, row in rows]
        for values in self._values.values():  # a group shares one object, which a step may change in place
            values[:] = [values[first] for first in self.groups]
        self._changed = False


def _fingerprints(values: Sequence[Any]) -> list[Hashable]:
    """Return the fingerprint of each value. An object that occurs several times is pickled once."""
    by_id = {key: fingerprint(value) for key, value in {id(value): value for value in values}.items()}
    return [by_id[id(value)] for value in values]
