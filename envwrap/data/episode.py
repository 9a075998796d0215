"""The type in which all formats meet."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

from numpy.typing import NDArray


class Episode:
    """T steps: `actions[t]` is taken at `observations[key][t]` and earns `rewards[t]`.

    Arrays are read at first use. `read` gives a field by name, or None if the source lacks it.
    """

    def __init__(
        self,
        length: int,
        read: Callable[[str], Any],
        terminated: bool | None,
        truncated: bool | None,
        meta: dict[str, Any],
    ) -> None:
        self._length, self._read = length, read
        self.terminated, self.truncated, self.meta = terminated, truncated, meta

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def observations(self) -> dict[str, Any]:
        """T+1 rows each, or T where the source dropped the last."""
        return self._read("observations") or {}

    @functools.cached_property
    def actions(self) -> Any:
        return self._read("actions")

    @functools.cached_property
    def rewards(self) -> NDArray[Any] | None:
        return self._read("rewards")  # type: ignore[no-any-return]

    @functools.cached_property
    def discounts(self) -> NDArray[Any] | None:
        return self._read("discounts")  # type: ignore[no-any-return]

    @functools.cached_property
    def infos(self) -> dict[str, Any]:
        """Row t is what step t reported. `_key` marks the rows that have a key, if some do not."""
        return self._read("infos") or {}

    @functools.cached_property
    def start(self) -> dict[str, Any] | None:
        """The state that the episode began in, for `envwrap.restore`."""
        return self._read("start")  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<Episode of {len(self)} steps, terminated={self.terminated}, truncated={self.truncated}>"


class Dataset(Sequence[Episode]):
    """Episodes that are opened when asked for, and not kept."""

    def __init__(self, sources: Sequence[Any], open_episode: Callable[[Any], Episode]) -> None:
        self._sources, self._open = sources, open_episode

    def __len__(self) -> int:
        return len(self._sources)

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...

    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if isinstance(index, slice):
            return Dataset(self._sources[index], self._open)
        return self._open(self._sources[index])

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes>"
