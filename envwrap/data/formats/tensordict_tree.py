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
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from envwrap.core.tree import unflatten_dict
from envwrap.data.editing import at_last_step, success_flags
from envwrap.data.episode import Dataset, Episode, as_lazy
from envwrap.data.errors import check_leading_axes
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.base import FormatSpec, Output
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.images import guess_images, guess_key
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import (
    AnyArray,
    Columns,
    Key,
    LazyArray,
    key_name,
)
from envwrap.data.raw import RawArray, Spool

_RESERVED = ("shape", "device", "_type")
_FLAGS = ("done", "terminated", "truncated")
_COUNTERS = (("collector", "traj_ids"), ("episode",), ("frame_id",))


def _detect(path: Path) -> bool:
    return (path / "meta.json").is_file() and "_type" in read_json(path / "meta.json")


def _leaves(folder: Path, batch: list[int], parent: Key = ()) -> dict[Key, RawArray]:
    """Return the arrays under a folder by key, checked against `meta.json`.

    Paths come from the folder's listing, so that `meta.json` cannot point elsewhere.
    """
    meta = read_json(folder / "meta.json")
    leaves: dict[Key, RawArray] = {}
    if "TensorDict" not in meta.get("_type", "TensorDict"):  # text or objects, which may be pickled
        return {}
    files = {unquote(path.name.removesuffix(".memmap")): path for path in list_visible(folder)}
    for name in dict.fromkeys([*meta, *files]):
        entry, path, key = meta.get(name), files.get(name), (*parent, name)
        if path is not None and not path.is_symlink() and (path / "meta.json").is_file():
            leaves |= _leaves(path, batch, key)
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
    return leaves


def read_tree(folder: Path) -> tuple[dict[Key, RawArray], list[int]]:
    """Return the arrays, and the rows at which episodes end. Rows after the last end were never written."""
    batch = read_json(folder / "meta.json")["shape"]
    leaves = _leaves(folder, batch)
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
        raise ValueError("it has no collector/traj_ids, episode or next/done to tell its episodes apart.")
    ends = [int(row) + 1 for row in np.flatnonzero(last)]
    if {("episode",), ("frame_id",), ("next", "done")} <= leaves.keys() and column("next", "done").any():
        written = int(np.flatnonzero(column("next", "done"))[-1]) + 1
        if not (column("episode")[written:].any() or column("frame_id")[written:].any()):
            ends = [*(end for end in ends if end < written), written]
    return leaves, ends


def _read(folder: Path) -> Dataset:
    """Open a dataset, with a note if it has blank rows at the end."""
    leaves, ends = read_tree(folder)
    blank = next(iter(leaves.values())).shape[0] - ends[-1]
    notes = [f"The last {blank} rows were never written, and are left out."] if blank else []
    opener = functools.partial(_open, leaves, key_maps.read_key_map(folder))
    return Dataset(LazyDataset(list(itertools.pairwise([0, *ends])), opener, notes=notes))


def _open(leaves: dict[Key, RawArray], key_map: key_maps.KeyMap, span: tuple[int, int]) -> LazyEpisode:
    """Return the episode in these rows. An array that is also under `next` is an observation."""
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
    fields["actions"] = {key[1:]: now.pop(key) for key in list(now) if key[0] == "action"}
    observations: Columns = {}
    for key in list(now):
        if key[0] in (*_FLAGS, "reward"):  # TorchRL's copies, from the step before
            del now[key]
        elif key in later:
            rows = now.pop(key).concat(later.pop(key).slice(length - 1, length))
            short = (key[1:] or guess_key(rows)) if key[0] == "observation" else key
            observations[key if short != key and short in leaves else short] = rows
    if ("success",) in later and later["success",].shape == (1,):
        later["success",] = later["success",].map(lambda flags: flags[:, 0])
    fields |= {"observations": observations, "infos": now | later}
    terminated, truncated = flags.get("terminated"), flags.get("truncated")
    if flags.get("done") is False:
        terminated, truncated = False, True
    elif "done" in flags and (terminated is None) != (truncated is None):
        terminated, truncated = terminated or truncated is False, truncated or terminated is False
    meta = {"images": key_map["images"] if key_map else guess_images(observations), "fps": key_map.get("fps")}
    return LazyEpisode(length, fields.get, terminated, truncated, meta)


def _step_columns(episode: LazyEpisode, index: int) -> Columns:
    """Return all of an episode's arrays except the observations, by their keys in the TensorDict."""
    length = len(episode)
    flags = zip(_FLAGS, (True, episode.terminated, episode.truncated), strict=True)
    later = {name: at_last_step(episode, flag)[:, None] for name, flag in flags}
    success = success_flags(episode)
    for name, values in (("reward", episode.rewards), ("discount", episode.discounts), ("success", success)):
        if values is not None:
            later[name] = values[:, None]
    return {
        **{("action", *key): rows for key, rows in episode.columns("actions").items()},
        ("episode",): LazyArray.of(np.full(length, index, np.int64)),
        ("frame_id",): LazyArray.of(np.arange(length, dtype=np.int64)),
        **{("next", name): LazyArray.of(values) for name, values in later.items()},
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
            for key, rows in _step_columns(episode, index).items():
                spool(key, rows).extend(rows)
            if index == 0:
                key_maps.write_key_map(output.path, {name: episode.meta[name] for name in ("images", "fps")})
    _write_meta(output.path, unflatten_dict(spools), spools["episode",].length)


FORMAT = FormatSpec(
    "tensordict",
    detect=_detect,
    read=_read,
    write=_write,
    holds=("rewards", "discounts", "truncated", "success"),
    needs=("final_observation", "terminated"),
    files=("meta.json", "*.memmap", "*/meta.json", key_maps.FILE_NAME),
)
