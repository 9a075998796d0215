"""What lets one wrapper serve a single env and a batch of envs.

A batched stack has the spaces of one env. Its actions, observations, rewards and flags have a first axis,
with a row for each env that the current call applies to. All layers of a stack share one `EnvBatch`, which
says which envs those are.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

Info: TypeAlias = dict[Any, Any]
"""One env's info. In a batch it maps env ids to infos, and leaves out the envs that report nothing."""

Step: TypeAlias = tuple[Any, Any, Any, Any, Info]
"""Observation, reward, terminated, truncated and info."""

EnvId: TypeAlias = Any
"""An env's index in its batch. A single env has `()`, which indexes a whole array."""

EnvIds: TypeAlias = Any
"""An index into an array with a row for each env: one `EnvId`, an array of them, or `ALL`."""

ALL = slice(None)
SUCCESS_KEY = "success"

_Entry = TypeVar("_Entry")


class InfosByEnv(dict[int, Info]):
    """A batch's info as a user's wrapper gets it. It refuses to be used as one env's info."""

    @staticmethod
    def check_key(key: Any) -> Any:
        """Return `key` unless it is text."""
        if isinstance(key, str):
            raise TypeError(
                f"In a batch, info maps env ids to infos, so it cannot hold {key!r}. "
                "Use self.env_batch.info_of(info, env_id), or leave supports_batch unset."
            )
        return key

    def __missing__(self, key: Any) -> Info:
        raise KeyError(self.check_key(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self.check_key(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(self.check_key(key), default)


class EnvBatch:
    """The envs that the current `step`, `reset` or snapshot applies to. This class stands for a single env.

    Attributes:
        shape: `(num_envs,)`, or `()` for a single env. Begin the shape of an array of state with it.
        env_ids: The current envs, as an index into such an array.
    """

    shape: tuple[int, ...] = ()
    env_ids: EnvIds = ()

    _offer_kernel: Callable[[int, int], bool] | None = None
    """If set, the backend calls it before it runs a kernel for the current envs, with the addresses of the
    kernel and its job. True means that it has run the kernel, on threads that several batches share."""

    # A single env gives Python's own bools and floats, and a batch gives arrays.
    _as_flags: Callable[[Any], Any] = bool
    _as_floats: Callable[[Any], Any] = float
    _any: Callable[[Any], object] = bool

    def each(self, where: Any = True) -> Sequence[tuple[EnvId, EnvId]]:
        """Return the id of each current env for which `where` is true, and its row in the call's arrays."""
        return (((), ()),) if where else ()

    def info_of(self, info: Info, env_id: EnvId) -> Info:
        """Return one env's own dict within a call's info, to read or to add to."""
        return info

    def take(self, value: Any, row: EnvId) -> Any:
        """Return one env's part of a call's array, or of its list of seeds. None stays None."""
        return value

    def _describe(self, env_id: EnvId) -> str:
        """Name an env in a message."""
        return "the env"

    def _call_shape(self) -> tuple[int, ...]:
        """Return the first axis of the current call's arrays, or `()` if they have none."""
        return ()

    @contextlib.contextmanager
    def select(self, env_ids: EnvIds) -> Iterator[None]:
        """Make the calls inside a `with` block apply to these envs, as `np_random` needs of one."""
        before, self.env_ids = self.env_ids, env_ids
        try:
            yield
        finally:
            self.env_ids = before


class VectorBatch(EnvBatch):
    """The envs of a vector env that run under one stack. If `env_ids` is an int, calls have no first axis.

    Args:
        size: How many envs.
        positions: Each one's index in the vector env, if that has other envs too. Messages give these.
    """

    _as_flags = _as_floats = staticmethod(np.asarray)
    _any = staticmethod(np.count_nonzero)

    def __init__(self, size: int, positions: Sequence[int] | None = None) -> None:
        self.shape = (size,)
        self.env_ids = ALL
        self._indices = np.arange(size)
        self._positions = self._indices if positions is None else np.array(positions)

    def each(self, where: Any = True) -> Sequence[tuple[EnvId, EnvId]]:
        if isinstance(self.env_ids, int):
            return [(self.env_ids, ())] if where else []
        env_ids = self._indices[self.env_ids]
        rows = np.flatnonzero(np.broadcast_to(where, env_ids.shape))
        return list(zip(env_ids[rows].tolist(), rows.tolist(), strict=True))

    def info_of(self, info: Info, env_id: EnvId) -> Info:
        found: Info = info.setdefault(env_id, {})
        return found

    def take(self, value: Any, row: EnvId) -> Any:
        return value if row == () or value is None else value[row]

    def _describe(self, env_id: EnvId) -> str:
        return f"env {self._positions[env_id]}"

    def _call_shape(self) -> tuple[int, ...]:
        return np.shape(self._indices[self.env_ids])


SINGLE_ENV = EnvBatch()


def discount_of(terminated: object, info: Info) -> float:
    """Return one env's discount. `info` holds it only where the flags cannot express it."""
    return float(info.get("discount", 0.0 if terminated else 1.0))


def success_entry(info: Mapping[str, _Entry]) -> _Entry | None:
    """Return the entry that reports success. Gymnasium-Robotics and SB3 call it `is_success`."""
    return info.get(SUCCESS_KEY, info.get("is_success"))


def success_in(info: Mapping[str, object]) -> bool | None:
    """Return the success that one step's info reports, or None if it does not say."""
    return None if (entry := success_entry(info)) is None else bool(entry)
