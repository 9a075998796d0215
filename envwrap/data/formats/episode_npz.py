"""One .npz an episode, as DreamerV2, DrQ-v2 and GenRL keep them. Row t holds o[t], a[t-1] and r[t-1]."""

import datetime
import functools
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from envwrap.data.editing import has_own_discounts
from envwrap.data.errors import Notes, listed
from envwrap.data.files import list_visible
from envwrap.data.formats.base import Format, Target
from envwrap.data.formats.shared import legend as legends
from envwrap.data.formats.shared.archives import members, read_archive, write_archive
from envwrap.data.images import guess_axis
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, Key, LazyArray, chained

_STEP_KEYS = ("action", "reward", "discount", "is_first", "is_last", "is_terminal")
_DRQ_STACK = 3


def _files(path: Path) -> list[Path]:
    """Oldest first. A DreamerV2 name starts with the time, and the digits in its random part mean nothing."""
    files = [path] if path.is_file() else list_visible(path, "*.npz")
    files = [file for file in files if not file.name.endswith("normalization.npz")]
    return sorted(files) if all(re.match(r"\d{8}T\d{6}-", file.name) for file in files) else files


def _recognises(path: Path) -> bool:
    return any("action.npy" in members(file) for file in _files(path)[:1])


def _read(path: Path) -> LazyDataset:
    legend = legends.read_legend(path if path.is_dir() else path.parent)
    return LazyDataset(_files(path), functools.partial(_open, legend))


def _unstacked(rows: LazyArray) -> LazyArray:
    """DrQ-v2 stores a stack in every row. It starts as copies of one frame, and moves on by one a step."""
    if guess_axis("", rows) != 0:
        return rows
    first, second = rows.read(0, 2)[[0, -1]]
    for size in range(3, len(first), 3):
        if len(first) % size == 0 and (first[size:] == np.stack([first, second])[:, :-size]).all():
            return rows.map(lambda frames: frames[:, -size:])  # noqa: B023
    return rows


def _open(legend: legends.Legend, path: Path) -> LazyEpisode:
    stored = read_archive(path)
    if "action" not in stored:
        raise ValueError(f"it has no action; it holds {listed(stored)}.")
    count = len(stored["action"])
    for name, rows in stored.items():
        if len(rows) != count:
            raise ValueError(f"lengths disagree. {name} has {len(rows)} rows, but action has {count}.")
    steps = {name: stored.pop(name).cut(1, count) for name in _STEP_KEYS if name in stored}
    if legend.get("stacked"):
        stored["observation"] = stored["observation"].map(lambda frames: np.split(frames, _DRQ_STACK, 1)[-1])
    elif not legend and "is_first" not in steps and "observation" in stored and count:
        stored["observation"] = _unstacked(stored["observation"])

    def key_for(name: str) -> Key:
        if name not in ("observation", "image"):
            return (name,)
        return ("state",) if guess_axis(name, stored[name]) is None else ("pixels",)

    observations, images = legends.restore_observations(stored, legend, key_for)
    discounts = steps.get("discount")
    if discounts is None and "is_terminal" in steps:
        discounts = steps["is_terminal"].map(lambda terminal: 1 - terminal.astype(np.float32))
    terminated = None
    if discounts is not None and count > 1:
        last = steps["is_terminal"].read()[-1] if "is_terminal" in steps else discounts.read()[-1] == 0
        terminated = bool(last.item())
    actions = legends.restore_actions(steps["action"], legend)
    fields = {
        "observations": observations,
        "actions": actions,
        "rewards": steps.get("reward"),
        "discounts": discounts,
    }
    truncated = None if terminated is None else not terminated
    return LazyEpisode(
        count - 1, fields.get, terminated, truncated, {"images": images, "fps": legend.get("fps")}
    )


def _single(name: str, rows: LazyArray, notes: Notes) -> LazyArray:
    def cast(values: Array) -> Array:
        single: Array = values.astype(np.float32)
        if not np.array_equal(single, values, equal_nan=True):
            notes.add("npz holds float32, so these are rounded", [name])
        return single

    return rows.map(cast) if rows.dtype == np.float64 else rows


def _stacked(rows: LazyArray) -> LazyArray:
    def read(start: int, stop: int) -> Array:
        first = max(start - _DRQ_STACK + 1, 0)
        chosen = (np.arange(start, stop)[:, None] + np.arange(1 - _DRQ_STACK, 1)).clip(0) - first
        stacks: Array = rows.read(first, stop)[chosen]
        return stacks.reshape(stop - start, _DRQ_STACK * rows.shape[0], *rows.shape[1:])

    return LazyArray(len(rows), read)


def _arrays(episode: LazyEpisode, variant: str, notes: Notes) -> tuple[dict[str, LazyArray], legends.Legend]:
    dreamer, images = variant == "dreamerv2", episode.meta["images"]
    main = "pixels" if "pixels" in images or dreamer else "state"
    names = {main: "image" if dreamer else "observation"}
    arrays, legend = legends.store_observations(
        episode, lambda name, is_image: names.get(name, name), _STEP_KEYS, -1 if dreamer else 0
    )
    stacked = variant == "drqv2" and "pixels" in images and len(arrays["observation"].shape) == 3
    if stacked:
        arrays["observation"] = _stacked(arrays["observation"])
    actions, parts = legends.store_actions(episode, notes)
    arrays["action"] = chained(LazyArray.of(np.zeros((1, *actions.shape), actions.dtype)), actions)
    assert episode.rewards is not None
    index = np.arange(len(episode) + 1)
    terminal = (index == len(episode)) & bool(episode.terminated)
    numbers = {"reward": np.append(0.0, episode.rewards)}
    if not dreamer:
        numbers["discount"] = (
            1.0 - terminal if episode.discounts is None else np.append(1.0, episode.discounts)
        )
    arrays |= {name: LazyArray.of(values if dreamer else values[:, None]) for name, values in numbers.items()}
    if variant != "drqv2":
        flags = {"is_first": index == 0, "is_last": index == len(episode), "is_terminal": terminal}
        arrays |= {name: LazyArray.of(values) for name, values in flags.items()}
    return arrays, legend | parts | {"stacked": stacked}


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    target.path.mkdir()
    variant, time = target.variant or "npz", f"{datetime.datetime.now():%Y%m%dT%H%M%S}"
    for index, episode in enumerate(episodes):
        if variant == "dreamerv2" and has_own_discounts(episode):
            target.notes.add("DreamerV2's files cannot hold discounts")
        if (
            variant == "drqv2"
            and episode.discounts is not None
            and (episode.discounts[-1] == 0) != episode.terminated
        ):
            target.notes.add("DrQ-v2 marks termination only by a last discount of 0, so some endings change")
        arrays, legend = _arrays(episode, variant, target.notes)
        unique = f"{index:08x}{secrets.token_hex(12)}"  # so that names sort in the episodes' order
        name = {
            "npz": f"{index}-{time}-{unique}-{len(episode) + 1}",
            "dreamerv2": f"{time}-{unique}-{len(episode)}",
            "drqv2": f"{time}_{index}_{len(episode)}",
        }[variant]
        single = {name: _single(name, rows, target.notes) for name, rows in arrays.items()}
        write_archive(target.path / f"{name}.npz", single, deflate=True)
        if index == 0:
            legends.write_legend(target.path, legend)


FORMAT = Format(
    "npz",
    _recognises,
    _read,
    _write,
    owns=lambda folder: [*_files(folder), *folder.glob(legends.FILE)],
    is_genuine=lambda entry: entry.name == legends.FILE or _recognises(entry),
    holds=("final observation", "rewards", "discounts", "terminated"),
    needs=("actions", "final observation", "rewards", "terminated"),
    variants=("dreamerv2", "drqv2"),
    byte_images=True,
)
