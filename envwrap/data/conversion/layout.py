"""Where each file of a conversion goes, and what must be deleted to make room for it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from envwrap.data.conversion.options import ConvertOptions
from envwrap.data.conversion.sidecars import read_summary
from envwrap.data.errors import DatasetError
from envwrap.data.files import list_visible
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.registry import detect_format
from envwrap.data.moves import refusal_error
from envwrap.data.normalization import NORMALIZATION, SUMMARY

SPLITS = ("train", "val")


def _own_files(path: Path, format: FormatSpec) -> list[Path]:
    """Return a dataset's files, without those that only have a fitting name."""
    own = []
    for entry in format.list_files(path):
        with contextlib.suppress(DatasetError):
            if entry.exists() and format.is_own_file(entry):
                own.append(entry)
    return own


def _check_source_is_safe(source: Sequence[Path], to_delete: Sequence[Path], written: Sequence[Path]) -> None:
    """Raise if a path lies within the source, or if deleting it would take a part of the source along."""
    source_files = {path.resolve() for path in source}
    source_folders = {parent for path in source_files for parent in path.parents}
    for index, path in enumerate((*to_delete, *written)):
        real, is_deleted = path.resolve(), index < len(to_delete)
        if not source_files.isdisjoint((real, *real.parents)) or (is_deleted and real in source_folders):
            raise FileExistsError(f"Writing there would change the source, at {path}. Choose another place.")


class OutputLayout:
    """The paths of a conversion's output. `task` is the name of the first episode's task."""

    def __init__(self, destination: Path, format: FormatSpec, options: ConvertOptions, task: str) -> None:
        self._destination, self._format, self._options = destination, format, options
        self._is_file, prefix = format.writes_one_file(destination), options.prefix
        self.entries = [prefix + name for name in format.file_names]
        """What the dataset adds to its folder, if the format shares that with other datasets."""
        if format.task_folder:
            self.entries.append(format.task_folder(task))
        stem, dot, suffixes = destination.name.partition(".")
        if self._is_file:
            self._splits = [destination.with_name(f"{stem}_{split}{dot}{suffixes}") for split in SPLITS]
        else:
            self._splits = [destination / (prefix + split) for split in SPLITS]
        is_split = bool(options.val_split) and "splits" not in format.features
        self.datasets = self._splits if is_split else [destination]
        uses_prefix = is_split or any(name.startswith(prefix) for name in self.entries)
        if prefix and (self._is_file or not uses_prefix):
            raise ValueError("prefix begins the names of splits' files or folders, and here there are none.")

    @property
    def folders(self) -> list[Path]:
        """The folders that may exist already, and are then added to."""
        entries = (place / name for place in self.datasets for name in self.entries)
        return [self._destination, *self.datasets, *entries]

    def sidecar(self, name: str) -> Path:
        """Return the path of a file that comes with the output: the summary or the ranges."""
        destination, prefix = self._destination, self._options.prefix
        if self._is_file:
            return destination.with_name(f"{destination.stem}.{name}")
        looks_like_data = any(Path(name).match(pattern) for pattern in self._format.files)
        if looks_like_data and self.datasets == [destination]:  # a loader would take it for an episode
            return destination.with_name(f"{destination.name}.{name}")
        task = f"{self.entries[0]}." if self._format.task_folder else ""
        return destination / f"{prefix}{task}{name}"

    def to_delete(self, source: Sequence[Path], overwrite: bool) -> list[Path]:
        """Return the files of the earlier output. Raise if something in the way may not be deleted.

        The old ranges are among them, since they would be silently wrong for the new data.
        """
        summary, ranges = self.sidecar(SUMMARY), self.sidecar(NORMALIZATION)
        earlier = read_summary(summary)
        if earlier is None and summary.exists():
            raise refusal_error(summary)
        names, named_format = (earlier.names, earlier.format) if earlier else ([], None)
        # The earlier output may have been split where this one is not, or the reverse.
        was_split = names == [place.name for place in self._splits]
        # Files with the same stem, such as a.h5 and a.hdf5, have the same sidecars.
        others = [
            summary.with_name(name) for name in names if name != self._destination.name and not was_split
        ]
        if self._is_file and earlier and earlier.ranges and (kept := list(filter(Path.exists, others))):
            raise FileExistsError(f"{summary} holds the normalisation of {kept[0]}. Choose another name.")
        paths = []
        for place in dict.fromkeys([*self.datasets, self._destination, *(self._splits if was_split else ())]):
            old = self._old_files(place, named_format if place.name in names else None)
            paths += self._conflicts(place, old, overwrite) if place in self.datasets else old
        if earlier:
            paths.append(summary)
        if ranges.is_file() and (paths or self._options.normalize):
            paths.append(ranges)
        _check_source_is_safe(source, paths, self.datasets)
        if paths and not overwrite:
            raise FileExistsError(f"{paths[0]} is there already. Use overwrite=True to replace it.")
        return paths

    def _old_files(self, place: Path, named_format: FormatSpec | None) -> list[Path]:
        """Return the files of the dataset that is at `place` now. The summary may have named its format."""
        old = named_format
        if old is None or old.detect:  # a write-only format is known from the summary alone
            try:
                old = detect_format(place) if place.exists() else None
            except DatasetError:
                old = None
        if old is None:
            return []
        if old.shares_folder and self._format.shares_folder:
            return [] if place in self.datasets else self._old_entries(place, old)
        files = _own_files(place, old)
        # A split's folder that is not written again is deleted whole, if it holds nothing else.
        is_stale_split = place not in (self._destination, *self.datasets) and place.is_dir()
        return [place] if is_stale_split and set(files) == set(place.iterdir()) else files

    def _old_entries(self, folder: Path, format: FormatSpec) -> list[Path]:
        """Return what an earlier conversion wrote under the names of `entries`, in a shared folder."""
        return [path for name in self.entries for path in _own_files(folder / name, format)]

    def _conflicts(self, place: Path, old: list[Path], overwrite: bool) -> list[Path]:
        """Return what must be deleted to write a dataset at `place`, given the `old` dataset's files."""
        if not place.exists():
            return []
        if self._is_file:
            if place.is_dir():
                raise IsADirectoryError(f"{place} is a folder, and this output is one file. Name the file.")
            return [place]
        if not place.is_dir():
            raise FileExistsError(f"{place} is a file, and this output is a folder.")
        if self._format.shares_folder:
            return old + self._old_entries(place, self._format)
        if not overwrite and not old and list_visible(place):
            raise FileExistsError(f"{place} is not empty. Choose a new folder, or add with overwrite=True.")
        if others := set(self._format.list_files(place)).difference(old):
            raise refusal_error(min(others))
        return old
