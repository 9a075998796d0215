"""Reading one of DPPO's files, or a folder's training and validation files as one dataset."""

import functools
import itertools
import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.forks import PerProcess
from envwrap.data.errors import error_context, listed
from envwrap.data.files import begins_with, list_visible
from envwrap.data.formats.base import TRAIN, VALID
from envwrap.data.formats.shared.archives import members, read_archive
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import LazyArray
from envwrap.data.raw import RawArray

_OBSERVED = {"states": "state", "observations": "state", "images": "pixels"}
_STEP_KEYS = (*_OBSERVED, "actions", "rewards", "terminals")
_LENGTHS = {False: "traj_lengths", True: "traj_length"}

_Contents = tuple[dict[str, LazyArray], list[tuple[int, int]]]
"""Arrays with one row a step, and the rows at which each episode starts and stops."""


def split_files(path: Path) -> list[Path]:
    """The training file first. A folder with several prefixes is not one dataset."""
    if path.is_file():
        return [path]
    found = [
        file for file in list_visible(path, "*train.*") if file.name.endswith(("train.npz", "train.pkl"))
    ]
    if len(found) != 1:
        return []
    validation = found[0].with_stem(found[0].stem.removesuffix("train") + "val")
    return [*found, validation] if validation.is_file() else found


def recognises(path: Path, padded: bool) -> bool:
    for file in split_files(path)[:1]:
        if not begins_with(file, pickle.PROTO):
            return f"{_LENGTHS[padded]}.npy" in members(file)
        content = read_pickle(file, lazy=True)
        return isinstance(content, dict) and _LENGTHS[padded] in content
    return False


def _steps(values: Any, axes: int) -> LazyArray:
    """Its first `axes` axes become one."""
    if isinstance(values, LazyArray):
        if axes == 1:
            return values
        values = values.read()
    shape = (math.prod(values.shape[:axes]), *values.shape[axes:])
    return (
        values._replace(shape=shape).rows()
        if isinstance(values, RawArray)
        else LazyArray.of(values.reshape(shape))
    )


def _contents(path: Path, padded: bool) -> _Contents:
    stored = read_pickle(path, lazy=True) if begins_with(path, pickle.PROTO) else read_archive(path)
    if missing := [name for name in (_LENGTHS[padded], "actions") if name not in stored]:
        raise ValueError(f"it lacks {listed(missing)}; it holds {listed(stored)}.")
    arrays = {
        name: np.asarray(values) if isinstance(values, list) else values
        for name, values in stored.items()
        if name in (*_STEP_KEYS, _LENGTHS[padded])
    }
    lengths = [int(length) for length in _steps(arrays.pop(_LENGTHS[padded]), 1).read()]
    if not lengths:
        return {}, []
    shapes = {
        name: (len(each), *each.shape) if isinstance(each, LazyArray) else each.shape
        for name, each in arrays.items()
    }
    longest = shapes["actions"][1] if padded else sum(lengths)
    for index, length in enumerate(lengths):
        if not 0 <= length <= longest:
            raise ValueError(
                f"lengths disagree. Episode {index} claims {length:,} steps of {longest:,} at most."
            )
    leading = (len(lengths), longest) if padded else (longest,)
    for name, shape in shapes.items():
        if shape[: len(leading)] != leading:
            raise ValueError(
                f"lengths disagree. {name} has shape {shape}, "
                f"but episodes 0 to {len(lengths) - 1} need {leading}."
            )
    starts = itertools.count(0, longest) if padded else itertools.accumulate(lengths, initial=0)
    spans = [(start, start + length) for start, length in zip(starts, lengths, strict=False)]
    return {name: _steps(values, len(leading)) for name, values in arrays.items()}, spans


def read(path: Path, padded: bool) -> LazyDataset:
    splits = []
    for file in split_files(path):
        with error_context(file):
            handle = PerProcess(_contents, file, padded)
            splits.append([(handle, span) for span in handle()[1]])
    sources, edge = list(itertools.chain(*splits)), len(splits[0])
    masks = {TRAIN: range(edge), VALID: range(edge, len(sources))} if edge < len(sources) else None
    return LazyDataset(sources, functools.partial(_open, padded), masks)


def _open(padded: bool, source: tuple[PerProcess[_Contents], tuple[int, int]]) -> LazyEpisode:
    handle, (start, stop) = source
    arrays = {name: rows.cut(start, stop) for name, rows in handle()[0].items()}
    observations = {
        key: arrays[name] for name, key in _OBSERVED.items() if name in arrays and arrays[name].row_bytes
    }
    fields: dict[str, Any] = {
        "observations": observations,
        "actions": arrays["actions"],
        "rewards": arrays.get("rewards"),
    }
    ends: tuple[bool | None, bool | None] = None, None
    if "terminals" in arrays and stop > start:
        terminals = arrays["terminals"].read().astype(bool).reshape(stop - start)
        ends = bool(terminals[-1]), not terminals[-1]
        fields["infos"] = {"terminals": terminals} if terminals[:-1].any() else None
    images = {"pixels": -1 if padded else 0} if "pixels" in observations else {}
    return LazyEpisode(stop - start, fields.get, *ends, {"images": images})
