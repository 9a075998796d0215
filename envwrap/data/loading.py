"""Opening a dataset, whatever its format."""

import contextlib
import inspect
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from envwrap.core.interrupts import resend_dropped_interrupts
from envwrap.data.episode import Dataset, as_lazy_dataset
from envwrap.data.errors import (
    Caution,
    DatasetError,
    Origin,
    check_not_lfs_pointer,
    error_context,
    join_names,
    printable,
)
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.registry import BUILT_IN, detect_format, find_format
from envwrap.data.formats.shared.archives import zip_names
from envwrap.data.formats.shared.hdf5 import open_file
from envwrap.data.formats.shared.messages import MISSING_EPISODES
from envwrap.data.lazy import LazyDataset
from envwrap.data.moves import undo_killed_moves
from envwrap.data.normalization import SUMMARY

ColumnNames: TypeAlias = str | Sequence[str] | None

_MAX_ENTRIES_SEARCHED = 500


def _members(path: Path) -> list[str] | None:
    """Return the names at the top of a sound HDF5 file or zip archive, or None for any other file."""
    with contextlib.suppress(OSError), open_file(path) as file:
        return list(file)
    with contextlib.suppress(OSError):
        if names := zip_names(path):  # zipfile alone also takes any file that has an archive near its end
            return list(dict.fromkeys(name.split("/")[0].removesuffix(".npy") for name in names))
    return None


def _no_dataset_error(path: Path) -> DatasetError:
    """Return the error for a path that no format recognises. It names any datasets inside."""
    inside = []
    for entry in list_visible(path)[:_MAX_ENTRIES_SEARCHED]:
        with contextlib.suppress(OSError):
            if detect_format(entry):
                inside.append(entry.name)
    if inside:
        for entry in filter(Path.is_file, list_visible(path)[:_MAX_ENTRIES_SEARCHED]):
            check_not_lfs_pointer(entry)  # the folder may be one dataset, of which this file is a part
        return DatasetError(f"{path} is not a dataset, but a folder of them. Name one: {join_names(inside)}.")
    check_not_lfs_pointer(path, f"{path} is in no format that envwrap reads.")
    if path.is_file() and (members := _members(path)) is not None:
        return DatasetError(
            f"{path} is sound, but its layout is that of no format that envwrap reads. It has "
            f"{join_names(members)}. envwrap.register_format can add a reader for it."
        )
    end = ", or it is damaged." if path.is_file() else "."
    return DatasetError(f"{path} is not an envwrap dataset, nor in any other format that envwrap reads{end}")


def _format_of(path: Path, wanted: FormatSpec | None) -> FormatSpec:
    """Return the format of the dataset at `path`, which must be `wanted` if that is given."""
    with error_context(path):
        if wanted and wanted.detect and wanted.detect(path):
            return wanted
    if (found := detect_format(path)) is None:
        raise _no_dataset_error(path)
    if wanted:
        raise DatasetError(f"{path} is not in the {wanted.name} format. It is {found.name}.")
    return found


def _column_choice(format: FormatSpec, **given: ColumnNames) -> dict[str, list[str]]:
    """Return the keywords `actions` and `observations` for a format's `read`, if the user gave them."""
    choice = {
        role: [names] if isinstance(names, str) else names
        for role, names in given.items()
        if names is not None
    }
    for role, names in choice.items():
        if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"{role} must be the name of a column, or a list of names; got {names!r}.")
        assert format.read
        if role not in inspect.signature(format.read).parameters:
            raise ValueError(
                f"The {format.name} format fixes which arrays are the {role}, so {role}= cannot be given."
            )
    return {role: list(names) for role, names in choice.items()}


def _shortfall(dataset: LazyDataset, format: FormatSpec) -> list[str]:
    """Return a note if a converted dataset has fewer episodes than its summary says.

    Readers notice a gap in numbered files, but not that the last ones have gone.
    """
    if format.shares_folder or any(note.startswith(MISSING_EPISODES) for note in dataset.notes):
        return []
    with contextlib.suppress(OSError, KeyError, TypeError):
        summary = read_json(dataset.path / SUMMARY)
        written = BUILT_IN[summary["format"]].name
        if written == format.name and len(summary["output"]) == 1 and summary["episodes"] > len(dataset):
            counts = f"{len(dataset):,} of the {summary['episodes']:,}"
            return [Caution(f"Episodes are missing: it has {counts} that {SUMMARY} lists.")]
    return []


def open_dataset(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    actions: ColumnNames = None,
    observations: ColumnNames = None,
) -> LazyDataset:
    """Open a dataset as `load` does, but leave its notes for the caller to report."""
    resend_dropped_interrupts()  # h5py runs a finaliser for each array that is read
    wanted = None if format is None else find_format(format)
    if wanted and not wanted.read:
        raise ValueError(f"The {format} format can be written, but not read.")
    location = Path(path).expanduser().absolute()
    undo_killed_moves(location)
    if not location.exists():
        raise FileNotFoundError(f"There is no dataset at {path}.")
    found = _format_of(location, wanted)
    assert found.read
    choice = _column_choice(found, actions=actions, observations=observations)
    # With a user's format, a fault may lie in its reader as well as in the file.
    hint = "" if found.name in BUILT_IN else f" (format {found.name!r})"
    with error_context(Origin.of(f"{location}{hint}", location)):
        dataset = as_lazy_dataset(found.read(location, **choice))
    dataset.path, dataset.format, dataset.format_hint = location, found.name, hint
    dataset.notes += _shortfall(dataset, found)
    return dataset


def load(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    actions: str | Sequence[str] | None = None,
    observations: str | Sequence[str] | None = None,
) -> Dataset:
    """Open a dataset in any format. If the reader has to assume or leave out something, it warns.

    Args:
        path: The dataset's file or folder.
        format: The format that it must have. By default, the format is recognised from the content.
        actions: The column or columns that are the actions, where their names do not say so. A group's
            name stands for all the columns in it.
        observations: The same for the observations.

    Returns:
        A lazy sequence of the episodes that are there now.

    Raises:
        FileNotFoundError: If nothing is at `path`.
        ValueError: If it is not a dataset, is damaged, or is not in `format`.
        ImportError: If the format needs a library that is not installed.
    """
    dataset = open_dataset(path, format, actions=actions, observations=observations)
    for note in dataset.notes:
        warnings.warn(printable(f"{path}: {note}"), stacklevel=2)
    dataset.warned = set(dataset.notes)
    return Dataset(dataset)
