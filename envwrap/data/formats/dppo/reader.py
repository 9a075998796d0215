"""Reading one of DPPO's files, or a folder's training and validation files as one dataset."""

import functools
import itertools
import math
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset
from envwrap.data.errors import check_leading_axes, error_context, join_names
from envwrap.data.facts import DATASET_ATTRIBUTES
from envwrap.data.files import begins_with, list_visible
from envwrap.data.formats.base import TRAIN, VALID
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.archives import read_archive, zip_names
from envwrap.data.formats.shared.columns import assign_roles
from envwrap.data.formats.shared.flat_leftovers import FlatLeftovers
from envwrap.data.formats.shared.key_map import read_actions
from envwrap.data.formats.shared.records import stack_values
from envwrap.data.formats.shared.unpickling import read_pickle
from envwrap.data.json_values import as_json
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, LazyArray
from envwrap.data.raw import RawArray

NAMES = {False: "dppo", True: "dppo-padded"}

_OBSERVED = {"states": "state", "observations": "state", "images": "pixels"}
_LENGTHS = {False: "traj_lengths", True: "traj_length"}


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


def _shape(values: LazyArray | RawArray | AnyArray) -> tuple[int, ...]:
    return (len(values), *values.shape) if isinstance(values, LazyArray) else values.shape


def _contents(path: Path) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Return a file's arrays, its other values as JSON, and the names of what is neither."""
    if not begins_with(path, pickle.PROTO):
        return read_archive(path)
    arrays, values = dict[str, Any](), {}
    for name, value in read_pickle(path, lazy=True).items():
        array = stack_values(value) if isinstance(value, list) else value
        if isinstance(array, RawArray | np.ndarray) and array.shape and array.dtype.kind in "biuf":
            arrays[str(name)] = array
        else:
            values[str(name)] = as_json(value)
    return arrays, values, []


class _File:
    """One file's arrays, checked and sorted by what they are.

    Attributes:
        spans: The rows at which each episode starts and stops.
    """

    def __init__(
        self, path: Path, padded: bool, actions: Sequence[str] | None, observations: Sequence[str] | None
    ) -> None:
        stored, self.values, others = _contents(path)
        self.notes, self.spans = messages.left_out(others, "they hold neither numbers nor text"), []
        if _LENGTHS[padded] not in stored:
            raise ValueError(f"it lacks {_LENGTHS[padded]}; it holds {join_names([*stored, *self.values])}.")
        if not (lengths := [int(length) for length in _merge_axes(stored.pop(_LENGTHS[padded]), 1).read()]):
            return
        usual = [name for name in _OBSERVED if name != "observations" or "states" not in stored]
        self.roles = assign_roles(
            stored, actions, observations, usual_actions=["actions"], usual_observations=usual
        )
        used = [name for name in stored if name not in self.roles.others or name in ("rewards", "terminals")]
        longest = _shape(stored[[*self.roles.actions, *used][0]])[1] if padded else sum(lengths)
        for index, length in enumerate(lengths):
            if not 0 <= length <= longest:
                raise ValueError(f"lengths disagree. Episode {index} claims {length:,} of {longest:,} steps.")
        leading = (len(lengths), longest) if padded else (longest,)
        for name in used:
            check_leading_axes(
                name, _shape(stored[name]), leading, f"episodes 0 to {len(lengths) - 1} need {leading}"
            )
        starts = itertools.count(0, longest) if padded else itertools.accumulate(lengths, initial=0)
        self.spans = [(start, start + length) for start, length in zip(starts, lengths, strict=False)]
        merged = {
            name: _merge_axes(values, len(leading) if _shape(values)[: len(leading)] == leading else 1)
            for name, values in stored.items()
        }
        self.arrays = {name: merged.pop(name) for name in used}
        self.leftovers = FlatLeftovers(merged, math.prod(leading), len(lengths))


def read(
    path: Path,
    padded: bool,
    *,
    actions: Sequence[str] | None = None,
    observations: Sequence[str] | None = None,
) -> Dataset:
    """Read the files as one dataset, with masks for the splits if there are validation episodes."""
    splits, notes = [], []
    for file in split_files(path):
        with error_context(file):
            handle = PerProcess(_File, file, padded, actions, observations)
            splits.append([(handle, index) for index in range(len(handle().spans))])
            notes += handle().notes
    sources, edge = list(itertools.chain(*splits)), len(splits[0])
    masks = {TRAIN: range(edge), VALID: range(edge, len(sources))} if edge < len(sources) else None
    return Dataset(LazyDataset(sources, functools.partial(_open, padded), masks, dict.fromkeys(notes)))


def _open(padded: bool, source: tuple[PerProcess[_File], int]) -> LazyEpisode:
    """Return one episode of a file."""
    handle, index = source
    file = handle()
    start, stop = file.spans[index]
    arrays = {name: rows.slice(start, stop) for name, rows in file.arrays.items()}
    observations: dict[str, LazyArray] = {}
    for name in file.roles.observations:
        if arrays[name].row_bytes:
            key = _OBSERVED.get(name, name)
            observations[name if key in observations else key] = arrays[name]
    fields: dict[str, Any] = {"observations": observations, "rewards": arrays.get("rewards")}
    fields["actions"] = read_actions({name: arrays[name] for name in file.roles.actions}, "actions", {})
    fields["infos"] = file.leftovers.infos(start, stop)
    terminated = truncated = None
    if "terminals" in arrays and stop > start:
        terminals = arrays["terminals"].read().astype(bool).reshape(stop - start)
        terminated, truncated = bool(terminals[-1]), not terminals[-1]
        if terminals[:-1].any():
            fields["infos"]["terminals",] = LazyArray.of(terminals)
    meta: dict[str, Any] = {"images": {"pixels": -1 if padded else 0} if "pixels" in observations else {}}
    meta |= {DATASET_ATTRIBUTES: file.values} if file.values else {}
    if file.leftovers or file.values or fields["infos"]:
        meta[NAMES[padded]] = {}
    return LazyEpisode(
        stop - start, fields.get, terminated, truncated, meta, extras=file.leftovers.extras(index)
    )
