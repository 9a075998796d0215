"""A mean and variance that are learnt on the way."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.data.normalization import read_arrays, write_arrays

_PRIOR_COUNT = 1e-4  # the weight of the starting guess, as in Gymnasium and Stable-Baselines3


def read_stats_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    return read_arrays(path, ("mean", "var", "count"))


class RunningStats:
    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.mean: NDArray[np.float64] = np.zeros(shape)
        self.var: NDArray[np.float64] = np.ones(shape)
        self.count = _PRIOR_COUNT
        self.frozen = False
        self._deferred: list[NDArray[np.float64]] | None = None
        """In a worker process: the samples that the parent has yet to merge."""

    def freeze(self, frozen: bool = True) -> None:
        """Stop learning, as for evaluation. `freeze(False)` starts again."""
        self.frozen = frozen

    def save(self, path: str | os.PathLike[str]) -> None:
        write_arrays(path, {"mean": self.mean, "var": self.var, "count": np.float64(self.count)})

    def load(self, path: str | os.PathLike[str]) -> None:
        """Take saved statistics. Whether they are frozen stays as it was."""
        self.load_state_dict({**read_stats_file(path), "frozen": self.frozen})

    def _learn(self, samples: NDArray[np.float64]) -> tuple[Any, Any]:
        """Take in one sample, or a batch. Returns for each the mean and variance with it alone added.

        So no env's result depends on its neighbours in the same step, or on the process that it is in.
        """
        if self.frozen:
            return self.mean, self.var
        own = self._with(samples, 0.0, 1)
        if self._deferred is not None:
            self._deferred.append(samples.reshape(-1, *self.mean.shape))
        elif samples.shape == self.mean.shape:
            (self.mean, self.var), self.count = own, self.count + 1
        else:
            self._merge(samples)
        return own

    def _merge(self, samples: NDArray[np.float64]) -> None:
        self.mean, self.var = self._with(samples.mean(0), samples.var(0), len(samples))
        self.count += len(samples)

    def _with(self, mean: Any, var: Any, count: int) -> tuple[Any, Any]:
        share = count / (self.count + count)
        shift = mean - self.mean
        return self.mean + shift * share, (self.var + shift * shift * share) * (1 - share) + var * share

    def state_dict(self) -> dict[str, Any]:
        return {
            "mean": np.array(self.mean),
            "var": np.array(self.var),
            "count": self.count,
            "frozen": self.frozen,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not np.shape(state["mean"]) == np.shape(state["var"]) == self.mean.shape:
            raise ValueError(
                f"These statistics have shape {np.shape(state['mean'])}; this env needs {self.mean.shape}."
            )
        self.mean, self.var = np.array(state["mean"], float), np.array(state["var"], float)
        self.count, self.frozen = float(state["count"]), bool(state["frozen"])
