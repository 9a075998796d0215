"""The array type that every family computes with, and its space."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


def unbounded(shape: Sequence[int], dtype: Any = np.float64) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, tuple(shape), dtype)
