"""The statistics that LeRobot's normalisers read."""

import math
from typing import Any

import numpy as np

from envwrap.data.formats.lerobot import layout
from envwrap.data.lazy_arrays import AnyArray, as_vectors
from envwrap.data.statistics import ColumnStats, RowSample

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_MOST_DIMENSIONS = 4096  # a larger array, such as a depth map, gets one figure for all its values
_PIXELS_COUNTED = 1 << 16  # of a block
_VALUES_FOR_QUANTILES = 1 << 19  # of a column


def _sample_pixels(pixels: AnyArray) -> AnyArray:
    """Return a sample of the rows that includes each channel's extremes."""
    sample = pixels[:: len(pixels) // _PIXELS_COUNTED | 1]
    if len(sample) == len(pixels):
        return sample
    channels = range(pixels.shape[1])
    return np.concatenate([sample, [[pick(pixels[:, at]) for at in channels] for pick in (np.min, np.max)]])


class FeatureStats:
    """The range, mean, deviation and quantiles of a column of numbers or pictures."""

    def __init__(self, feature: layout.Feature) -> None:
        self._shape, self._scale = tuple(feature["shape"]), 1
        self._is_sampled = layout.is_camera(feature) or math.prod(self._shape) > _MOST_DIMENSIONS
        if layout.is_camera(feature):
            self._shape, self._scale = (self._shape[-1], 1, 1), 1 if layout.is_depth(feature) else 255
        elif self._is_sampled:
            self._shape = (1,)
        self._moments, self._sample, self._count = ColumnStats(), RowSample(_VALUES_FOR_QUANTILES), 0

    def add(self, block: AnyArray, total: "FeatureStats") -> None:
        """Take in a block of rows, here and in the dataset's `total`."""
        rows = as_vectors(block)
        if self._is_sampled:
            rows = _sample_pixels(block.reshape(-1, self._shape[0])) / self._scale
        for stats in (self, total):
            stats._moments.add(rows)
            stats._sample.add(rows)
            stats._count += len(block)

    def as_json(self) -> dict[str, Any]:
        """Return the statistics in the shapes that LeRobot expects."""
        with np.errstate(invalid="ignore"):  # a column may hold infinities
            quantiles = self._sample.quantiles(list(QUANTILES.values()))
        arrays = self._moments.arrays() | dict(zip(QUANTILES, quantiles, strict=True))
        return {kind: values.reshape(self._shape).tolist() for kind, values in arrays.items()} | {
            "count": [self._count]
        }


def has_stats(name: str, feature: layout.Feature) -> bool:
    """Return whether a column gets statistics. LeRobot takes any with "image" in its name for a picture."""
    if layout.is_camera(feature):
        return True
    return feature["dtype"] not in ("string", "language") and "image" not in name
