"""`Windows`: a torch dataset of fixed-length runs of steps."""

import bisect
import functools
import itertools
import operator
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from envwrap.core.checks import check_int
from envwrap.core.forks import PerProcess, finalize_unless_forked
from envwrap.core.spaces import is_embedding
from envwrap.core.stacking import history_steps, join_history
from envwrap.core.tree import unflatten_dict
from envwrap.data.conversion.selection import select_observations
from envwrap.data.conversion.sidecars import common_ranges
from envwrap.data.editing import action_instructions, all_columns, expert_actions, has_final_obs
from envwrap.data.errors import Caution, DatasetError, Notes, error_context, join_names, printable
from envwrap.data.files import partial_path
from envwrap.data.lazy import NUMBER_FIELDS, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray, Columns, Key, LazyArray, key_name
from envwrap.data.merging import Source, check_same_meaning, open_source
from envwrap.data.raw import RawArray, Spool

_EXPERT_ACTIONS = "expert_actions"
_HELD_BYTES = 512 << 20
_VECTOR_BYTES = 2048  # an array with rows up to this size is worth holding in memory


class _IndexedEpisode(NamedTuple):
    """What `Windows` remembers of an episode."""

    length: int
    arrays: dict[Key, AnyArray | RawArray | None]
    """The preloaded arrays by field and key. None stands for one that is read from the source."""
    ends: tuple[bool | None, bool | None]
    instructions: AnyArray | None = None


class Windows(torch.utils.data.Dataset[dict[str, Any]]):
    """Every run of `length` steps that lies in an episode, or overhangs it by no more than the padding.

    An item is a dict of tensors with `length` rows: `observations` (a dict), `actions`, `rewards`,
    `discounts`, `terminated` and `truncated`, each if the source has it, then `mask` (false in padding) and
    `step`. `episode` is one number. If any episode has instructions, `instruction` is a list of `length`
    texts, the one for each action. If any was collected with `expert_noise`, `expert_actions` has the actions
    without the noise.

    Args:
        dataset: A path, a `Dataset`, or episodes with any changes that you made to them. A list of those is
            taken as one dataset.
        length: The steps in a window.
        pad_before: How far a window may begin before its episode. Padding repeats the first step.
        pad_after: How far it may go beyond the end. Padding repeats the last step, with reward 0.
        frame_stack: Joins each observation with those before it, exactly as `envwrap.make` does.
        keys: The observations to give. By default, all that are not text.
        next_observations: Also give what each action led to, under this key.
        actions: For paths: the columns that are the actions, as in `envwrap.load`.
        observations: The same for the observations.

    Raises:
        ValueError: If no window fits, a key is missing, or the episodes differ in shapes or types.
    """

    def __init__(
        self,
        dataset: Source,
        length: int = 1,
        *,
        pad_before: int = 0,
        pad_after: int = 0,
        frame_stack: int = 1,
        keys: Sequence[str] | None = None,
        next_observations: bool = False,
        actions: str | Sequence[str] | None = None,
        observations: str | Sequence[str] | None = None,
    ) -> None:
        self._length, self._stack = check_int("length", length), check_int("frame_stack", frame_stack)
        self._before = check_int("pad_before", pad_before, 0, self._length - 1)
        after = check_int("pad_after", pad_after, 0, self._length - 1)
        self._dataset = open_source(dataset, actions, observations)
        if len(self._dataset.locations) > 1:
            common_ranges(self._dataset)
        self._keys, self._with_next = [keys] if isinstance(keys, str) else keys, next_observations
        self._sources: PerProcess[dict[int, Columns]] = PerProcess(dict)
        self._room = _HELD_BYTES
        self._scratch: Path | None = None
        self._layout: dict[Key, object] | None = None
        self._axes: dict[Key, int | None] = {}  # the channel axis of each entry that is stacked
        self._episodes = self._index_episodes()
        self._has_instructions = any(episode.instructions is not None for episode in self._episodes)
        self._has_expert = any(key[0] == _EXPERT_ACTIONS for each in self._episodes for key in each.arrays)
        self._has_ends = all(None not in episode.ends for episode in self._episodes)
        spare = self._before + after - self._length + 1
        counts = (max(episode.length + spare, 0) if episode.length else 0 for episode in self._episodes)
        self._edges = [0, *itertools.accumulate(counts)]
        if not len(self):
            longest = max((episode.length for episode in self._episodes), default=0)
            raise ValueError(f"No window of {length} steps fits: the longest episode has {longest}.")

    def _columns(self, episode: LazyEpisode) -> Columns:
        """Return the numeric arrays that go into windows, by field and key."""
        with error_context(episode.origin):
            episode = select_observations(episode, self._keys, None, Notes())
        columns = all_columns(episode, ("observations", "actions", *NUMBER_FIELDS))
        columns |= {(_EXPERT_ACTIONS, *key): rows for key, rows in expert_actions(episode).items()}
        return {key: rows for key, rows in columns.items() if rows.numeric}

    def _index_episodes(self) -> list[_IndexedEpisode]:
        """Open each episode, and warn of all that `load` would, and of episodes that may not go together."""
        notes, indexed, first = Notes(), [], None
        cautions = dict.fromkeys(self._dataset.notes)
        for episode in self._dataset:
            first = episode if first is None else first
            with error_context(episode.origin):
                check_same_meaning(first, episode, notes)
            cautions |= dict.fromkeys(note for note in episode.notes if isinstance(note, Caution))
            indexed.append(self._index_episode(episode))
        for note in (*cautions, *notes):
            if note not in (self._dataset.warned or ()):
                warnings.warn(printable(f"{self._dataset.name}: {note}"), stacklevel=3)
        return indexed

    def _index_episode(self, episode: LazyEpisode) -> _IndexedEpisode:
        """Check an episode against the first, and preload what is worth it."""
        if not len(episode):
            return _IndexedEpisode(0, {}, (False, False))
        columns = self._columns(episode)
        clean = [key for key in columns if key[0] == _EXPERT_ACTIONS]  # only some episodes may have them
        layout: dict[Key, object] = {
            key: f"{rows.dtype.name} {rows.shape}" for key, rows in columns.items() if key not in clean
        }
        if self._layout is None:
            self._layout = layout
            self._axes = {
                key: episode.meta["images"].get(key_name(key[1:]))
                for key, rows in columns.items()
                if (rows.space or {}).get("type", "Box") == "Box" and not is_embedding(key[1:])
            }
        if layout != self._layout:
            unlike = [key for key in self._layout | layout if layout.get(key) != self._layout.get(key)]
            ours, theirs = (each.get(unlike[0], "missing") for each in (layout, self._layout))
            raise DatasetError(
                f"{episode.origin} differs from the first in {join_names(map(key_name, unlike))}: "
                f"{key_name(unlike[0])} is {ours}, not {theirs}. Choose with keys=..., or make them alike "
                "with convert."
            )
        arrays = {key: self._preload(columns[key]) for key in (*self._layout, *clean)}
        texts = action_instructions(episode)
        if self._with_next and not has_final_obs(episode):  # the last step has no outcome to give
            ends = (None, None) if episode.terminated is None else (False, True)
            return _IndexedEpisode(len(episode) - 1, arrays, ends, texts)
        return _IndexedEpisode(len(episode), arrays, (episode.terminated, episode.truncated), texts)

    def _preload(self, rows: LazyArray) -> AnyArray | RawArray | None:
        """Return an array in memory or in a temporary file, or None to read it from the source.

        Vectors stay in memory. What cannot be read in parts is unpacked to a file.
        """
        if rows.row_bytes <= _VECTOR_BYTES and rows.nbytes <= self._room:
            self._room -= rows.nbytes
            return np.array(rows.read())
        if rows.seekable:
            return None
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="envwrap-"))
            finalize_unless_forked(self, functools.partial(shutil.rmtree, self._scratch, ignore_errors=True))
        with Spool(partial_path(self._scratch), rows) as spool:
            spool.extend(rows)
            return spool.finished()

    def _read_rows(self, index: int, key: Key, steps: AnyArray) -> AnyArray:
        """Return a new array of an episode's rows at these steps, which must be in order."""
        held = self._episodes[index].arrays[key]
        if isinstance(held, np.ndarray):
            return held[steps]
        if held is None and index not in self._sources():
            columns, arrays = self._columns(self._dataset[index]), self._episodes[index].arrays
            self._sources()[index] = {name: rows for name, rows in columns.items() if arrays[name] is None}
        first, last = int(steps.flat[0]), int(steps.flat[-1])
        block = (self._sources()[index][key] if held is None else held).read(first, last + 1)
        return block if steps.shape == (len(block),) and block.flags.owndata else block[steps - first]

    def __len__(self) -> int:
        return self._edges[-1]

    def __getitem__(self, index: int) -> dict[str, Any]:
        place = range(len(self))[operator.index(index)]
        number = bisect.bisect_right(self._edges, place) - 1
        episode = self._episodes[number]
        wanted = np.arange(self._length) + (place - self._edges[number] - self._before)
        steps = wanted.clip(0, episode.length - 1)
        real = steps == wanted
        arrays: dict[Key, AnyArray] = {}
        for key in episode.arrays:
            if key[0] != "observations":
                arrays[key] = self._read_rows(number, key, steps)
                continue
            arrays[key] = self._read_observations(number, key, steps)
            if self._with_next:
                arrays["next_observations", *key[1:]] = self._read_observations(number, key, steps + 1)
        for key in [key for key in arrays if self._has_expert and key[0] == "actions"]:
            arrays.setdefault((_EXPERT_ACTIONS, *key[1:]), arrays[key].copy())
        if ("rewards",) in arrays:
            arrays["rewards",][~real] = 0
        if self._has_ends:
            for name, flag in zip(("terminated", "truncated"), episode.ends, strict=True):
                arrays[name,] = (wanted == episode.length - 1) & bool(flag)
        arrays |= {("mask",): real, ("step",): steps, ("episode",): np.array(number)}
        window: dict[str, Any] = unflatten_dict({key: _tensor(values) for key, values in arrays.items()})
        if self._has_instructions:
            texts = episode.instructions
            window["instruction"] = [""] * self._length if texts is None else texts[steps].tolist()
        return window

    def _read_observations(self, index: int, key: Key, steps: AnyArray) -> AnyArray:
        """Return one observation at these steps, with its frames stacked."""
        if self._stack == 1 or key not in self._axes:
            return self._read_rows(index, key, steps)
        return join_history(self._read_rows(index, key, history_steps(steps, self._stack)), self._axes[key])


def _tensor(values: AnyArray) -> torch.Tensor:
    return torch.from_numpy(np.require(values, values.dtype.newbyteorder("="), ["C", "W"]))
