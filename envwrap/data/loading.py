"""Opening a dataset, whatever its format."""

import os
from pathlib import Path

from envwrap.core.errors import unknown
from envwrap.data.episode import Dataset
from envwrap.data.formats.native import reader as native

_READERS = {"envwrap": native.read}


def load(path: str | os.PathLike[str], format: str | None = None) -> Dataset:
    """A lazy sequence of the episodes that are there now."""
    if format is not None and format not in _READERS:
        raise unknown("format", format, _READERS)
    location = Path(path).expanduser().absolute()
    if not location.exists():
        raise FileNotFoundError(f"There is no dataset at {path}.")
    return _READERS[format or "envwrap"](location)
