"""Finding the range of each of an env's entries in a dataset's `normalization.npz`."""

import itertools
import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from envwrap.core.images import default_key, guess_channel_axis
from envwrap.core.spaces import is_embedding
from envwrap.core.tree import KeyPath
from envwrap.data.errors import join_names
from envwrap.data.normalization import NORMALIZATION, SUMMARY, Parts, Range, read_arrays, read_parts

Prefix: TypeAlias = Literal["obs", "action"]
Places: TypeAlias = NDArray[np.intp]
"""For each of the env's numbers, its index in the file's vector."""

_UNNAMED = ("", default_key(None))  # what a value is called that is a single array
_MIN_IMAGE_SIDE = 16


def _ranges_file(path: Path) -> Path:
    """Return the file of ranges that a path stands for: itself, or the one in or beside that folder."""
    if not path.is_dir():
        return path
    for file in (path / NORMALIZATION, path.with_name(f"{path.name}.{NORMALIZATION}")):
        if file.exists():
            return file
    raise FileNotFoundError(f"{path} has no {NORMALIZATION}. Convert it with normalize=True.")


def _summary_parts(summary: dict[str, Any], prefix: Prefix) -> list[Parts]:
    """Return the parts of the ranges, as a summary lists them: by their old names, and by their new."""
    parts = []
    for entry in summary["keys"]["observations" if prefix == "obs" else "actions"]:
        name, shape, dtype = entry["key"], tuple(entry["shape"]), np.dtype(entry["dtype"])
        is_exempt = guess_channel_axis(shape, dtype, name) is not None or is_embedding((name,))
        if summary["format"].startswith("dppo"):  # it joins all vectors, whatever their types
            is_scaled = sum(side >= _MIN_IMAGE_SIDE for side in shape) < 2
        else:
            is_scaled = dtype.kind == "f"
        if is_scaled and not (is_exempt and prefix == "obs"):
            parts.append((name, math.prod(shape)))
    old_names = {new: old for old, new in (summary["options"]["rename"] or {}).items()}
    return [[(old_names.get(name, name), size) for name, size in parts], parts]


def _parts_by_summary(file: Path, prefix: Prefix) -> list[Parts]:
    """Return the parts of a file that does not name them, if its conversion's summary is still there."""
    start = file.name.removesuffix(NORMALIZATION)
    for path in (file.with_name(start + SUMMARY), file.parent / start.removesuffix(".") / SUMMARY):
        try:
            summary = json.loads(path.read_bytes())
            if Path(summary["normalization"]).name == file.name:
                return _summary_parts(summary, prefix)
        except (OSError, ValueError, KeyError, TypeError):  # no summary, or another program's
            continue
    return []


def _places_of(parts: Parts) -> dict[tuple[str, int], Places]:
    edges = [0, *itertools.accumulate(size for _, size in parts)]
    return {part: np.arange(*span) for part, span in zip(parts, itertools.pairwise(edges), strict=True)}


def _by_name(wanted: Parts, stored: Parts) -> Places | None:
    """Return the places of the wanted parts if the file has them all, with the same sizes."""
    places = _places_of(stored)
    return np.concatenate([places[part] for part in wanted]) if places.keys() >= set(wanted) else None


def _describe(parts: Parts) -> str:
    return join_names(f"{name or 'one array'} ({size})" for name, size in parts)


def _by_order(wanted: Parts, stored: Parts, file: Path) -> Places:
    """Match by name where the names agree, and the other parts by their order. Raise if they do not fit."""
    places = _places_of(stored)
    ours, theirs = [part for part in wanted if part not in places], [p for p in stored if p not in wanted]
    our_sizes, their_sizes = [size for _, size in ours], [size for _, size in theirs]
    is_one_vector = 1 in (len(ours), len(theirs))
    if not (sum(our_sizes) == sum(their_sizes) if is_one_vector else our_sizes == their_sizes):
        raise ValueError(
            f"{file} has no range for {_describe(ours)}. It has {sum(size for _, size in stored)} values, "
            f"for {_describe(stored)}. Give the env and the dataset the same entries."
        )
    if not any(len(parts) == 1 and parts[0][0] in _UNNAMED for parts in (ours, theirs)):
        warnings.warn(
            f"The names in {file} are not the env's, so these go by their order: the ranges of "
            f"{_describe(theirs)} are taken for {_describe(ours)}.",
            stacklevel=1,
        )
    spare = np.concatenate([np.arange(0), *(places[part] for part in theirs)])
    places |= {part: spare[where] for part, where in _places_of(ours).items()}
    return np.concatenate([places[part] for part in wanted])


def _match(entries: Parts, in_detail: Parts, stored: Sequence[Parts], file: Path) -> Places:
    """Return where the env's numbers are in the file. `in_detail` is `entries` with a flat state's parts."""
    for wanted, parts in itertools.product((in_detail, entries), stored):
        if (places := _by_name(wanted, parts)) is not None:
            if wanted != entries and (np.diff(places) < 0).any():
                warnings.warn(
                    f"The env's state joins {_describe(wanted)}, but the dataset of {file} has the order "
                    f"{_describe(parts)}. Each number gets its own range. If a policy takes one vector, "
                    "convert the dataset with keys= in the env's order.",
                    stacklevel=1,
                )
            return places
    choices = itertools.product((entries, in_detail), stored)
    return _by_order(*max(choices, key=lambda pair: len({*pair[0]} & {*pair[1]})), file)


def read_ranges(
    path: str | os.PathLike[str],
    prefix: Prefix,
    shapes: Mapping[KeyPath, tuple[int, ...]],
    state_parts: Parts = (),
) -> list[Range]:
    """Return the least and greatest values for each of an env's entries, in the entries' shapes.

    Args:
        path: A `normalization.npz`, or the dataset's folder.
        prefix: Whether the entries are observations or actions.
        shapes: The entries' shapes by their keys. They are matched by name, and by order where the file or
            the env has no names.
        state_parts: What the env's flat state is made of, if that is known.

    Raises:
        ValueError: If the file has no range for an entry, or is malformed.
        FileNotFoundError: If there is no such file.
    """
    file = _ranges_file(Path(path).expanduser())
    low, high = (array.ravel() for array in read_arrays(file, (f"{prefix}_min", f"{prefix}_max")).values())
    unnamed = _UNNAMED[prefix == "obs"]
    entries = [("/".join(map(str, key)) or unnamed, math.prod(shape)) for key, shape in shapes.items()]
    state = unnamed, sum(size for _, size in state_parts)
    in_detail = [part for entry in entries for part in (state_parts if entry == state else [entry])]
    candidates = read_parts(file, prefix) or _parts_by_summary(file, prefix)
    stored = [parts for parts in candidates if sum(size for _, size in parts) == len(low)]
    needed = sum(size for _, size in entries)
    if len(low) != len(high) or not (needed == len(low) or (stored and needed)):
        raise ValueError(f"{prefix}_min in {file} has {len(low)} values; this env needs {needed}.")
    if (low > high).any():
        raise ValueError(f"{prefix}_min in {file} exceeds {prefix}_max.")
    places = _match(entries, in_detail, stored, file) if stored else np.arange(needed)
    edges = itertools.pairwise([0, *itertools.accumulate(size for _, size in entries)])
    cuts = zip(edges, shapes.values(), strict=True)
    return [(low[places[a:b]].reshape(shape), high[places[a:b]].reshape(shape)) for (a, b), shape in cuts]
