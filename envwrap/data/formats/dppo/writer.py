"""Writing DPPO's files."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from envwrap.core.spaces import is_embedding
from envwrap.data.editing import at_last_step, replace_fields
from envwrap.data.episode import Episode, as_lazy
from envwrap.data.errors import Notes, join_names
from envwrap.data.formats.base import VALID, Output, prefixed_path
from envwrap.data.formats.shared.archives import write_archive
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


def _write_split(path: Path, arrays: dict[str, LazyArray], lengths: list[int], padded: bool) -> None:
    """Write one split's file, from arrays in which its episodes lie end to end."""
    if padded:
        content = {name: _padded(rows, lengths) for name, rows in arrays.items()}
        write_pickle(path, {**content, "traj_length": lengths})
    else:
        arrays["traj_lengths"] = LazyArray.of(np.array(lengths, np.int64))
        write_archive(path, arrays, deflate=False)  # deflating would take longer than all the rest


def write(episodes: Iterable[Episode], output: Output, padded: bool) -> None:
    """Write a file for each split: a pickle of padded episodes, or a .npz file of episodes end to end."""
    spools: dict[str, dict[str, Spool]] = {file: {} for file in FILE_NAMES}
    lengths: dict[str, list[int]] = {file: [] for file in FILE_NAMES}
    with tempfile.TemporaryDirectory(dir=output.path) as scratch, contextlib.ExitStack() as stack:
        for episode in map(as_lazy, episodes):
            split = FILE_NAMES[1] if VALID in episode.meta["masks"] else FILE_NAMES[0]
            lengths[split].append(len(episode))
            for name, rows in _arrays(episode, padded, output.notes).items():
                for file in FILE_NAMES:  # an empty split has every array too
                    if name not in spools[file]:
                        spools[file][name] = stack.enter_context(Spool(Path(scratch, file, name), rows))
                spools[split][name].extend(rows)
        for file in FILE_NAMES:
            arrays = {name: spool.finished().rows() for name, spool in spools[file].items()}
            _write_split(prefixed_path(output, file), arrays, lengths[file], padded)
