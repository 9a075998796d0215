"""What `load` gives: episodes of plain arrays."""

import copy
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from envwrap.core.tree import unflatten_dict
from envwrap.data.lazy import TREES, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array


class Episode:
    """T steps: `actions[t]` is taken at `observations[key][t]` and earns `rewards[t]`.

    It comes from `envwrap.load`. Arrays are read at first use, and a field that the source lacks is None.
    """

    def __init__(self, lazy: LazyEpisode, /) -> None:
        self._lazy = lazy
        self.terminated, self.truncated = lazy.terminated, lazy.truncated
        self.meta = copy.deepcopy(lazy.meta)  # a reader may share parts of it between episodes

    def __len__(self) -> int:
        return len(self._lazy)

    @functools.cached_property
    def observations(self) -> dict[str, Any]:
        """T+1 rows each, or T where the source dropped the last."""
        return self._whole("observations") or {}

    @functools.cached_property
    def actions(self) -> Any:
        return self._whole("actions")

    @functools.cached_property
    def rewards(self) -> Array | None:
        return self._lazy.rewards

    @functools.cached_property
    def discounts(self) -> Array | None:
        return self._lazy.discounts

    @functools.cached_property
    def infos(self) -> dict[str, Any]:
        """Row t is what step t reported. `_key` marks the rows that have a key, if some do not."""
        return self._whole("infos") or {}

    @functools.cached_property
    def start(self) -> dict[str, Any] | None:
        """The state that the episode began in, for `envwrap.restore`."""
        return self._lazy.start

    def _whole(self, field: str) -> Any:
        columns = self._lazy.columns(field)
        arrays = {key: np.require(rows.read(), None, ["C", "O", "W", "E"]) for key, rows in columns.items()}
        return unflatten_dict(arrays) if arrays else None

    def __getstate__(self) -> dict[str, Any]:
        """Open files cannot be sent to another process, so the arrays go."""
        fields = {field: getattr(self, field) for field in (*TREES, "rewards", "discounts", "start")}
        lazy = LazyEpisode(len(self), fields.get, self.terminated, self.truncated, self.meta)
        lazy.origin = self._lazy.origin
        return {**vars(self), "_lazy": lazy}

    def __repr__(self) -> str:
        return f"<Episode of {len(self)} steps, terminated={self.terminated}, truncated={self.truncated}>"


def as_lazy(episode: Episode) -> LazyEpisode:
    return episode._lazy


class Dataset(Sequence[Episode]):
    """Episodes that are opened when asked for, and not kept. It comes from `envwrap.load`."""

    def __init__(self, lazy: LazyDataset, /) -> None:
        self._lazy = lazy

    @property
    def path(self) -> Path:
        return self._lazy.path

    @property
    def format(self) -> str:
        return self._lazy.format

    @property
    def masks(self) -> dict[str, list[int]]:
        """Named subsets, by their episodes' indices."""
        return self._lazy.masks

    def masked(self, name: str) -> "Dataset":
        """The episodes of one of `masks`."""
        return Dataset(self._lazy.masked(name))

    def __len__(self) -> int:
        return len(self._lazy)

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...

    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if isinstance(index, slice):
            return Dataset(self._lazy.part(range(len(self))[index]))
        return Episode(self._lazy[index])

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes>"
