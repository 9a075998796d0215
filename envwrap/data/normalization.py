"""Files of statistics, and mapping a range onto [-1, 1].

`normalization.npz` holds `obs_min`, `obs_max`, `action_min` and `action_max`. `obs_keys` and `obs_sizes` name
the parts of those vectors, and `obs_source_keys` and `obs_source_sizes` do so as they were before any
renaming or joining. Actions have the same four.
"""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.data.files import atomic_path

NORMALIZATION = "normalization.npz"
SUMMARY = "summary.json"
Range = tuple[NDArray[Any], NDArray[Any]]
Parts = Sequence[tuple[str, int]]
"""The name and the size of each part of a vector, in order."""

_NOISE = 1e-6  # a range up to this wide is noise, whatever its values
_NOISE_ROUNDINGS = 2  # and so is one that reaches this many roundings to either side

_KINDS = {"mean": "running statistics, which go with normalize_obs=True, as obs_stats"}  # by the first array


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Write a .npz file atomically."""
    with atomic_path(Path(path).expanduser()) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: str | os.PathLike[str], names: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Read these arrays from a .npz file. Raise ValueError if one is missing or is not finite."""
    try:
        with Path(path).expanduser().open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
            if missing := [name for name in names if name not in file]:
                held = _KINDS.get(next(iter(file), ""), ", ".join(file) or "nothing")
                raise ValueError(f"{path} lacks {', '.join(missing)}; it holds {held}.")
            arrays = {name: np.asarray(file[name], np.float64) for name in names}
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not a whole .npz file.") from error
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError(f"{path} holds NaN or infinity.")
    return arrays


def parts_as_arrays(prefix: str, written: Parts, in_source: Parts) -> dict[str, NDArray[Any]]:
    """Return the arrays that name the parts of the ranges of "obs" or "action"."""
    arrays = {}
    for start, parts in ((prefix, written), (f"{prefix}_source", in_source)):
        arrays[f"{start}_keys"] = np.array([name for name, _ in parts], str)
        arrays[f"{start}_sizes"] = np.array([size for _, size in parts], np.int64)
    return arrays


def read_parts(path: Path, prefix: str) -> list[Parts]:
    """Return the parts of a file's ranges, if it names them: as in the source, and as written."""
    with np.load(path) as file:
        starts = [
            start for start in (f"{prefix}_source", prefix) if {f"{start}_keys", f"{start}_sizes"} <= {*file}
        ]
        return [
            list(zip(file[f"{start}_keys"].tolist(), file[f"{start}_sizes"].tolist(), strict=True))
            for start in starts
        ]


def without_noise(low: NDArray[Any], high: NDArray[Any]) -> Range:
    """Return ranges in which those that are only rounding noise are a constant, at their middle.

    Stretching such a range onto [-1, 1] would turn any real change into a huge number.
    """
    center, radius = center_and_radius(low, high)
    with np.errstate(over="ignore"):
        is_single = (low.astype(np.float32) == low) & (high.astype(np.float32) == high)
    precision = np.where(is_single, np.finfo(np.float32).eps, np.finfo(np.float64).eps)
    is_noise = (radius > 0) & (radius <= np.maximum(_NOISE / 2, _NOISE_ROUNDINGS * precision * abs(center)))
    return np.where(is_noise, center, low), np.where(is_noise, center, high)


def center_and_radius(low: NDArray[Any], high: NDArray[Any]) -> Range:
    """Return the middle of a range and half its width. Halving first avoids overflow."""
    low, high = np.asarray(low, np.float64) / 2, np.asarray(high, np.float64) / 2
    return high + low, high - low


def to_unit_range(values: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    """Map each range onto [-1, 1], and a constant to 0, as `NormalizeObservation` does.

    It measures from `low` and not from the centre, so that both ends come out exactly.
    """
    radius = center_and_radius(low, high)[1]
    unit: NDArray[Any] = values - low
    unit /= np.where(radius > 0, radius, 1.0)
    unit -= radius > 0
    return unit
