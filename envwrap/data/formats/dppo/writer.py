"""Writing DPPO's files."""

import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable, Generator, Iterable
from pathlib import Path

import numpy as np

from envwrap.core.spaces import is_embedding
from envwrap.data.editing import replace_fields
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes, join_names
from envwrap.data.formats.base import VALID, Output, prefixed_path
from envwrap.data.formats.shared.archives import write_archive
from envwrap.data.formats.shared.pickling import ReshapedRows, write_pickle
from envwrap.data.images import camera_axis, is_image_like, join_cameras, move_channels, split_cameras
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, concat_features, key_name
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


def _stitch_splits(
    episodes: Iterable[Episode], output: Output, arrays_of: Callable[[LazyEpisode], dict[str, LazyArray]]
) -> Generator[tuple[Path, dict[str, LazyArray], list[int]], None, None]:
    """Yield for each split its file's path, its episodes' arrays end to end, and their lengths."""
    spools: dict[str, dict[str, Spool]] = {file: {} for file in FILE_NAMES}
    lengths: dict[str, list[int]] = {file: [] for file in FILE_NAMES}
    with tempfile.TemporaryDirectory(dir=output.path) as scratch, contextlib.ExitStack() as stack:
        for episode in map(as_lazy, episodes):
            split = FILE_NAMES[1] if VALID in episode.meta["masks"] else FILE_NAMES[0]
            lengths[split].append(len(episode))
            for name, rows in arrays_of(episode).items():
                for file in FILE_NAMES:  # an empty split has every array too
                    if name not in spools[file]:
                        spools[file][name] = stack.enter_context(Spool(Path(scratch, file, name), rows))
                spools[split][name].extend(rows)
        for file in FILE_NAMES:
            arrays = {name: spool.finished().rows() for name, spool in spools[file].items()}
            yield prefixed_path(output, file), arrays, lengths[file]


def _arrays(episode: LazyEpisode, state: str, image_axis: int) -> dict[str, LazyArray]:
    """Return an episode's arrays under DPPO's names. `state` is the layout's name for the state."""
    observations = episode.columns("observations")
    arrays = {state: observations["state",], "actions": episode.columns("actions")[()]}
    if episode.rewards is not None:
        arrays["rewards"] = LazyArray.of(episode.rewards)
    if ("pixels",) in observations:
        arrays["images"] = move_channels(observations["pixels",], -1, image_axis)
    return arrays


def write_stitched(episodes: Iterable[Episode], output: Output) -> None:
    """Write a .npz file for each split, with its episodes end to end."""

    def arrays_of(episode: LazyEpisode) -> dict[str, LazyArray]:
        if episode.terminated is None:
            output.notes.add("The source does not say how episodes ended, so terminals is False throughout")
        terminals = np.zeros(len(episode), bool)
        terminals[-1] = bool(episode.terminated)
        return {**_arrays(episode, "states", 0), "terminals": LazyArray.of(terminals)}

    with contextlib.closing(_stitch_splits(episodes, output, arrays_of)) as splits:
        for path, arrays, lengths in splits:
            arrays["traj_lengths"] = LazyArray.of(np.array(lengths, np.int64))
            write_archive(path, arrays, deflate=False)  # deflating would take longer than all the rest


def _padded(rows: LazyArray, lengths: list[int]) -> ReshapedRows:
    """Turn episodes that lie end to end into shape (episodes, longest, ...), padded with zeros."""
    starts, longest = [0, *itertools.accumulate(lengths)], max(lengths, default=0)

    def read(start: int, stop: int) -> AnyArray:
        out = np.zeros((stop - start, *rows.shape), rows.dtype)
        for index in range(start // longest, -(-stop // longest)):
            origin = index * longest
            low, high = max(start - origin, 0), min(stop - origin, lengths[index])
            if low < high:
                values = rows.read(starts[index] + low, starts[index] + high)
                out[origin + low - start : origin + high - start] = values
        return out

    return ReshapedRows(LazyArray(len(lengths) * longest, read, empty=rows.empty), (len(lengths), longest))


def write_padded(episodes: Iterable[Episode], output: Output) -> None:
    """Write a pickle for each split, with its episodes padded to one length."""
    arrays_of = functools.partial(_arrays, state="observations", image_axis=-1)
    with contextlib.closing(_stitch_splits(episodes, output, arrays_of)) as splits:
        for path, arrays, lengths in splits:
            padded = {name: _padded(rows, lengths) for name, rows in arrays.items()}
            write_pickle(path, {**padded, "traj_length": lengths})
