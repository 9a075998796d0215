"""A memory-mapped TensorDict. Row t holds o[t] and a[t], and under `next`, o[t+1], r[t] and the flags.

The files are plain arrays. tensordict's own loader drops folders that older files do not list, and can run
pickles, so NumPy reads and writes them.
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
from envwrap.data.editing import successes
from envwrap.data.files import list_visible, read_json
from envwrap.data.formats.base import Format, Target, matching
from envwrap.data.formats.shared import legend as legends
from envwrap.data.images import guess_images
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import Array, Columns, Key, LazyArray, chained, label
from envwrap.data.raw import RawArray, Spool

_RESERVED = ("shape", "device", "_type")
_FLAGS = ("done", "terminated", "truncated")
_COUNTERS = (("collector", "traj_ids"), ("episode",), ("frame_id",))


def _recognises(path: Path) -> bool:
    return (path / "meta.json").is_file() and "_type" in read_json(path / "meta.json")


def _leaves(folder: Path, batch: list[int], parent: Key = ()) -> dict[Key, RawArray]:
    """Names come from the folder's listing, so that meta.json cannot steer a path."""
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
                raise ValueError(f"{label(key)} is listed in meta.json, but is not there.")
            shape, dtype = entry["shape"], np.dtype(entry["dtype"].removeprefix("torch."))
            if shape[: len(batch)] != batch:
                raise ValueError(f"lengths disagree. {label(key)} has shape {shape}, in a batch of {batch}.")
            if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != path.stat().st_size:
                raise ValueError(
                    f"{label(key)} claims {dtype} {shape}, but has {path.stat().st_size:,} bytes."
                )
            leaves[key] = RawArray(path, 0, (math.prod(batch), *shape[len(batch) :]), dtype)
    return leaves


def read_tree(folder: Path) -> tuple[dict[Key, RawArray], list[int]]:
    """The leaves, and the rows at which episodes end. Any rows after the last were never written."""
    batch = read_json(folder / "meta.json")["shape"]
    leaves = _leaves(folder, batch)
    if not batch or not leaves:
        raise ValueError("it is a TensorDict with no rows.")

    def column(*key: str) -> Array:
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


def _read(folder: Path) -> LazyDataset:
    leaves, ends = read_tree(folder)
    blank = next(iter(leaves.values())).shape[0] - ends[-1]
    notes = [f"The last {blank} rows were never written, and are left out."] if blank else []
    opener = functools.partial(_open, leaves, legends.read_legend(folder))
    return LazyDataset(list(itertools.pairwise([0, *ends])), opener, notes=notes)


def _open(leaves: dict[Key, RawArray], legend: legends.Legend, span: tuple[int, int]) -> LazyEpisode:
    length = span[1] - span[0]
    now = {key: leaf.rows().cut(*span) for key, leaf in leaves.items() if key not in _COUNTERS}
    later = {key[1:]: now.pop(key) for key in list(now) if key[0] == "next"}
    marks: dict[str, Any] = {
        name: later[name,].read().reshape(length, -1).any(1) for name in _FLAGS if (name,) in later
    }
    flags = {name: bool(values[-1]) for name, values in marks.items()}
    # A flag that is set before the end stays, as an info.
    later = {key: rows for key, rows in later.items() if label(key) not in marks or marks[key[0]][:-1].any()}
    fields: dict[str, Any] = {
        "rewards": later.pop(("reward",), None),
        "discounts": later.pop(("discount",), None),
    }
    fields["actions"] = {key[1:]: now.pop(key) for key in list(now) if key[0] == "action"}
    observations: Columns = {}
    for key in list(now):
        if key[0] in (*_FLAGS, "reward"):  # TorchRL's copies, from the step before
            del now[key]
        elif key in later:
            rows = chained(now.pop(key), later.pop(key).cut(length - 1, length))
            lone = ("pixels",) if guess_images({key: rows}) else ("state",)
            short = (key[1:] or lone) if key[0] == "observation" else key
            observations[key if short != key and short in leaves else short] = rows
    if ("success",) in later and later["success",].shape == (1,):
        later["success",] = later["success",].map(lambda flags: flags[:, 0])
    fields |= {"observations": observations, "infos": now | later}
    terminated, truncated = flags.get("terminated"), flags.get("truncated")
    if flags.get("done") is False:
        terminated, truncated = False, True
    elif "done" in flags and (terminated is None) != (truncated is None):
        terminated, truncated = terminated or truncated is False, truncated or terminated is False
    meta = {"images": legend["images"] if legend else guess_images(observations), "fps": legend.get("fps")}
    return LazyEpisode(length, fields.get, terminated, truncated, meta)


def _step_columns(episode: LazyEpisode, index: int) -> Columns:
    length = len(episode)
    last = (np.arange(length) == length - 1)[:, None]
    later = {
        "done": last,
        "terminated": last & bool(episode.terminated),
        "truncated": last & bool(episode.truncated),
    }
    success = successes(episode)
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
    """Escaped as tensordict does it."""
    return re.sub(r'[/<>:"|?*\\%\0- \x7f]', lambda found: f"%{ord(found[0]):02X}", name)


def _write_meta(folder: Path, tree: dict[str, Any], length: int) -> None:
    meta: dict[str, Any] = {}
    for name, node in tree.items():
        if isinstance(node, dict):
            meta[name] = {"type": "TensorDict"}
            _write_meta(folder / _file_name(name), node, length)
        else:
            meta[name] = {
                "device": "cpu",
                "shape": [length, *node.shape],
                "dtype": f"torch.{node.dtype}",
                "is_nested": False,
            }
    meta |= {"shape": [length], "device": "cpu", "_type": "<class 'tensordict._td.TensorDict'>"}
    (folder / "meta.json").write_text(json.dumps(meta))


def _write(episodes: Iterable[LazyEpisode], target: Target) -> None:
    spools: dict[Key, Spool] = {}
    with contextlib.ExitStack() as stack:

        def spool(key: Key, like: LazyArray) -> Spool:
            if key not in spools:
                if any(name in (*_RESERVED, "") or name[0] == "." for name in key):
                    raise ValueError(f"A TensorDict cannot have the key {label(key[1:])!r}. Use --rename.")
                *folders, name = map(_file_name, key)
                new = Spool(target.path.joinpath(*folders, f"{name}.memmap"), like)
                spools[key] = stack.enter_context(contextlib.closing(new))
            return spools[key]

        for index, episode in enumerate(episodes):
            for key, rows in episode.columns("observations").items():
                now, later, start = (
                    spool(("observation", *key), rows),
                    spool(("next", "observation", *key), rows),
                    0,
                )
                for block in map(np.ascontiguousarray, rows.blocks()):
                    now.append(block[: len(episode) - start])
                    later.append(block[start == 0 :])
                    start += len(block)
            for key, rows in _step_columns(episode, index).items():
                spool(key, rows).extend(rows)
            if index == 0:
                legends.write_legend(target.path, {name: episode.meta[name] for name in ("images", "fps")})
    _write_meta(target.path, unflatten_dict(spools), spools["episode",].length)


FORMAT = Format(
    "tensordict",
    _recognises,
    _read,
    _write,
    owns=matching("meta.json", "*.memmap", "*/meta.json", legends.FILE),
    holds=("final observation", "rewards", "discounts", "terminated", "truncated", "success"),
    needs=("actions", "final observation", "terminated"),
)
