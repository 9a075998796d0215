"""A memory-mapped TensorDict. Row t holds o[t] and a[t], and under `next`, o[t+1], r[t] and the flags.

The files are plain arrays, which NumPy reads and writes here. tensordict's own loader drops folders that
older files do not list, and can run pickles.
"""

import contextlib
import functools
import itertools
import json
import math
import re
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from envwrap.core.tree import unflatten_dict
from envwrap.data.editing import at_last_step
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import Caution, check_leading_axes
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared import messages
from envwrap.data.formats.shared.carrying import DATASET_FACTS, CommonFacts, CommonInfos, stored_facts
from envwrap.data.formats.shared.columns import Roles, assign_roles
from envwrap.data.images import guess_images, guess_key
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import (
    AnyArray,
    Columns,
    Key,
    LazyArray,
    as_vectors,
    key_name,
)
from envwrap.data.raw import RawArray, Spool

_RESERVED = ("shape", "device", "_type")
_LAYOUT_ENTRIES = (*_RESERVED, "_class", "_format_version")
_FLAGS = ("done", "terminated", "truncated")
_OF_NEXT = (*_FLAGS, "reward")
_COMPARED_BYTES = 1 << 16
_COUNTERS = (("collector", "traj_ids"), ("episode",), ("frame_id",))


def _detect(path: Path) -> bool:
    return (path / "meta.json").is_file() and "_type" in read_json(path / "meta.json")


def _leaves(folder: Path, batch: list[int], others: dict[str, Any], parent: Key = ()) -> dict[Key, RawArray]:
    """Return the arrays under a folder by key, checked against `meta.json`.

    Paths come from the folder's listing, so that `meta.json` cannot point elsewhere. What is no array is
    added to `others`: its value if that is stored as JSON, and otherwise None.
    """
    meta = read_json(folder / "meta.json")
    leaves: dict[Key, RawArray] = {}
    if "TensorDict" not in meta.get("_type", "TensorDict"):  # text or objects, which may be pickled
        others[key_name(parent)] = meta.get("data")
        return {}
    files = {unquote(path.name.removesuffix(".memmap")): path for path in list_visible(folder)}
    for name in dict.fromkeys([*meta, *files]):
        entry, path, key = meta.get(name), files.get(name), (*parent, name)
        if path is not None and not path.is_symlink() and (path / "meta.json").is_file():
            leaves |= _leaves(path, batch, others, key)
        elif isinstance(entry, dict) and math.prod(entry.get("shape", [1])):
            if path is None or "shape" not in entry:
                raise ValueError(f"{key_name(key)} is listed in meta.json, but is not there.")
            shape, dtype = entry["shape"], np.dtype(entry["dtype"].removeprefix("torch."))
            check_leading_axes(key_name(key), shape, batch, f"the batch has shape {batch}")
            if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != path.stat().st_size:
                raise ValueError(
                    f"{key_name(key)} claims {dtype} {shape}, but has {path.stat().st_size:,} bytes."
                )
            leaves[key] = RawArray(path, 0, (math.prod(batch), *shape[len(batch) :]), dtype)
        elif name in meta and name not in _LAYOUT_ENTRIES:
            others[key_name(key)] = None if isinstance(entry, dict) else entry
        elif path is not None and path.suffix == ".memmap":
            others[key_name(key)] = None
    return leaves


def read_tree(folder: Path, others: dict[str, Any] | None = None) -> tuple[dict[Key, RawArray], list[int]]:
    """Return the arrays, and the rows at which episodes end. Rows after the last end were never written."""
    batch = read_json(folder / "meta.json")["shape"]
    leaves = _leaves(folder, batch, {} if others is None else others)
    if not batch or not leaves:
        raise ValueError("it is a TensorDict with no rows.")

    def column(*key: str) -> AnyArray:
        return leaves[key].rows().read().reshape(math.prod(batch), -1)[:, 0]

    last = np.arange(1, math.prod(batch) + 1) % batch[-1] == 0
    if counter := next((key for key in _COUNTERS[:2] if key in leaves), None):
        last[:-1] |= np.diff(column(*counter)) != 0
    elif ("next", "done") in leaves:
        last |= column("next", "done").astype(bool)
    else:
        expected = "collector/traj_ids, episode or next/done to tell its episodes apart"
        raise messages.unknown_layout(expected, map(key_name, leaves))
    ends = [int(row) + 1 for row in np.flatnonzero(last)]
    if {("episode",), ("frame_id",), ("next", "done")} <= leaves.keys() and column("next", "done").any():
        written = int(np.flatnonzero(column("next", "done"))[-1]) + 1
        if not (column("episode")[written:].any() or column("frame_id")[written:].any()):
            ends = [*(end for end in ends if end < written), written]
    return leaves, ends


def _roles(
    leaves: Container[Key],
    names: list[Key],
    has_key_map: bool,
    actions: Sequence[str] | None,
    observations: Sequence[str] | None,
) -> Roles:
    """Sort the arrays outside `next`. One that is also under `next` is an observation."""
    usual = [key for key in names if ("next", *key) in leaves and key[0] not in (*_OF_NEXT, "action")]
    usual = usual or [key for key in names if key[0] == "observation"]
    return assign_roles(
        map(key_name, names),
        actions,
        [] if has_key_map and not usual and observations is None else observations,
        usual_actions=[key_name(key) for key in names if key[0] == "action"],
        usual_observations=map(key_name, usual),
    )


def _read(
    folder: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset, with notes on blank rows at the end, on missing episodes and on what is not read."""
    others: dict[str, Any] = {}
    (leaves, ends), key_map = read_tree(folder, others), key_maps.read_key_map(folder)
    blank = next(iter(leaves.values())).shape[0] - ends[-1]
    notes = [f"The last {blank} rows were never written, and are left out."] if blank else []
    notes += messages.left_out(
        (name for name, value in others.items() if value is None),
        "they are empty, pickled, or not listed as arrays",
    )
    if ("episode",) in leaves:
        numbers = leaves["episode",].read(0, ends[-1]).astype(np.int64)
        notes += messages.missing_episodes(np.unique(numbers).tolist(), int(numbers.min()))
    names = [key for key in leaves if key[0] != "next" and key not in _COUNTERS]
    roles = _roles(leaves, names, bool(key_map), actions, observations)
    facts = stored_facts(key_map, {name: value for name, value in others.items() if value is not None})
    opener = functools.partial(_open, leaves, roles, key_map, facts)
    return Dataset(LazyDataset(list(itertools.pairwise([0, *ends])), opener, notes=notes))


def _follows(now: LazyArray, later: LazyArray) -> bool:
    """Return whether each step's next observation is the following step's, judging by the first rows."""
    count = min(len(now) - 1, _COMPARED_BYTES // max(now.row_bytes, 1))
    return np.array_equal(now.read(1, count + 1), later.read(0, count), equal_nan=True)


def _open(
    leaves: dict[Key, RawArray],
    roles: Roles,
    key_map: key_maps.KeyMap,
    facts: dict[str, Any],
    span: tuple[int, int],
) -> LazyEpisode:
    """Return the episode in these rows."""
    length = span[1] - span[0]
    now = {key: leaf.rows().slice(*span) for key, leaf in leaves.items() if key not in _COUNTERS}
    later = {key[1:]: now.pop(key) for key in list(now) if key[0] == "next"}
    marks: dict[str, Any] = {
        name: later[name,].read().reshape(length, -1).any(1) for name in _FLAGS if (name,) in later
    }
    flags = {name: bool(values[-1]) for name, values in marks.items()}
    # A flag that is also set before the last step is kept as an info.
    later = {
        key: rows for key, rows in later.items() if key_name(key) not in marks or marks[key[0]][:-1].any()
    }
    fields: dict[str, Any] = {f"{name}s": later.pop((name,), None) for name in ("reward", "discount")}
    acted = {key: now.pop(key) for key in list(now) if key_name(key) in roles.actions}
    by_name = {key_name(key): rows for key, rows in acted.items()}
    fields["actions"] = key_maps.read_actions(by_name, "action", {})
    seen = {key: now.pop(key) for key in list(now) if key_name(key) in roles.observations}
    has_final, notes = all(key in later for key in seen), []
    observations: Columns = {}
    for key, rows in seen.items():
        if has_final:
            if not _follows(rows, later[key]):
                notes.append(
                    Caution(
                        f"next/{key_name(key)} differs from the following row, and only its last is read."
                    )
                )
            rows = rows.concat(later.pop(key).slice(length - 1, length))
        short = (key[1:] or guess_key(rows)) if key[0] == "observation" else key
        observations[key if short != key and short in leaves else short] = rows
    # TorchRL's copies, from the step before.
    now = {key: rows for key, rows in now.items() if key[0] not in _OF_NEXT or ("next", *key) not in leaves}
    if ("success",) in later and later["success",].shape == (1,):
        later["success",] = later["success",].map(lambda flags: flags[:, 0])
    infos = now | {("next", *key) if key in now else key: rows for key, rows in later.items()}
    fields |= {"observations": observations, "infos": infos}
    terminated, truncated = flags.get("terminated"), flags.get("truncated")
    if flags.get("done") is False:
        terminated, truncated = False, True
    elif "done" in flags and (terminated is None) != (truncated is None):
        terminated, truncated = terminated or truncated is False, truncated or terminated is False
    images = key_map["images"] if key_map else guess_images(observations)
    meta = facts | {
        "images": {name: axis for name, axis in images.items() if name in map(key_name, observations)}
    }
    if now or infos.keys() - {("success",)}:
        meta["tensordict"] = {"outside_next": list(now)} if now else {}
    return LazyEpisode(length, fields.get, terminated, truncated, meta, notes)


def _step_columns(episode: LazyEpisode, infos: Columns, index: int) -> Columns:
    """Return all of an episode's arrays except the observations, by their keys in the TensorDict."""
    length = len(episode)
    flags = zip(_FLAGS, (True, episode.terminated, episode.truncated), strict=True)
    later = {name: at_last_step(episode, flag)[:, None] for name, flag in flags}
    outside = [tuple(key) for key in episode.meta.get("tensordict", {}).get("outside_next", ())]
    placed = {
        key if key in outside or key[0] == "next" else ("next", *key): rows for key, rows in infos.items()
    }
    if ("next", "success") in placed and not placed["next", "success"].shape:
        placed["next", "success"] = placed["next", "success"].map(as_vectors)
    for name, values in (("reward", episode.rewards), ("discount", episode.discounts)):
        if values is not None:
            later[name] = values[:, None]
    return {
        **{("action", *key): rows for key, rows in episode.columns("actions").items()},
        ("episode",): LazyArray.of(np.full(length, index, np.int64)),
        ("frame_id",): LazyArray.of(np.arange(length, dtype=np.int64)),
        **{("next", name): LazyArray.of(values) for name, values in later.items()},
        **placed,
    }


def _file_name(name: str) -> str:
    """Escape a key for a file's name, as tensordict does."""
    return re.sub(r'[/<>:"|?*\\%\0- \x7f]', lambda found: f"%{ord(found[0]):02X}", name)


def _write_meta(folder: Path, tree: dict[str, Any], length: int) -> None:
    """Write `meta.json` in a folder and in each of its subfolders."""
    meta: dict[str, Any] = {}
    for name, node in tree.items():
        if isinstance(node, dict):
            meta[name] = {"type": "TensorDict"}
            _write_meta(folder / _file_name(name), node, length)
        else:
            shape, dtype = [length, *node.shape], f"torch.{node.dtype}"
            meta[name] = {"device": "cpu", "shape": shape, "dtype": dtype, "is_nested": False}
    meta |= {"shape": [length], "device": "cpu", "_type": "<class 'tensordict._td.TensorDict'>"}
    (folder / "meta.json").write_text(json.dumps(meta))


def _write(episodes: Iterable[Episode], output: Output) -> None:
    """Write each array to a file of its own, with the episodes end to end."""
    spools: dict[Key, Spool] = {}
    facts, infos = CommonFacts(output.notes), CommonInfos(output.notes)
    with contextlib.ExitStack() as stack:

        def spool(key: Key, like: LazyArray) -> Spool:
            """Return the file for a key, and create it at first use."""
            if key not in spools:
                if any(name in (*_RESERVED, "") or name[0] == "." for name in key):
                    raise ValueError(
                        f"A TensorDict cannot have the key {key_name(key[1:])!r}. Use rename=..."
                    )
                *folders, name = map(_file_name, key)
                new = Spool(output.path.joinpath(*folders, f"{name}.memmap"), like)
                spools[key] = stack.enter_context(new)
            return spools[key]

        for index, episode in enumerate(map(as_lazy, episodes)):
            for key, rows in episode.columns("observations").items():
                for now, later in rows.transition_blocks(len(episode)):
                    spool(("observation", *key), rows).append(now)
                    spool(("next", "observation", *key), rows).append(later)
            for key, rows in _step_columns(
                episode, infos.fit(episode.columns("infos"), len(episode)), index
            ).items():
                spool(key, rows).extend(rows)
            if index == 0:
                key_map = {name: episode.meta[name] for name in ("images", "fps")}
            shared = facts.add(episode)
    key_maps.write_key_map(output.path, key_map | shared)
    _write_meta(output.path, unflatten_dict(spools), spools["episode",].length)


FORMAT = FormatSpec(
    "tensordict",
    detect=_detect,
    read=_read,
    write=_write,
    holds=("rewards", "discounts", "truncated", "success"),
    needs=("final_observation", "terminated"),
    files=("meta.json", "*.memmap", "*/meta.json", key_maps.FILE_NAME),
    meta_keys=DATASET_FACTS,
    keeps_own=True,
)
