"""Progress bars."""

import os
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None = None, unit: str = "episode", **options: Any) -> Any:
    """Return a tqdm bar that shows only on a terminal, and not if TQDM_DISABLE is set. It leaves no line."""
    silenced = bool(os.environ.get("TQDM_DISABLE"))
    return tqdm(items, unit=unit, disable=silenced or None, leave=False, **options)
