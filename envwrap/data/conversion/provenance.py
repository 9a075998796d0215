"""Whether a source has been normalised. Most formats cannot say, so the files beside it tell."""

import contextlib
from pathlib import Path

from envwrap.data.conversion.places import NORMALIZATION, SUMMARY
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.dppo.reader import split_files
from envwrap.data.formats.registry import find_format
from envwrap.data.lazy import LazyDataset


def _dppo_files(path: Path) -> tuple[list[Path], list[Path]]:
    """The summary and the ranges that share its prefix. DPPO's own converter leaves only the second."""
    file = split_files(path)[0]
    prefixes = [file.stem.removesuffix(split) for split in ("train", "val") if file.stem.endswith(split)]
    summaries, ranges = ([file.with_name(p + name) for p in prefixes] for name in (SUMMARY, NORMALIZATION))
    return summaries, list(filter(Path.is_file, ranges))


def _ranges_in(summary: Path, source: LazyDataset, surely_its_own: bool) -> str | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # it may be anyone's file
        content = read_json(summary)
        names = [summary.name.removesuffix(f".{SUMMARY}"), *(Path(path).name for path in content["output"])]
        if find_format(content["format"]).name == source.format and (
            surely_its_own or source.path.name in names
        ):
            ranges: str | None = content["normalization"] or content["source_normalization"]
            return ranges
    return None


def ranges_of(source: LazyDataset) -> str | None:
    """The file of the ranges by which it was normalised, if it was."""
    if source.format.startswith("dppo"):
        own, ranges = _dppo_files(source.path)
        if ranges:
            return str(ranges[0])
        nearby = []
    else:
        own, nearby = (list_visible(folder, f"*{SUMMARY}") for folder in (source.path, source.path.parent))
    found = (_ranges_in(summary, source, summary in own) for summary in (*own, *nearby))
    return next(filter(None, found), None)
