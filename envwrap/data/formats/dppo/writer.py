"""Writing DPPO's files."""

import contextlib
import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from envwrap.core.spaces import EMBEDDING_KEY
from envwrap.data.editing import replace_fields
from envwrap.data.errors import Notes, listed
from envwrap.data.formats.base import VALID, Format, Target
from envwrap.data.formats.dppo import reader
from envwrap.data.formats.shared.archives import write_archive
from envwrap.data.formats.shared.pickling import Folded, write_pickle
from envwrap.data.images import all_cameras, channel_axis, each_camera, is_picture, turned
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, LazyArray, label, side_by_side
from envwrap.data.raw import Spool

_FILES = ("train.npz", "val.npz")
_ARM = ("eef_pos", "eef_quat", "gripper_qpos")


def _usual_keys(episode: LazyEpisode, with_cameras: bool) -> list[str] | None:
    """DPPO's state for robomimic's tasks. Its pixel policies do not see `object`."""
    arms = [arm for arm in ("robot0", "robot1") if (f"{arm}_eef_pos",) in episode.columns("observations")]
    return (
        [f"{arm}_{part}" for arm in arms for part in _ARM] + ["object"] * (not with_cameras) if arms else None
    )


def _arrange(episode: LazyEpisode, notes: Notes) -> LazyEpisode:
    """One state vector, all cameras joined along channels, and one action vector."""
    states, cameras = {}, []
    for key, rows in episode.columns("observations").items():
        if found := each_camera(rows, channel_axis(episode, key, rows)):
            cameras += found
            notes.add("DPPO's images join, in order", [label(key)])
        elif is_picture(episode, key, rows) or key == (EMBEDDING_KEY,):
            notes.add("DPPO holds only a state vector and RGB images, so these are left out", [label(key)])
        else:
            states[label(key)] = rows
    if len(sizes := {camera.shape[:2] for camera in cameras}) > 1:
        raise ValueError(f"DPPO needs images of one size, not {listed(sizes)}. Choose with --cameras.")
    observations: Columns = {("pixels",): all_cameras(cameras, -1, stacked=False)} if cameras else {}
    if states:
        notes.add("DPPO's state joins, in order", states)
    else:
        notes.add("There is no state, so DPPO's state vectors are empty")
    state = side_by_side(list(states.values()) or [LazyArray.of(np.zeros((len(episode), 0), np.float32))])
    actions = episode.columns("actions")
    if () not in actions:
        notes.add("DPPO's action joins, in order", map(label, actions))
    return replace_fields(
        episode,
        observations={("state",): state, **observations},
        actions={(): side_by_side(list(actions.values()))},
        meta={"images": {"pixels": -1} if cameras else {}},
    )


@contextlib.contextmanager
def _gathered(
    episodes: Iterable[LazyEpisode], target: Target, arrays_of: Callable[[LazyEpisode], dict[str, LazyArray]]
) -> Iterator[list[tuple[Path, dict[str, LazyArray], list[int]]]]:
    """For each split: its file, its episodes' arrays end to end, and their lengths."""
    target.path.mkdir()
    spools: list[dict[str, Spool]] = []
    lengths: list[list[int]] = [[] for _ in _FILES]
    with tempfile.TemporaryDirectory(dir=target.path) as scratch, contextlib.ExitStack() as stack:

        def spool(split: str, name: str, like: LazyArray) -> Spool:
            return stack.enter_context(contextlib.closing(Spool(Path(scratch, split, name), like)))

        for episode in episodes:
            arrays = arrays_of(episode)
            spools = spools or [
                {name: spool(file, name, rows) for name, rows in arrays.items()} for file in _FILES
            ]
            split = int(VALID in episode.meta.get("masks", ()))
            lengths[split].append(len(episode))
            for name, rows in arrays.items():
                spools[split][name].extend(rows)
        yield [
            (
                target.path / f"{target.prefix}{file}",
                {name: one.finished().rows() for name, one in own.items()},
                steps,
            )
            for file, own, steps in zip(_FILES, spools, lengths, strict=True)
        ]


def _arrays(episode: LazyEpisode, state: str, image_axis: int) -> dict[str, LazyArray]:
    observations = episode.columns("observations")
    arrays = {state: observations["state",], "actions": episode.columns("actions")[()]}
    if episode.rewards is not None:
        arrays["rewards"] = LazyArray.of(episode.rewards)
    if ("pixels",) in observations:
        arrays["images"] = turned(observations["pixels",], -1, image_axis)
    return arrays


def _write_stitched(episodes: Iterable[LazyEpisode], target: Target) -> None:
    def arrays_of(episode: LazyEpisode) -> dict[str, LazyArray]:
        if episode.terminated is None:
            target.notes.add("The source does not say how episodes ended, so terminals is False throughout")
        terminals = np.zeros(len(episode), bool)
        terminals[-1] = bool(episode.terminated)
        return {**_arrays(episode, "states", 0), "terminals": LazyArray.of(terminals)}

    with _gathered(episodes, target, arrays_of) as splits:
        for path, arrays, lengths in splits:
            # Deflating would take several times as long as all the rest.
            write_archive(
                path, {**arrays, "traj_lengths": LazyArray.of(np.array(lengths, np.int64))}, deflate=False
            )


def _padded(rows: LazyArray, lengths: list[int]) -> Folded:
    starts, longest = [0, *itertools.accumulate(lengths)], max(lengths, default=0)

    def read(start: int, stop: int) -> Array:
        out = np.zeros((stop - start, *rows.shape), rows.dtype)
        for index in range(start // longest, -(-stop // longest)):
            origin = index * longest
            low, high = max(start - origin, 0), min(stop - origin, lengths[index])
            if low < high:
                values = rows.read(starts[index] + low, starts[index] + high)
                out[origin + low - start : origin + high - start] = values
        return out

    return Folded(LazyArray(len(lengths) * longest, read, empty=rows.empty), (len(lengths), longest))


def _write_padded(episodes: Iterable[LazyEpisode], target: Target) -> None:
    with _gathered(
        episodes, target, functools.partial(_arrays, state="observations", image_axis=-1)
    ) as splits:
        for path, arrays, lengths in splits:
            padded = {name: _padded(rows, lengths) for name, rows in arrays.items()}
            write_pickle(path, {**padded, "traj_length": lengths})


STITCHED = Format(
    "dppo",
    functools.partial(reader.recognises, padded=False),
    functools.partial(reader.read, padded=False),
    _write_stitched,
    owns=reader.split_files,
    holds=("rewards", "terminated", "masks"),
    adds=lambda episode, prefix: [prefix + name for name in _FILES],
    byte_images=True,
    usual_keys=_usual_keys,
    arrange=_arrange,
)
PADDED = dataclasses.replace(
    STITCHED,
    name="dppo-padded",
    recognises=functools.partial(reader.recognises, padded=True),
    read=functools.partial(reader.read, padded=True),
    write=_write_padded,
    holds=("rewards", "masks"),
)
