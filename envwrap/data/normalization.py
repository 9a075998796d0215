"""Files of statistics, and mapping a range onto [-1, 1].

`normalization.npz` holds `obs_min`, `obs_max`, `action_min` and `action_max`.
"""

import itertools
import math
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.data.files import atomic_path

NORMALIZATION = "normalization.npz"
Range = tuple[NDArray[Any], NDArray[Any]]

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


def read_range(path: str | os.PathLike[str], prefix: str, shapes: Sequence[tuple[int, ...]]) -> list[Range]:
    """Return the least and greatest values of "obs" or "action", cut into entries of these shapes.

    `path` is a `normalization.npz`, or the dataset's folder.
    """
    path = Path(path).expanduser()
    if path.is_dir() and not (path := path / NORMALIZATION).exists():
        raise FileNotFoundError(f"{path.parent} has no {NORMALIZATION}. Convert it with normalize=True.")
    low, high = (array.ravel() for array in read_arrays(path, (f"{prefix}_min", f"{prefix}_max")).values())
    edges = [0, *itertools.accumulate(map(math.prod, shapes))]
    if not len(low) == len(high) == edges[-1]:
        raise ValueError(f"{prefix}_min in {path} has {len(low)} values; this env needs {edges[-1]}.")
    if (low > high).any():
        raise ValueError(f"{prefix}_min in {path} exceeds {prefix}_max.")
    cuts = zip(itertools.pairwise(edges), shapes, strict=True)
    return [(low[a:b].reshape(shape), high[a:b].reshape(shape)) for (a, b), shape in cuts]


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
