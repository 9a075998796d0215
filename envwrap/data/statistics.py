"""The mean, deviation and range of each dimension of a column, gathered a block at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from envwrap.core.moments import merge_moments
from envwrap.data.lazy_arrays import AnyArray, as_vectors


def json_numbers(values: ArrayLike) -> Any:
    """Return a number or nested lists for JSON, with None for NaN and infinity."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]


class ColumnStats:
    """The statistics of the rows seen so far. Each row counts as a flat vector."""

    low: AnyArray
    high: AnyArray
    mean: AnyArray
    var: AnyArray
    count = 0

    def add(self, block: AnyArray) -> None:
        """Take in a block of rows."""
        # Each dimension gets a row of its own: NumPy is several times slower along a short last axis.
        values = np.array(as_vectors(block).T, np.float64, order="C")
        low, high, count = values.min(1), values.max(1), len(block)
        with np.errstate(invalid="ignore", over="ignore"):
            mean = values.sum(1) / count
            values -= mean[:, None]
            self._merge(count, low, high, mean, np.einsum("ij,ij->i", values, values) / count)

    def merge(self, other: "ColumnStats") -> None:
        self._merge(other.count, other.low, other.high, other.mean, other.var)

    def _merge(self, count: int, low: AnyArray, high: AnyArray, mean: AnyArray, var: AnyArray) -> None:
        """Take in the statistics of `count` more rows."""
        if self.count:
            low, high = np.minimum(self.low, low), np.maximum(self.high, high)
            mean, var = merge_moments(self.mean, self.var, self.count, mean, var, count)
        self.count, self.low, self.high, self.mean, self.var = self.count + count, low, high, mean, var

    def arrays(self) -> dict[str, AnyArray]:
        return {"mean": self.mean, "std": np.sqrt(self.var), "min": self.low, "max": self.high}


class RowSample:
    """A seeded, uniform sample of the rows seen so far, for quantiles. It has all of them while they fit."""

    def __init__(self, max_values: int = 1 << 22) -> None:
        self._max_values, self._random = max_values, np.random.default_rng(0)
        self._blocks: list[AnyArray] = []
        self._draws: list[AnyArray] = []  # a random number for each row; the rows with the lowest are kept
        self._values, self._highest = 0, 1.0  # rows that drew above `_highest` are not in the sample

    def add(self, block: AnyArray) -> None:
        """Take in a block of rows."""
        self._blocks.append(np.array(as_vectors(block)))
        self._draws.append(self._random.random(len(block)))
        self._values += block.size
        if self._values > 2 * self._max_values:
            rows, draws = np.concatenate(self._blocks), np.concatenate(self._draws)
            kept = np.argsort(draws)[: max(self._max_values // rows.shape[1], 1)]
            self._blocks, self._draws, self._values = [rows[kept]], [draws[kept]], len(kept) * rows.shape[1]
            self._highest = draws[kept[-1]]

    def quantiles(self, shares: ArrayLike) -> AnyArray:
        """Return a row for each share, with that quantile of each dimension."""
        rows = np.concatenate(self._blocks, dtype=np.float64)[np.concatenate(self._draws) <= self._highest]
        found: AnyArray = np.quantile(rows, np.asarray(shares, np.float64), axis=0)
        return found
