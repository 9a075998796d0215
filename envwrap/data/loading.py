"""Opening a dataset, whatever its format."""

import contextlib
import os
import warnings
from pathlib import Path

from envwrap.data.episode import Dataset
from envwrap.data.errors import DatasetError, error_context, listed
from envwrap.data.files import list_visible
from envwrap.data.formats.base import Format
from envwrap.data.formats.registry import FORMATS, find_format
from envwrap.data.lazy import LazyDataset

_MOST_LOOKED_AT = 500


def recognised(path: Path) -> Format | None:
    with error_context(path):
        return next((format for format in FORMATS.values() if format.recognises(path)), None)


def _datasets_in(folder: Path) -> list[str]:
    names = []
    for path in list_visible(folder)[:_MOST_LOOKED_AT]:
        with contextlib.suppress(OSError):
            names += [path.name] if recognised(path) else []
    return names


def open_dataset(path: str | os.PathLike[str], format: str | None = None) -> LazyDataset:
    """`load`, for callers that report the dataset's notes themselves."""
    wanted = None if format is None else find_format(format)
    location = Path(path).expanduser().absolute()
    if not location.exists():
        raise FileNotFoundError(f"There is no dataset at {path}.")
    with error_context(location):
        found = wanted if wanted and wanted.recognises(location) else recognised(location)
    if found is None and (inside := _datasets_in(location)):
        raise DatasetError(f"{path} is not a dataset, but a folder of them. Name one: {listed(inside)}.")
    if found is None:
        raise DatasetError(
            f"{path} is not an envwrap dataset, nor in any other format that envwrap reads"
            + (", or it is damaged." if location.is_file() else ".")
        )
    if wanted not in (None, found):
        raise DatasetError(f"{path} is not in the {format} format. It is {found.name}.")
    with error_context(location):
        dataset = found.read(location)
    dataset.path, dataset.format = location, found.name
    return dataset


def load(path: str | os.PathLike[str], format: str | None = None) -> Dataset:
    """A lazy sequence of the episodes that are there now. The format is recognised from the content."""
    dataset = open_dataset(path, format)
    for note in dataset.notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return Dataset(dataset)
