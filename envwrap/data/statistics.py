"""The mean, deviation and range of each dimension, gathered a block at a time."""

from typing import Any

import numpy as np

from envwrap.data.lazy_arrays import Array, as_vectors


def plain_numbers(values: Any) -> Any:
    """JSON has no NaN or infinity, so those are null."""
    array = np.asarray(values, np.float64)
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]


class Statistics:
    def __init__(self) -> None:
        self.count = 0
        self.ragged = False
        """Whether rows of another size were met, and passed over."""

    def add(self, block: Array) -> None:
        # Each dimension in a row of its own: NumPy is several times slower along a short last axis.
        values = np.array(as_vectors(block).T, np.float64, order="C")
        low, high, count = values.min(1), values.max(1), len(block)
        with np.errstate(invalid="ignore", over="ignore"):
            mean = values.sum(1) / count
            values -= mean[:, None]
            self._join(count, low, high, mean, np.einsum("ij,ij->i", values, values))

    def merge(self, other: "Statistics") -> None:
        self._join(other.count, other.low, other.high, other.mean, other._squares)

    def _join(self, count: int, low: Array, high: Array, mean: Array, squares: Array) -> None:
        if self.count:
            shift, share = mean - self.mean, count / (self.count + count)
            low, high = np.minimum(self.low, low), np.maximum(self.high, high)
            mean, squares = (
                self.mean + shift * share,
                self._squares + squares + shift**2 * (self.count * share),
            )
        self.count += count
        self.low: Array = low
        self.high: Array = high
        self.mean: Array = mean
        self._squares: Array = squares

    def arrays(self) -> dict[str, Array]:
        return {
            "mean": self.mean,
            "std": np.sqrt(self._squares / self.count),
            "min": self.low,
            "max": self.high,
        }
