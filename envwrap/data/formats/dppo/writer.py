"""Writing DPPO's files."""

import contextlib
import itertools
import tempfile
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.spaces import is_embedding
from envwrap.data.editing import at_last_step, replace_fields
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes, join_names
from envwrap.data.facts import DATASET_ATTRIBUTES
from envwrap.data.formats.base import VALID, Output, prefixed_path
from envwrap.data.formats.dppo.reader import NAMES
from envwrap.data.formats.shared.archives import write_archive
from envwrap.data.formats.shared.flat_leftovers import LeftoverWriter
from envwrap.data.formats.shared.pickling import StreamedArray, write_pickle
from envwrap.data.images import camera_axis, is_image_like, join_cameras, move_channels, split_cameras
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, block_ranges, concat_features, key_name
from envwrap.data.raw import Spool

FILE_NAMES = ("train.npz", "val.npz")
_ARM = ("eef_pos", "eef_quat", "gripper_qpos")


def default_keys(episode: LazyEpisode, with_cameras: bool) -> list[str] | None:
    """Return the keys of DPPO's state for robomimic's tasks. Its pixel policies do not see `object`."""
    arms = [arm for arm in ("robot0", "robot1") if (f"{arm}_eef_pos",) in episode.columns("observations")]
    if not arms:
        return None
    keys = [f"{arm}_{part}" for arm in arms for part in _ARM]
    return keys if with_cameras else [*keys, "object"]


def join_arrays(episode: LazyEpisode, notes: Notes) -> LazyEpisode:
    """Join the observations into one state vector and one image, and the actions into one vector."""
    states, cameras = {}, []
    for key, rows in episode.columns("observations").items():
        if found := split_cameras(rows, camera_axis(episode, key, rows)):
            cameras += found
            notes.add("DPPO's images join, in order", [key_name(key)])
        elif is_image_like(episode, key, rows) or is_embedding(key):
            notes.add("DPPO holds only a state vector and RGB images, so these are left out", [key_name(key)])
        else:
            states[key_name(key)] = rows
    if len(sizes := {camera.shape[:2] for camera in cameras}) > 1:
        raise ValueError(f"DPPO needs images of one size, not {join_names(sizes)}. Choose with cameras=...")
    observations: Columns = {("pixels",): join_cameras(cameras, -1, stacked=False)} if cameras else {}
    if states:
        notes.add("DPPO's state joins, in order", states)
    else:
        notes.add("There is no state, so DPPO's state vectors are empty")
    state = concat_features(list(states.values()) or [LazyArray.of(np.zeros((len(episode), 0), np.float32))])
    actions = episode.columns("actions")
    if () not in actions:
        notes.add("DPPO's action joins, in order", map(key_name, actions))
    return replace_fields(
        episode,
        observations={("state",): state, **observations},
        actions={(): concat_features(list(actions.values()))},
        meta={"images": {"pixels": -1} if cameras else {}},
    )


def _arrays(episode: LazyEpisode, padded: bool, notes: Notes) -> dict[str, LazyArray]:
    """Return an episode's arrays under the names that the padded or the stitched layout gives them."""
    observations, state = episode.columns("observations"), "observations" if padded else "states"
    arrays = {state: observations["state",], "actions": episode.columns("actions")[()]}
    if episode.rewards is not None:
        arrays["rewards"] = LazyArray.of(episode.rewards)
    if ("pixels",) in observations:
        arrays["images"] = move_channels(observations["pixels",], -1, -1 if padded else 0)
    if not padded:
        if episode.terminated is None:
            notes.add("The source does not say how episodes ended, so terminals is False throughout")
        arrays["terminals"] = LazyArray.of(at_last_step(episode, episode.terminated))
    return arrays


def _padded(rows: LazyArray, lengths: list[int]) -> StreamedArray:
    """Turn episodes that lie end to end into shape (episodes, longest, ...), padded with zeros."""
    longest = max(lengths, default=0)

    def blocks() -> Iterator[AnyArray]:
        """Yield each episode's rows, followed by zeros up to the longest episode's length."""
        for start, stop in itertools.pairwise([0, *itertools.accumulate(lengths)]):
            yield from rows.slice(start, stop).blocks()
            for first, last in block_ranges(longest - (stop - start), [rows]):
                yield np.zeros((last - first, *rows.shape), rows.dtype)

    return StreamedArray((len(lengths), longest, *rows.shape), rows.dtype, blocks())


class _Split:
    """Collects one file's episodes end to end, in a scratch folder. Text waits in memory."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack, padded: bool, notes: Notes) -> None:
        self._folder, self._stack, self._padded, self._notes = folder, stack, padded, notes
        self._leftovers = LeftoverWriter(NAMES[padded], notes)
        self._spools: dict[str, Spool] = {}
        self._texts: dict[str, list[str]] = {}
        self._one_row_each: Container[str] = ()
        self._values: dict[str, Any] = {}
        self._lengths: list[int] = []

    def spool(self, name: str, like: LazyArray) -> Spool:
        """Return the scratch file of an array, and create it at first use."""
        if name not in self._spools:
            self._spools[name] = self._stack.enter_context(Spool(self._folder / str(len(self._spools)), like))
        return self._spools[name]

    def add(self, episode: LazyEpisode, arrays: dict[str, LazyArray]) -> None:
        """Append an episode's arrays, and the infos and extras that it got from a file like this."""
        infos = dict(episode.columns("infos"))
        if ("terminals",) in infos:  # some are set before the last step
            arrays = arrays | {"terminals": infos.pop(("terminals",))}
        steps, once = self._leftovers.add(replace_fields(episode, infos=infos))
        if clashes := [name for name in steps | once if name in arrays]:
            self._notes.add("DPPO needs the names of these infos or extras, so they are left out", clashes)
        for name, rows in (steps | once | arrays).items():
            if rows.numeric:
                self.spool(name, rows).extend(rows)
            else:
                self._texts.setdefault(name, []).extend(rows.read())
        if not self._lengths and NAMES[self._padded] in episode.meta:
            self._one_row_each, self._values = once.keys() - arrays, episode.meta.get(DATASET_ATTRIBUTES, {})
        self._lengths.append(len(episode))

    def write(self, path: Path) -> None:
        """Write the file: a pickle of padded episodes, or a .npz file of episodes end to end."""
        arrays = {name: spool.finished().rows() for name, spool in self._spools.items()}
        arrays |= {name: LazyArray.of(texts) for name, texts in self._texts.items()}
        whole = self._leftovers.of_dataset
        if self._padded:
            content = {
                name: rows if name in self._one_row_each else _padded(rows, self._lengths)
                for name, rows in arrays.items()
            }
            write_pickle(path, {**self._values, **whole, **content, "traj_length": self._lengths})
        else:
            arrays["traj_lengths"] = LazyArray.of(np.array(self._lengths, np.int64))
            # Deflating would take longer than all the rest.
            write_archive(path, whole | arrays, deflate=False, values=self._values)


def write(episodes: Iterable[Episode], output: Output, padded: bool) -> None:
    """Write a file for each split."""
    with tempfile.TemporaryDirectory(dir=output.path) as scratch, contextlib.ExitStack() as stack:
        splits = [_Split(Path(scratch, file), stack, padded, output.notes) for file in FILE_NAMES]
        for episode in map(as_lazy, episodes):
            arrays = _arrays(episode, padded, output.notes)
            for split, (name, rows) in itertools.product(splits, arrays.items()):
                split.spool(name, rows)  # an empty split has every array too
            splits[VALID in episode.meta["masks"]].add(episode, arrays)
        for split, file in zip(splits, FILE_NAMES, strict=True):
            split.write(prefixed_path(output, file))
