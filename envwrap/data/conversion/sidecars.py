"""Reading the two files that a conversion leaves with its output: the summary and the ranges."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from envwrap.data.errors import DatasetError, join_names
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.registry import find_format
from envwrap.data.lazy import LazyDataset, Location
from envwrap.data.normalization import NORMALIZATION, SUMMARY


class Summary(NamedTuple):
    """What a summary says of the datasets that its conversion wrote."""

    names: list[str]
    format: FormatSpec | None
    """None if that format is not available here."""
    ranges: str | None
    """The file of the ranges that they are normalised by, if they are."""


def read_summary(path: Path) -> Summary | None:
    """Return the summary in a file, or None if the file is missing or is not a conversion's."""
    with contextlib.suppress(OSError, KeyError, TypeError):
        if "envwrap" in (content := read_json(path)):
            names, format = [Path(output).name for output in content["output"]], None
            with contextlib.suppress(ValueError, ImportError):
                format = find_format(content["format"])
            return Summary(names, format, content["normalization"] or content["source_normalization"])
    return None


def _find_ranges(source: Location) -> str | None:
    """Return the file of the ranges that a dataset is normalised by, or None if it is not normalised.

    Most formats cannot store this, so it is told from the files in the dataset's folder or beside it.
    """
    nearby = []
    if find_sidecars := find_format(source.format).find_sidecars:
        # The format's own tools may leave the ranges without a summary.
        if ranges := next(filter(Path.is_file, find_sidecars(source.path, NORMALIZATION)), None):
            return str(ranges)
        own = find_sidecars(source.path, SUMMARY)
    else:
        own, nearby = (list_visible(folder, f"*{SUMMARY}") for folder in (source.path, source.path.parent))
    for path in (*own, *nearby):
        summary = read_summary(path)
        if summary and summary.ranges and summary.format and summary.format.name == source.format:
            names = [path.name.removesuffix(f".{SUMMARY}"), *summary.names]
            if path in own or source.path.name in names:
                return summary.ranges
    return None


def common_ranges(source: LazyDataset) -> str | None:
    """Return the file of the ranges that the source is normalised by. Raise if its parts disagree."""
    found = {_find_ranges(location): location.path for location in source.locations}
    if len(found) > 1:
        states = [f"{path} by {ranges}" if ranges else f"{path} not at all" for ranges, path in found.items()]
        raise DatasetError(f"These are not normalised alike: {join_names(states)}. Merge the originals.")
    return next(iter(found), None)
