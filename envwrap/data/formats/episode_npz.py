"""One .npz an episode, as DreamerV2, DrQ-v2 and GenRL keep them. Row t holds o[t], a[t-1] and r[t-1]."""

import datetime
import functools
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from envwrap.core.images import guess_channel_axis
from envwrap.core.stacking import history_steps, join_history
from envwrap.data.editing import has_own_discounts
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import Notes, join_names
from envwrap.data.files import list_visible
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.archives import read_archive, write_archive, zip_names
from envwrap.data.images import guess_key
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray
from envwrap.data.normalization import NORMALIZATION

_STEP_KEYS = ("action", "reward", "discount", "is_first", "is_last", "is_terminal")
_DRQ_STACK = 3


def _files(path: Path) -> list[Path]:
    """Return the episodes' files, oldest first.

    DreamerV2's names start with the time. They are sorted as text, since the digits in their random part mean
    nothing.
    """
    files = [path] if path.is_file() else list_visible(path, "*.npz")
    files = [file for file in files if not file.name.endswith(NORMALIZATION)]
    return sorted(files) if all(re.match(r"\d{8}T\d{6}-", file.name) for file in files) else files


def _detect(path: Path) -> bool:
    return any("action.npy" in zip_names(file) for file in _files(path)[:1])


def _read(path: Path) -> Dataset:
    key_map = key_maps.read_key_map(path if path.is_dir() else path.parent)
    return Dataset(LazyDataset(_files(path), functools.partial(_open, key_map)))


def _unstack_frames(rows: LazyArray) -> LazyArray:
    """Return the newest frame of each row if the rows are DrQ-v2's frame stacks.

    Such a stack starts as copies of one frame, and moves on by one frame each step.
    """
    if guess_channel_axis(rows.shape, rows.dtype) != 0:
        return rows
    first, second = rows.read(0, 2)[[0, -1]]
    for size in range(3, len(first), 3):
        if len(first) % size == 0 and (first[size:] == np.stack([first, second])[:, :-size]).all():
            return rows.map(lambda frames: frames[:, -size:])  # noqa: B023
    return rows


def _open(key_map: key_maps.KeyMap, path: Path) -> LazyEpisode:
    """Read one file as an episode, dropping the dummy action and reward of row 0."""
    stored = read_archive(path).arrays
    if "action" not in stored:
        raise ValueError(f"it has no action; it holds {join_names(stored)}.")
    count = len(stored["action"])
    for name, rows in stored.items():
        if len(rows) != count:
            raise ValueError(f"lengths disagree. {name} has {len(rows)} rows, but action has {count}.")
    steps = {name: stored.pop(name).slice(1, count) for name in _STEP_KEYS if name in stored}
    if key_map.get("stacked"):
        stored["observation"] = stored["observation"].map(lambda frames: np.split(frames, _DRQ_STACK, 1)[-1])
    elif not key_map and "is_first" not in steps and "observation" in stored and count:
        stored["observation"] = _unstack_frames(stored["observation"])

    def key_for(name: str) -> Key:
        return guess_key(stored[name], name) if name in ("observation", "image") else (name,)

    observations, images = key_maps.restore_observations(stored, key_map, key_for)
    discounts = steps.get("discount")
    if discounts is None and "is_terminal" in steps:
        discounts = steps["is_terminal"].map(lambda terminal: 1 - terminal.astype(np.float32))
    terminated = None
    if discounts is not None and count > 1:
        last = steps["is_terminal"].read()[-1] if "is_terminal" in steps else discounts.read()[-1] == 0
        terminated = bool(last.item())
    actions, rewards = key_maps.restore_actions(steps["action"], key_map), steps.get("reward")
    fields = {"observations": observations, "actions": actions, "rewards": rewards, "discounts": discounts}
    truncated = None if terminated is None else not terminated
    meta = {"images": images, "fps": key_map.get("fps")}
    return LazyEpisode(count - 1, fields.get, terminated, truncated, meta)


def _to_float32(name: str, rows: LazyArray, notes: Notes) -> LazyArray:
    """Cast float64 to float32, with a note if that changes a value."""

    def cast(values: AnyArray) -> AnyArray:
        """Return the values as float32, and make a note if that rounds them."""
        single: AnyArray = values.astype(np.float32)
        if not np.array_equal(single, values, equal_nan=True):
            notes.add("npz holds float32, so these are rounded", [name])
        return single

    return rows.map(cast) if rows.dtype == np.float64 else rows


def _stack_frames(rows: LazyArray) -> LazyArray:
    """Return images with their channels first as DrQ-v2's frame stacks."""

    def read(start: int, stop: int) -> AnyArray:
        first = max(start - _DRQ_STACK + 1, 0)
        history = history_steps(np.arange(start, stop), _DRQ_STACK)
        return join_history(rows.read(first, stop)[history - first], channel_axis=0)

    return LazyArray(len(rows), read)


def _arrays(episode: LazyEpisode, variant: str, notes: Notes) -> tuple[dict[str, LazyArray], key_maps.KeyMap]:
    """Return an episode's arrays under the variant's names, and their key map."""
    dreamer, images = variant == "dreamerv2", episode.meta["images"]
    main = "pixels" if "pixels" in images or dreamer else "state"
    names = {main: "image" if dreamer else "observation"}
    arrays, key_map = key_maps.store_observations(
        episode, lambda name, is_image: names.get(name, name), _STEP_KEYS, -1 if dreamer else 0
    )
    stacked = variant == "drqv2" and "pixels" in images and len(arrays["observation"].shape) == 3
    if stacked:
        arrays["observation"] = _stack_frames(arrays["observation"])
    actions, parts = key_maps.store_actions(episode, notes)
    arrays["action"] = LazyArray.of(np.zeros((1, *actions.shape), actions.dtype)).concat(actions)
    assert episode.rewards is not None
    index = np.arange(len(episode) + 1)
    terminal = (index == len(episode)) & bool(episode.terminated)
    numbers = {"reward": np.append(0.0, episode.rewards)}
    if not dreamer:
        own = episode.discounts
        numbers["discount"] = 1.0 - terminal if own is None else np.append(1.0, own)
    arrays |= {name: LazyArray.of(values if dreamer else values[:, None]) for name, values in numbers.items()}
    if variant != "drqv2":
        flags = {"is_first": index == 0, "is_last": index == len(episode), "is_terminal": terminal}
        arrays |= {name: LazyArray.of(values) for name, values in flags.items()}
    return arrays, key_map | parts | {"stacked": stacked}


def _write(episodes: Iterable[Episode], output: Output, variant: str = "npz") -> None:
    """Write a file for each episode, named as the variant's own loader expects."""
    time = f"{datetime.datetime.now():%Y%m%dT%H%M%S}"
    for index, episode in enumerate(map(as_lazy, episodes)):
        if variant == "dreamerv2" and has_own_discounts(episode):
            output.notes.add("DreamerV2's files cannot hold discounts")
        discounts = episode.discounts
        if variant == "drqv2" and discounts is not None and (discounts[-1] == 0) != episode.terminated:
            output.notes.add("DrQ-v2 marks termination only by a last discount of 0, so some endings change")
        arrays, key_map = _arrays(episode, variant, output.notes)
        unique = f"{index:08x}{secrets.token_hex(12)}"  # so that names sort in the episodes' order
        name = {
            "npz": f"{index}-{time}-{unique}-{len(episode) + 1}",
            "dreamerv2": f"{time}-{unique}-{len(episode)}",
            "drqv2": f"{time}_{index}_{len(episode)}",
        }[variant]
        single = {name: _to_float32(name, rows, output.notes) for name, rows in arrays.items()}
        write_archive(output.path / f"{name}.npz", single, deflate=True)
        if index == 0:
            key_maps.write_key_map(output.path, key_map)


FORMAT = FormatSpec(
    "npz",
    detect=_detect,
    read=_read,
    write=_write,
    variants={name: functools.partial(_write, variant=name) for name in ("dreamerv2", "drqv2")},
    holds=("discounts",),
    needs=("final_observation", "rewards", "terminated"),
    files=("[!.]*.npz", key_maps.FILE_NAME),
    is_own_file=lambda entry: entry.name == key_maps.FILE_NAME or _detect(entry),
    byte_images=True,
)
