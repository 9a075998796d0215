"""What lets one wrapper serve a single env and a batch of them.

A batched stack has the spaces of one env, and its calls carry a leading axis with a row for each env in
`Batch.rows`. Wrappers keep their state in arrays that begin with `Batch.shape` and index them by `rows`.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

Info: TypeAlias = dict[Any, Any]
"""One env's info. In a batch: a map from env index to info, without the envs that report nothing."""

Step: TypeAlias = tuple[Any, Any, Any, Any, Info]
"""Observation, reward, terminated, truncated and info."""

ALL = slice(None)


class Batch:
    """The envs that the call in hand is about. This base class stands for a single env."""

    shape: tuple[int, ...] = ()
    rows: Any = ()

    flags: Any = bool
    numbers: Any = float
    any: Any = bool

    def each(self, where: Any = True) -> Sequence[tuple[Any, Any]]:
        """For each env where a flag is set: its index in wrappers' state, and in the call's arrays."""
        return (((), ()),) if where else ()

    def info_of(self, info: Info, row: Any) -> Info:
        return info

    def pick(self, value: Any, place: Any) -> Any:
        """One env's part of an array, or of the list of seeds, that a call carries."""
        return value

    def describe(self, row: Any) -> str:
        return "the env"

    @contextlib.contextmanager
    def only(self, rows: Any) -> Iterator[None]:
        """Make calls be about these rows, for a while."""
        before, self.rows = self.rows, rows
        try:
            yield
        finally:
            self.rows = before


class Many(Batch):
    """`rows` is `ALL`, an array of env indices, or one index, in which case calls have no leading axis."""

    flags = numbers = staticmethod(np.asarray)
    any = staticmethod(np.count_nonzero)

    def __init__(self, size: int) -> None:
        self.shape = (size,)
        self.rows = ALL
        self._indices = np.arange(size)

    def each(self, where: Any = True) -> Sequence[tuple[Any, Any]]:
        if isinstance(self.rows, int):
            return [(self.rows, ())] if where else []
        rows = self._indices[self.rows]
        places = np.flatnonzero(np.broadcast_to(where, rows.shape))
        return list(zip(rows[places].tolist(), places.tolist(), strict=True))

    def info_of(self, info: Info, row: Any) -> Info:
        found: Info = info.setdefault(row, {})
        return found

    def pick(self, value: Any, place: Any) -> Any:
        return value if place == () else value[place]

    def describe(self, row: Any) -> str:
        return f"env {row}"


SINGLE = Batch()


def discount_of(terminated: Any, info: Info) -> float:
    """One env's discount: `info` holds it only where the flags cannot express it."""
    return float(info.get("discount", 0.0 if terminated else 1.0))
