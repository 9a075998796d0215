"""A running mean and variance, for normalising observations and rewards."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.core.arrays import Floats
from envwrap.core.moments import merge_moments
from envwrap.data.normalization import read_arrays, write_arrays

_PRIOR_COUNT = 1e-4  # the weight of the starting guess, as in Gymnasium and Stable-Baselines3


def read_stats_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the mean, variance and count that `RunningStats.save` wrote."""
    return read_arrays(path, ("mean", "var", "count"))


class RunningStats:
    """The mean and variance of all the samples seen so far.

    Args:
        shape: The shape of one sample.

    Attributes:
        mean: The mean, which starts at 0.
        var: The variance, which starts at 1.
        count: The number of samples, plus a small weight for those starting values.
        frozen: Whether new samples are ignored.
    """

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.mean: NDArray[np.float64] = np.zeros(shape)
        self.var: NDArray[np.float64] = np.ones(shape)
        self.count = _PRIOR_COUNT
        self.frozen = False
        self._deferred: list[NDArray[np.float64]] | None = None
        """In a worker process: the samples that the parent has yet to merge."""

    def freeze(self, frozen: bool = True) -> None:
        """Stop updating the statistics, as for evaluation.

        Args:
            frozen: False starts updating them again.
        """
        self.frozen = frozen

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the statistics to a .npz file.

        Args:
            path: The file to write or replace.
        """
        write_arrays(path, {"mean": self.mean, "var": self.var, "count": np.float64(self.count)})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Replace the statistics with saved ones. `frozen` stays as it is.

        Args:
            path: A file that `save` wrote.

        Raises:
            ValueError: If the file holds something else, or statistics of another shape.
        """
        self.load_state_dict({**read_stats_file(path), "frozen": self.frozen})

    def _learn(self, samples: NDArray[np.float64]) -> tuple[Floats, Floats]:
        """Take in one sample or a batch, and return the mean and variance to normalise each by.

        Those are the earlier statistics with only that sample added. So an env's result depends neither on
        the other envs in the same step, nor on the process that it runs in.
        """
        if self.frozen:
            return self.mean, self.var
        own = merge_moments(self.mean, self.var, self.count, samples, 0.0, 1)
        if self._deferred is not None:
            self._deferred.append(samples.reshape(-1, *self.mean.shape))
        elif samples.shape == self.mean.shape:
            (self.mean, self.var), self.count = own, self.count + 1
        else:
            self._merge(samples)
        return own

    def _merge(self, samples: NDArray[np.float64]) -> None:
        """Add a batch of samples to the statistics."""
        batch = samples.mean(0), samples.var(0), len(samples)
        self.mean, self.var = merge_moments(self.mean, self.var, self.count, *batch)
        self.count += len(samples)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the statistics and of `frozen`."""
        return {
            "mean": np.array(self.mean),
            "var": np.array(self.var),
            "count": self.count,
            "frozen": self.frozen,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the statistics and `frozen`.

        Args:
            state: What `state_dict` returned.

        Raises:
            ValueError: If the statistics have another shape.
        """
        if not np.shape(state["mean"]) == np.shape(state["var"]) == self.mean.shape:
            raise ValueError(
                f"These statistics have shape {np.shape(state['mean'])}; this env needs {self.mean.shape}."
            )
        self.mean, self.var = np.array(state["mean"], float), np.array(state["var"], float)
        self.count, self.frozen = float(state["count"]), bool(state["frozen"])
