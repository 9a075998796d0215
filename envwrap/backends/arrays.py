"""The space of an array that has no bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces


def unbounded(shape: Sequence[int], dtype: Any = np.float64) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, tuple(shape), dtype)
