"""Reading one of DPPO's files, or a folder's training and validation files as one dataset."""

import functools
import itertools
import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset
from envwrap.data.errors import check_leading_axes, error_context, join_names
from envwrap.data.files import begins_with, list_visible
from envwrap.data.formats.base import TRAIN, VALID
from envwrap.data.formats.shared.archives import read_archive, zip_names
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray
from envwrap.data.raw import RawArray

_OBSERVED = {"states": "state", "observations": "state", "images": "pixels"}
_STEP_KEYS = (*_OBSERVED, "actions", "rewards", "terminals")
_LENGTHS = {False: "traj_lengths", True: "traj_length"}

_Contents = tuple[dict[str, LazyArray], list[tuple[int, int]]]
"""Arrays with one row a step, and the rows at which each episode starts and stops."""


def split_files(path: Path) -> list[Path]:
    """Return a dataset's files, the training file first. A folder with several prefixes has none."""
    if path.is_file():
        return [path]
    found = list_visible(path, "*train.npz") + list_visible(path, "*train.pkl")
    if len(found) != 1:
        return []
    validation = found[0].with_stem(found[0].stem.removesuffix("train") + "val")
    return [*found, validation] if validation.is_file() else found


def find_sidecars(path: Path, name: str) -> list[Path]:
    """Return the path of the summary or the ranges that has the same prefix as the dataset's files."""
    file = split_files(path)[0]
    splits = [split for split in ("train", "val") if file.stem.endswith(split)]
    return [file.with_name(file.stem.removesuffix(split) + name) for split in splits]


def detect(path: Path, padded: bool) -> bool:
    """Return whether a path is a DPPO dataset in this layout. Either may be a .npz file or a pickle."""
    if not (files := split_files(path)):
        return False
    if not begins_with(files[0], pickle.PROTO):
        return f"{_LENGTHS[padded]}.npy" in zip_names(files[0])
    content = read_pickle(files[0], lazy=True)
    return isinstance(content, dict) and _LENGTHS[padded] in content


def _merge_axes(values: LazyArray | RawArray | AnyArray, axes: int) -> LazyArray:
    """Return an array with its first `axes` axes merged into one."""
    if isinstance(values, LazyArray):
        if axes == 1:
            return values
        values = values.read()
    shape = (math.prod(values.shape[:axes]), *values.shape[axes:])
    if isinstance(values, RawArray):
        return values._replace(shape=shape).rows()
    return LazyArray.of(values.reshape(shape))


def _contents(path: Path, padded: bool) -> _Contents:
    """Open one file, check its lengths, and return its arrays and each episode's rows."""
    stored = read_pickle(path, lazy=True) if begins_with(path, pickle.PROTO) else read_archive(path).arrays
    if missing := [name for name in (_LENGTHS[padded], "actions") if name not in stored]:
        raise ValueError(f"it lacks {join_names(missing)}; it holds {join_names(stored)}.")
    arrays = {
        name: np.asarray(values) if isinstance(values, list) else values
        for name, values in stored.items()
        if name in (*_STEP_KEYS, _LENGTHS[padded])
    }
    lengths = [int(length) for length in _merge_axes(arrays.pop(_LENGTHS[padded]), 1).read()]
    if not lengths:
        return {}, []
    shapes = {
        name: (len(each), *each.shape) if isinstance(each, LazyArray) else each.shape
        for name, each in arrays.items()
    }
    longest = shapes["actions"][1] if padded else sum(lengths)
    for index, length in enumerate(lengths):
        if not 0 <= length <= longest:
            raise ValueError(f"lengths disagree. Episode {index} claims {length:,} of {longest:,} steps.")
    leading = (len(lengths), longest) if padded else (longest,)
    for name, shape in shapes.items():
        check_leading_axes(name, shape, leading, f"episodes 0 to {len(lengths) - 1} need {leading}")
    starts = itertools.count(0, longest) if padded else itertools.accumulate(lengths, initial=0)
    spans = [(start, start + length) for start, length in zip(starts, lengths, strict=False)]
    return {name: _merge_axes(values, len(leading)) for name, values in arrays.items()}, spans


def read(path: Path, padded: bool) -> Dataset:
    """Read the files as one dataset, with masks for the splits if there are validation episodes."""
    splits = []
    for file in split_files(path):
        with error_context(file):
            handle = PerProcess(_contents, file, padded)
            splits.append([(handle, span) for span in handle()[1]])
    sources, edge = list(itertools.chain(*splits)), len(splits[0])
    masks = {TRAIN: range(edge), VALID: range(edge, len(sources))} if edge < len(sources) else None
    return Dataset(LazyDataset(sources, functools.partial(_open, padded), masks))


def _open(padded: bool, source: tuple[PerProcess[_Contents], tuple[int, int]]) -> LazyEpisode:
    """Return the episode that lies in these rows of a file."""
    handle, (start, stop) = source
    arrays = {name: rows.slice(start, stop) for name, rows in handle()[0].items()}
    observations = {
        key: arrays[name] for name, key in _OBSERVED.items() if name in arrays and arrays[name].row_bytes
    }
    fields: dict[str, Any] = {name: arrays.get(name) for name in ("actions", "rewards")}
    fields["observations"] = observations
    ends: tuple[bool | None, bool | None] = None, None
    if "terminals" in arrays and stop > start:
        terminals = arrays["terminals"].read().astype(bool).reshape(stop - start)
        ends = bool(terminals[-1]), not terminals[-1]
        fields["infos"] = {"terminals": terminals} if terminals[:-1].any() else None
    images = {"pixels": -1 if padded else 0} if "pixels" in observations else {}
    return LazyEpisode(stop - start, fields.get, *ends, {"images": images})
