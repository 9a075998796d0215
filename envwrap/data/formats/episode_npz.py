"""One .npz an episode, as DreamerV2, DrQ-v2 and GenRL keep them. Row t holds o[t], a[t-1] and r[t-1]."""

import datetime
import functools
import re
import secrets
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import numpy as np

from envwrap.core.images import guess_channel_axis
from envwrap.core.stacking import history_steps, join_history
from envwrap.data.editing import has_own_discounts
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import Notes, join_names
from envwrap.data.facts import ATTRIBUTES
from envwrap.data.files import list_files
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.archives import read_archive, write_archive, zip_names
from envwrap.data.formats.shared.carrying import (
    DATASET_FACTS,
    CommonFacts,
    as_float32,
    constant_rows,
    storable,
    stored_facts,
)
from envwrap.data.formats.shared.columns import assign_roles
from envwrap.data.images import guess_key
from envwrap.data.json_values import as_json
from envwrap.data.lazy import EXTRAS, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Key, LazyArray, key_name
from envwrap.data.normalization import NORMALIZATION

_STEP_KEYS = ("action", "reward", "discount", "is_first", "is_last", "is_terminal")
_MAIN_KEYS = ("observation", "image")
_NUMBERED = re.compile(r"([0-9]+)-[0-9]{8}T[0-9]{6}-|[0-9]{8}T[0-9]{6}_([0-9]+)_")  # by GenRL, or by DrQ-v2
_DRQ_STACK = 3


def _files(path: Path) -> list[Path]:
    """Return the episodes' files, oldest first.

    DreamerV2's names start with the time. They are sorted as text, since the digits in their random part mean
    nothing.
    """
    files = [path] if path.is_file() else list_files(path, "*.npz")
    files = [file for file in files if not file.name.endswith(NORMALIZATION)]
    return sorted(files) if all(re.match(r"\d{8}T\d{6}-", file.name) for file in files) else files


def _detect(path: Path) -> bool:
    return any("action.npy" in zip_names(file) for file in _files(path)[:1])


def _read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a folder or one file. A replay buffer deletes its oldest files, so the numbers start anywhere."""
    key_map, files = key_maps.read_key_map(path if path.is_dir() else path.parent), _files(path)
    numbers = [int(found[1] or found[2]) for file in files if (found := _NUMBERED.match(file.name))]
    notes = messages.missing_episodes(
        numbers, 0 if key_map and numbers and path.is_dir() else min(numbers, default=0)
    )
    return Dataset(LazyDataset(files, functools.partial(_open, key_map, actions, observations), notes=notes))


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


def _check_rules(arrays: dict[str, LazyArray], actions: list[str]) -> None:
    """Raise ValueError unless a file is one episode that begins with a reset."""
    for name, inner in (("is_first", slice(1, None)), ("is_last", slice(-1))):
        if name in arrays and arrays[name].read()[inner].any():
            raise ValueError(
                f"{name} marks several episodes in it, where the npz format has one in each file."
            )
    for name in actions:
        if arrays[name].numeric and np.nan_to_num(arrays[name].read(0, min(len(arrays[name]), 1))).any():
            raise ValueError(
                f"the first row of {name} is not 0. In the npz format that row is the reset, and each "
                "action lies beside the observation that it led to. "
                "envwrap.register_format can add a reader for other rules."
            )


def _open(
    key_map: key_maps.KeyMap, actions: Sequence[str] | None, chosen: Sequence[str] | None, path: Path
) -> LazyEpisode:
    """Read one file as an episode, dropping the dummy action and reward of row 0."""
    arrays, values, others = read_archive(path)
    if "action" not in arrays:
        raise ValueError(f"it has no action; it holds {join_names(arrays)}.")
    count, known = len(arrays["action"]), (*_STEP_KEYS, *_MAIN_KEYS, *key_maps.stored_names(key_map))
    for name, rows in arrays.items():
        if len(rows) != count and name in (*known, *(actions or ()), *(chosen or ())):
            raise ValueError(f"lengths disagree. {name} has {len(rows)} rows, but action has {count}.")
    extras = {(name,): arrays.pop(name) for name in list(arrays) if len(arrays[name]) != count}
    columns = [name for name in arrays if name not in _STEP_KEYS[1:]]
    usual = [name for name in columns if name not in ("action", *key_map.get("infos", ()))]
    chosen = [] if key_map and not usual and chosen is None else chosen
    roles = assign_roles(columns, actions, chosen, usual_actions=["action"], usual_observations=usual)
    _check_rules(arrays, roles.actions)
    steps = {name: rows.slice(1, count) for name, rows in arrays.items()}
    stored = {name: arrays[name] for name in roles.observations}
    if key_map.get("stacked") and "observation" in stored:
        stored["observation"] = stored["observation"].map(lambda frames: np.split(frames, _DRQ_STACK, 1)[-1])
    elif not key_map and "is_first" not in steps and "observation" in stored and count:
        stored["observation"] = _unstack_frames(stored["observation"])

    def key_for(name: str) -> Key:
        return guess_key(stored[name], name) if name in _MAIN_KEYS else (name,)

    observations, images = key_maps.restore_observations(stored, key_map, key_for)
    discounts = steps.get("discount")
    if discounts is None and "is_terminal" in steps:
        discounts = steps["is_terminal"].map(lambda terminal: 1 - terminal.astype(np.float32))
    terminated = None
    if discounts is not None and count > 1:
        last = steps["is_terminal"].read()[-1] if "is_terminal" in steps else discounts.read()[-1] == 0
        terminated = bool(last.item())
    fields = {
        "observations": observations,
        "actions": key_maps.read_actions({name: steps[name] for name in roles.actions}, "action", key_map),
        "rewards": steps.get("reward"),
        "discounts": discounts,
        "infos": {(name,): steps[name] for name in roles.others},
    }
    truncated = None if terminated is None else not terminated
    at_reset = as_json({name: arrays[name].read(0, 1)[0] for name in roles.others})
    meta = stored_facts(key_map) | {"images": images, "reset_info": at_reset}
    meta |= {ATTRIBUTES: values} if values else {}
    if values or extras or roles.others or any(rows.dtype == np.float64 for rows in arrays.values()):
        meta["npz"] = {}
    notes = messages.left_out(others, "they hold neither numbers nor text") + messages.other_lengths(
        map(key_name, extras)
    )
    return LazyEpisode(count - 1, fields.get, terminated, truncated, meta, notes, extras=extras)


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
    numbers = {"reward": np.insert(episode.rewards, 0, 0)}
    if not dreamer:
        own = episode.discounts
        numbers["discount"] = np.float32(1) - terminal if own is None else np.insert(own, 0, 1)
    arrays |= {name: LazyArray.of(values if dreamer else values[:, None]) for name, values in numbers.items()}
    if variant != "drqv2":
        flags = {"is_first": index == 0, "is_last": index == len(episode), "is_terminal": terminal}
        arrays |= {name: LazyArray.of(values) for name, values in flags.items()}
    return arrays, key_map | parts | {"stacked": stacked}


def _leftovers(
    episode: LazyEpisode, taken: Container[str], notes: Notes
) -> tuple[dict[str, LazyArray], list[str]]:
    """Return the infos and extras that came from an .npz file as its arrays again, and the infos' names."""
    infos = {}
    for key, rows in storable(episode.columns("infos"), "npz", "infos", notes, taken).items():
        at_reset = episode.meta["reset_info"].get(key_name(key))
        infos[key_name(key)] = constant_rows(1, rows, at_reset).concat(rows)
    extras = storable(episode.columns(EXTRAS), "npz", EXTRAS, notes, taken)
    return infos | {key_name(key): rows for key, rows in extras.items()}, list(infos)


def _write(episodes: Iterable[Episode], output: Output, variant: str = "npz") -> None:
    """Write a file for each episode, named as the variant's own loader expects."""
    time = f"{datetime.datetime.now():%Y%m%dT%H%M%S}"
    facts, first_map = CommonFacts(output.notes), key_maps.KeyMap()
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
        values = {}
        if "npz" in episode.meta:
            values = episode.meta.get(ATTRIBUTES, {})
            leftovers, key_map["infos"] = _leftovers(episode, arrays, output.notes)
            arrays |= leftovers
        else:
            arrays = {name: as_float32(rows, name, "npz", output.notes) for name, rows in arrays.items()}
        write_archive(output.path / f"{name}.npz", arrays, deflate=True, values=values)
        first_map, shared = first_map or key_map, facts.add(episode)
    key_maps.write_key_map(output.path, first_map | shared)


FORMAT = FormatSpec(
    "npz",
    detect=_detect,
    read=_read,
    write=_write,
    variants={name: functools.partial(_write, variant=name) for name in ("dreamerv2", "drqv2")},
    holds=("discounts",),
    needs=("final_observation", "rewards", "terminated"),
    files=("[!.]*.npz", key_maps.FILE_NAME),
    find_files=lambda folder: [*_files(folder), *folder.glob(key_maps.FILE_NAME)],
    is_own_file=lambda entry: entry.name == key_maps.FILE_NAME or _detect(entry),
    byte_images=True,
    meta_keys=DATASET_FACTS,
    keeps_own=True,
)
