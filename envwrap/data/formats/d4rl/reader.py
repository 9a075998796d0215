"""Reading a flat file of transitions, by the rules of the program that wrote it."""

import functools
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envwrap.core.forks import PerProcess
from envwrap.data.episode import Dataset
from envwrap.data.errors import check_leading_axes
from envwrap.data.facts import WHOLE_DATASET
from envwrap.data.formats.d4rl import d3rlpy_episodes
from envwrap.data.formats.shared import hdf5, messages
from envwrap.data.formats.shared import key_map as key_maps
from envwrap.data.formats.shared.arranging import split_vectors
from envwrap.data.formats.shared.carrying import stored_facts
from envwrap.data.formats.shared.columns import assign_roles
from envwrap.data.formats.shared.hdf5_tree import read_tree, top_level
from envwrap.data.formats.shared.key_map import key_within, read_actions
from envwrap.data.images import guess_key
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, LazyArray, block_ranges, key_name

OBSERVATIONS, NEXT, INFOS, METADATA = "observations", "next_", "infos", "metadata"
EPISODES = "envwrap_episodes"
"""The attribute in which envwrap's writer keeps each episode's seed and the like, as JSON."""
FLAGS = ("terminals", "timeouts", "episode_terminals")

_BUFFER_BYTES = 4 << 20
_VECTOR_BYTES = 4096
_ROUNDING = {"rtol": 1e-6, "atol": 1e-6}
_STATES = "Unlike other infos, qpos and qvel are from before each step"


def detect(path: Path) -> bool:
    """Return whether a path is an HDF5 file with an array of endings at its top, or d3rlpy's episodes."""
    names = top_level(path)
    return any(name in names and names[name] is None for name in FLAGS) or d3rlpy_episodes.detect(names)


def read(
    path: Path, *, actions: Sequence[str] | None = None, observations: Sequence[str] | None = None
) -> Dataset:
    """Open a file, and find where its episodes end."""
    if d3rlpy_episodes.detect(top_level(path)):
        if actions is not None or observations is not None:
            raise ValueError("d3rlpy fixes which arrays are the actions and the observations.")
        return d3rlpy_episodes.read(path)
    table = PerProcess(_Table, path, actions, observations)
    ends, notes = table().episode_ends()
    sources = list(enumerate(itertools.pairwise([0, *ends])))
    opener = functools.partial(_open, table, len(table().episodes) == len(sources))
    return Dataset(LazyDataset(sources, opener, notes=[*table().notes, *notes]))


def _buffered(rows: LazyArray) -> LazyArray:
    """Return vectors that are read a few megabytes at a time, since a compressed chunk has many episodes."""
    if not rows.numeric or not 0 < rows.row_bytes <= _VECTOR_BYTES:
        return rows
    size = _BUFFER_BYTES // rows.row_bytes

    @functools.lru_cache(maxsize=1)
    def block(index: int) -> AnyArray:
        return rows.read(index * size, min((index + 1) * size, len(rows)))

    def read(start: int, stop: int) -> AnyArray:
        index, first = divmod(start, size)
        return (
            block(index)[first : first + stop - start].copy()
            if first + stop - start <= size
            else rows.read(start, stop)
        )

    return LazyArray(len(rows), read, empty=rows.empty)


class _Table:
    """A file's arrays, sorted by what they are."""

    def __init__(self, path: Path, actions: Sequence[str] | None, observations: Sequence[str] | None) -> None:
        arrays, others, values, attributes = read_tree(path)
        self.key_map = json.loads(attributes.pop(key_maps.ATTRIBUTE, "{}"))
        self.episodes = json.loads(attributes.pop(EPISODES, "[]"))
        self.notes = messages.left_out(others, "they hold neither numbers nor one text a row")
        flags = {name: arrays.pop(name) for name in FLAGS if name in arrays}
        if not flags:
            raise messages.unknown_layout(
                "terminals or timeouts with a row for each step", [*arrays, *values]
            )
        self.count = len(next(iter(flags.values())))
        columns = [name for name in arrays if not name.startswith(f"{METADATA}/")]
        own_names = key_maps.stored_names(self.key_map)
        usual = [name for name in columns if name.partition("/")[0] == OBSERVATIONS or name in own_names]
        usual += [
            name
            for name in columns
            if NEXT + name in columns and name.partition("/")[0] not in ("actions", "rewards")
        ]
        roles = assign_roles(
            columns,
            actions,
            [] if self.key_map and not own_names and observations is None else observations,
            usual_actions=[name for name in columns if name.partition("/")[0] == "actions"],
            usual_observations=dict.fromkeys(usual),
        )
        has_next = all(NEXT + name in roles.others for name in roles.observations)
        later = [NEXT + name for name in roles.observations if has_next]
        for name in (*roles.actions, *roles.observations, *later, *({"rewards"} & arrays.keys())):
            check_leading_axes(
                name,
                (len(arrays[name]), *arrays[name].shape),
                [self.count],
                f"the endings have {self.count} rows",
            )
        arrays = {name: _buffered(rows) for name, rows in arrays.items()}
        self.flags = {name: _as_flags(name, rows, self.count) for name, rows in flags.items()}
        self.actions = {name: arrays[name] for name in roles.actions}
        self.observations = {name: arrays[name] for name in roles.observations}
        self.later = {name.removeprefix(NEXT): arrays[name] for name in later}
        rest = {
            name: rows
            for name, rows in arrays.items()
            if name not in (*roles.actions, *roles.observations, *later)
        }
        self.rewards = rest.pop("rewards", None)
        self.infos: Columns = {}
        self.extras: Columns = {}
        places = {}
        for name, rows in rest.items():
            if name in columns and len(rows) == self.count:
                key = tuple(map(hdf5.key_of, key_within(name, INFOS) or (name,)))
                is_taken = key[0] != name.partition("/")[0] and any(
                    other.partition("/")[0] == key[0] for other in rest
                )
                self.infos[key := tuple(name.split("/")) if is_taken else key] = rows
                if name != hdf5.hdf5_path((INFOS, *key)):
                    places[key_name(key)] = name
            else:
                self.extras[WHOLE_DATASET, *map(hdf5.key_of, name.split("/"))] = rows
        # d3rlpy began to write `version` when it took on D4RL's alignment of rewards.
        self.rewards_come_late = "discrete_action" in values and "version" not in values and not self.key_map
        self.meta = stored_facts(self.key_map, values | attributes)
        if own := {name: value for name, value in (("places", places), ("values", list(values))) if value}:
            self.meta["d4rl"] = own

    def _jumps(self) -> AnyArray:
        """Return for each row whether its next observation differs from the following row's observation."""
        jumps = np.zeros(self.count, bool)
        for name, later in self.later.items():
            now = self.observations[name]
            if later.shape != now.shape:
                raise ValueError(f"{name} has rows of shape {now.shape}, but {NEXT}{name} of {later.shape}.")
            for start, stop in block_ranges(self.count - 1, [now, later]):
                left, right = later.read(start, stop), now.read(start + 1, stop + 1)
                same = (
                    np.isclose(left, right, equal_nan=True, **_ROUNDING)
                    if now.dtype.kind == "f"
                    else left == right
                )
                jumps[start:stop] |= ~same.reshape(stop - start, -1).all(1)
        return jumps

    def episode_ends(self) -> tuple[list[int], list[str]]:
        """Return the row after each episode's last, and notes on what had to be assumed."""
        last, notes = np.logical_or.reduce(list(self.flags.values())), []
        if not self.key_map and (unmarked := self._jumps() & ~last).any():
            last = last | unmarked
            notes.append(
                f"In {unmarked.sum():,} rows with no flag, the next observation is not the following one. "
                "An episode ends at each, as truncated."
            )
        if self.flags.keys() == {"terminals"} and not self.later:
            notes.append(
                "It has no timeouts and no next_observations, so episodes end only at terminals. "
                "One that a time limit ended cannot be told from the next."
            )
        if self.rewards_come_late:
            notes.append(
                "d3rlpy 1.0 or older wrote it, so each row holds the reward of the step before. "
                "An episode's last action and first reward belong to no step, and are left out."
            )
        last[-1:] = True
        return (np.flatnonzero(last) + 1).tolist(), notes


def _as_flags(name: str, rows: LazyArray, count: int) -> AnyArray:
    if not rows.numeric or (len(rows), rows.shape) not in ((count, ()), (count, (1,))):
        raise ValueError(f"{name} has shape {(len(rows), *rows.shape)}, where {count} flags are needed.")
    values = rows.read().reshape(count)
    if not np.isin(values, (0, 1)).all():
        raise ValueError(f"{name} holds other values than 0 and 1.")
    return values.astype(bool)


def _open(handle: PerProcess[_Table], has_own_meta: bool, source: tuple[int, tuple[int, int]]) -> LazyEpisode:
    """Return the episode in these rows. One that no flag ends is truncated."""
    table, (index, (start, stop)) = handle(), source
    late = int(table.rewards_come_late)
    stored = {name: rows.slice(start, stop) for name, rows in table.observations.items()}
    if not late:
        stored |= {
            name: stored[name].concat(rows.slice(stop - 1, stop)) for name, rows in table.later.items()
        }
    observations, images = key_maps.restore_observations(
        stored, table.key_map, lambda name: key_within(name, OBSERVATIONS) or guess_key(stored[name])
    )
    actions = {name: rows.slice(start, stop - late) for name, rows in table.actions.items()}
    fields: dict[str, Any] = {
        "observations": split_vectors(observations, table.key_map),
        "actions": read_actions(actions, "actions", table.key_map),
        "rewards": None if table.rewards is None else table.rewards.slice(start + late, stop),
        "infos": {key: rows.slice(start + late, stop) for key, rows in table.infos.items()},
    }
    flags = {name: bool(values[stop - 1]) for name, values in table.flags.items()}
    terminated = flags.get("terminals", False)
    own = table.episodes[index] if has_own_meta else {}
    terminated, truncated = own.get("ending", (terminated, flags.get("timeouts", False) or not terminated))
    meta = table.meta | {"images": images} | own.get("meta", {})
    notes = [_STATES] if ("qpos",) in table.infos and not table.key_map else []
    return LazyEpisode(
        stop - late - start, fields.get, terminated, truncated, meta, notes, extras=table.extras
    )
