"""Where each of a conversion's files goes, and what is there now."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from envwrap.data.conversion.options import Options
from envwrap.data.conversion.output import added_earlier, dataset_at, in_the_way, replaceable
from envwrap.data.errors import DatasetError
from envwrap.data.files import read_json
from envwrap.data.formats.base import Format

SUMMARY, NORMALIZATION = "summary.json", "normalization.npz"
SPLITS = ("train", "val")


def _earlier_outputs(summary: Path) -> list[str]:
    """The names of the datasets that the conversion before this one wrote."""
    if not summary.exists():
        return []
    with contextlib.suppress(DatasetError, KeyError, TypeError):
        if "envwrap" in (content := read_json(summary)):
            return [Path(path).name for path in content["output"]]
    raise FileExistsError(f"{summary} is in the way but is not envwrap's, so it is never replaced.")


class Places:
    """`names` are the entries that the dataset adds, if its format can share a folder."""

    def __init__(self, destination: Path, format: Format, options: Options, names: Sequence[str]) -> None:
        self._destination, self._format, self._options, self.names = destination, format, options, list(names)
        self._is_file = format.is_file(destination.name)
        stem, dot, ending = destination.name.partition(".")
        self._splits = [
            destination.with_name(f"{stem}_{split}{dot}{ending}")
            if self._is_file
            else destination / (options.prefix + split)
            for split in SPLITS
        ]
        apart = bool(options.val_split) and "masks" not in format.holds
        self.datasets = self._splits if apart else [destination]
        if options.prefix and (
            self._is_file or not (apart or any(n.startswith(options.prefix) for n in names))
        ):
            raise ValueError(
                "prefix begins the names of DPPO's files or of split folders, and here there are none."
            )

    @property
    def folders(self) -> list[Path]:
        added = (place / name for place in self.datasets for name in self.names)
        return [self._destination, *self.datasets, *added]

    def beside(self, name: str) -> Path:
        destination = self._destination
        if self._is_file:
            return destination.with_name(f"{destination.stem}.{name}")
        if self._format.name == "npz" and name == NORMALIZATION and self.datasets == [destination]:
            return destination.with_name(
                f"{destination.name}.{name}"
            )  # its loaders take any .npz for an episode
        if self._format.name == "rlbench":  # a folder of tasks, which other conversions add to
            return destination / f"{self._options.prefix}{self.names[0]}.{name}"
        return destination / (self._options.prefix + name)

    def going(self, overwrite: bool) -> list[Path]:
        """The earlier output, all of it: ranges left from other data would be silently wrong."""
        going = [
            path for place in self.datasets for path in in_the_way(place, self._format, self.names, overwrite)
        ]
        summary, ranges = self.beside(SUMMARY), self.beside(NORMALIZATION)
        # It may have been split where this is not, or the reverse.
        was_split = _earlier_outputs(summary) == [place.name for place in self._splits]
        for place in (self._destination, *(self._splits if was_split else ())):
            going += [] if place in self.datasets else self._earlier(place)
        going += [summary] if summary.exists() else []
        return going + ([ranges] if ranges.is_file() and (going or self._options.normalize) else [])

    def _earlier(self, place: Path) -> list[Path]:
        old = dataset_at(place)
        if old is None:
            return []
        if old.adds and self._format.adds:
            return added_earlier(place, old, self.names)
        parts = replaceable(place, old)
        whole = place != self._destination and place.is_dir() and set(parts) == set(place.iterdir())
        return [place] if whole else parts
