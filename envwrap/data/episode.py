"""`Episode` and `Dataset`: what `load` returns, and what formats read and write."""

import copy
import functools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from envwrap.core.checks import check_int
from envwrap.core.tree import unflatten_dict
from envwrap.data.editing import action_instructions, slice_steps
from envwrap.data.edits import EDITABLE, apply_edits
from envwrap.data.errors import Caution, printable
from envwrap.data.lazy import EXTRAS, FIELDS, NESTED_FIELDS, NUMBER_FIELDS, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray
from envwrap.data.validation import ArrayTree, validated_episode

Source = TypeVar("Source")


def _read_all(episode: LazyEpisode, field: str) -> Any:
    """Read all of a field into plain arrays that the caller may change."""
    columns = episode.columns(field)
    arrays = {key: np.require(rows.read(), None, ["C", "O", "W", "E"]) for key, rows in columns.items()}
    return unflatten_dict(arrays) if arrays else None


class Episode:
    """One episode of T steps: `actions[t]` is taken at `observations[key][t]` and earns `rewards[t]`.

    It comes from `envwrap.load` or from `Episode.from_arrays`, and `len(episode)` is T. Arrays are read at
    first use. A field that the source lacks is None. You may change or replace its fields, and then give it
    to `convert` or `Windows`.

    Attributes:
        terminated: Whether the episode ended in a terminal state.
        truncated: Whether it was cut short, as by a time limit.
    """

    def __init__(self, lazy: LazyEpisode, /) -> None:
        self._lazy = lazy
        self.terminated, self.truncated = lazy.terminated, lazy.truncated

    @staticmethod
    def from_arrays(
        observations: ArrayTree,
        actions: ArrayTree,
        rewards: ArrayLike | None = None,
        *,
        terminated: bool | None = None,
        truncated: bool | None = None,
        discounts: ArrayLike | None = None,
        infos: Mapping[str, ArrayTree] | None = None,
        meta: Mapping[str, Any] | None = None,
        start: dict[str, Any] | None = None,
        instructions: str | Sequence[str] | None = None,
        extras: Mapping[str, ArrayTree] | None = None,
        notes: Iterable[str] = (),
    ) -> "Episode":
        """Make an episode, as a format's `read` does.

        An array has one row for each step, and holds numbers or text. It may be a list, a NumPy array, or
        anything else with a `shape` that can be sliced, such as a memory map or an h5py dataset. Those are
        read later, a block of rows at a time, so their files must stay open.

        Args:
            observations: A dict of arrays, which may be nested. All have T+1 rows, or all have T if the final
                observation was not stored. A single array gets the key "state" or "pixels".
            actions: An array with T rows, or a dict of them.
            rewards: T numbers.
            terminated: Whether the episode ended in a terminal state.
            truncated: Whether it was cut short. If only one flag is given, the other is its opposite.
            discounts: T numbers.
            infos: A dict of arrays with T rows. Row t is what step t reported.
            meta: Facts about the episode, such as `fps` and `seed`: see `Episode.meta`. If `images` is not
                given, images are recognised by their shapes and types.
            start: A snapshot of the state that it began in: see `Episode.start`.
            instructions: One text for the whole episode, or T texts, the one for each action.
            extras: A dict of arrays that are not one row a step.
            notes: Sentences that say what was assumed or left out. `load` gives each once, as a warning.

        Returns:
            The episode.

        Raises:
            ValueError: If the lengths disagree or a value is malformed. The message names the array.
        """
        arrays = dict(zip(FIELDS, (observations, actions, rewards, discounts, infos), strict=True))
        lazy = validated_episode(
            arrays | {EXTRAS: extras}, terminated, truncated, meta or {}, start, instructions
        )
        lazy.notes = [Caution(note) for note in notes]
        return Episode(lazy)

    def __len__(self) -> int:
        return len(self._lazy)

    @functools.cached_property
    def observations(self) -> dict[str, Any]:
        """A dict of arrays with T+1 rows, or with T rows if the source lacks the final observation."""
        return _read_all(self._lazy, "observations") or {}

    @functools.cached_property
    def actions(self) -> Any:
        """An array with T rows, or a dict of them."""
        return _read_all(self._lazy, "actions")

    @functools.cached_property
    def rewards(self) -> AnyArray | None:
        """The reward of each step, of shape (T,)."""
        return copy.copy(self._lazy.rewards)

    @functools.cached_property
    def discounts(self) -> AnyArray | None:
        """The discount of each step, of shape (T,)."""
        return copy.copy(self._lazy.discounts)

    @functools.cached_property
    def infos(self) -> dict[str, Any]:
        """A dict of arrays whose row t is what step t reported.

        If only some steps have a key, the array `_key` marks them.
        """
        return _read_all(self._lazy, "infos") or {}

    @functools.cached_property
    def instructions(self) -> list[str] | None:
        """T texts: the instruction that each action follows. It is None if the source has none.

        They come from the format's own place for them or the info `lang_goal`, or else from a text
        observation or attribute named `language_instruction`, `natural_language_instruction`, `instruction`
        or `mission`. A text is empty where it is unknown.
        """
        texts = action_instructions(self._lazy)
        return None if texts is None else texts.tolist()

    @functools.cached_property
    def extras(self) -> dict[str, Any]:
        """A dict of the arrays that are not one row a step, such as a simulator's `initial_state`.

        Those under the key "dataset" belong to the whole dataset.
        """
        return _read_all(self._lazy, EXTRAS) or {}

    @functools.cached_property
    def meta(self) -> dict[str, Any]:
        """Facts about the episode, which are None or empty if unknown.

        There is always `seed`, `recipe`, `versions`, `fps` (steps a second), `images` (the channel axis, 0 or
        -1, of each observation that is an image) and `reset_info`. These are there if the source has them:

        - `task`, `robot_type`, and `env_args` (the env's name and settings, in robomimic's form).
        - `names`: a name for each number of a vector, under "actions" or "observations/<key>".
        - `depth`: for each observation that is a depth map, the metres in its unit, or None if unknown.
        - `segmentation`: the observations that hold an object's id in each pixel.
        - `attributes` and `dataset_attributes`: the other values stored with the episode, and with the
          whole dataset.
        """
        return copy.deepcopy(self._lazy.meta)  # a reader may share parts of it between episodes

    @functools.cached_property
    def start(self) -> dict[str, Any] | None:
        """A snapshot of the state that the episode began in, for `envwrap.restore`."""
        return copy.deepcopy(self._lazy.start)

    def slice(self, start: int, stop: int) -> "Episode":
        """Return the steps from `start` up to `stop` as an episode, without reading the others.

        Use it to go through an episode that is too large for memory.

        Args:
            start: The first step.
            stop: The step after the last. It may lie beyond the end.

        Returns:
            An episode with the same `meta`, but for the instruction that it begins with. It has a final
            observation if this one does. It is truncated unless it reaches the end.

        Raises:
            ValueError: If there would be no step in it.
        """
        start = check_int("start", start, 0, len(self) - 1)
        return Episode(
            slice_steps(with_edits(self), start, min(check_int("stop", stop, start + 1), len(self)))
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the arrays themselves, since open files cannot be sent to another process."""
        lazy = with_edits(self)
        fields = {field: _read_all(lazy, field) for field in (*NESTED_FIELDS, EXTRAS)}
        fields |= {field: getattr(lazy, field) for field in (*NUMBER_FIELDS, "start")}
        ends = {"terminated": lazy.terminated, "truncated": lazy.truncated}
        sent = LazyEpisode(
            len(lazy), fields.get, lazy.terminated, lazy.truncated, lazy.meta, lazy.notes, fields[EXTRAS]
        )
        sent.origin, sent.location = lazy.origin, lazy.location
        return (
            {name: value for name, value in vars(self).items() if name not in EDITABLE}
            | ends
            | {"_lazy": sent}
        )

    def __repr__(self) -> str:
        return f"<Episode of {len(self)} steps, terminated={self.terminated}, truncated={self.truncated}>"


class Dataset(Sequence[Episode]):
    """A sequence of episodes, each opened when it is asked for and not kept.

    It comes from `envwrap.load` or from `Dataset.from_sources`. A slice of it is a `Dataset` too. To change
    episodes, keep them yourself, as in `list(dataset)`.
    """

    def __init__(self, lazy: LazyDataset, /) -> None:
        self._lazy = lazy

    @staticmethod
    def from_sources(
        sources: Iterable[Source],
        read_episode: Callable[[Source], Episode],
        masks: Mapping[str, Iterable[int]] | None = None,
        notes: Iterable[str] = (),
    ) -> "Dataset":
        """Make a dataset that reads each episode only when it is needed, as a format's `read` does.

        Args:
            sources: One item for each episode, in order, such as its file's path.
            read_episode: Called with one source, it returns that episode. A `DataLoader` that spawns its
                workers pickles this function and the sources.
            masks: Named subsets, as lists of indices. `convert` takes "valid" as the validation split.
            notes: Sentences that say what was assumed or left out. `load` gives them as warnings.

        Returns:
            The dataset.

        Raises:
            ValueError: If a mask has an index that is no episode's.
        """
        items = list(sources)
        members = {
            name: [check_int(f"Each index in the mask {name}", index, 0, len(items) - 1) for index in indices]
            for name, indices in (masks or {}).items()
        }
        return Dataset(LazyDataset(items, functools.partial(_open_source, read_episode), members, notes))

    @property
    def path(self) -> Path:
        """The file or folder that it was loaded from."""
        return self._lazy.path

    @property
    def format(self) -> str:
        """The name of its format."""
        return self._lazy.format

    @property
    def masks(self) -> dict[str, list[int]]:
        """Named subsets, each a list of episode indices."""
        return self._lazy.masks

    def masked(self, name: str) -> "Dataset":
        """Return the episodes of one mask.

        Args:
            name: A key of `masks`.

        Raises:
            ValueError: If there is no such mask.
        """
        return Dataset(self._lazy.masked(name))

    def __len__(self) -> int:
        return len(self._lazy)

    @overload
    def __getitem__(self, index: int) -> Episode: ...

    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...

    def __getitem__(self, index: int | slice) -> "Episode | Dataset":
        if isinstance(index, slice):
            return Dataset(self._lazy.subset(range(len(self))[index]))
        episode, warned = self._lazy[index], self._lazy.warned
        for note in episode.notes:
            if warned is not None and isinstance(note, Caution) and note not in warned:
                warned.add(note)
                warnings.warn(printable(f"{self.path}: {note}"), stacklevel=2)
        return Episode(episode)

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} episodes>"


def as_lazy(episode: Episode) -> LazyEpisode:
    """Return the unread arrays behind an episode. Raise ValueError for anything but an `Episode`."""
    if not isinstance(episode, Episode):
        raise ValueError(f"expected an Episode, as from Episode.from_arrays; got a {type(episode).__name__}.")
    return episode._lazy


def as_lazy_dataset(episodes: Sequence[Episode]) -> LazyDataset:
    """Return what a format's `read` gave as a `LazyDataset` of the caller's own."""
    if not isinstance(episodes, Sequence):
        raise ValueError(f"read must return a Dataset or a list; got a {type(episodes).__name__}.")
    return (
        copy.copy(episodes._lazy) if isinstance(episodes, Dataset) else LazyDataset(episodes, _with_changes)
    )


def _open_source(read_episode: Callable[[Source], Episode], source: Source) -> LazyEpisode:
    return _with_changes(read_episode(source))


def _with_changes(episode: Episode) -> LazyEpisode:
    """Return the arrays behind an episode from a format's `read`, with all that `read` changed in it."""
    return apply_edits(as_lazy(episode), vars(episode))  # a field that was read or set is an attribute


def with_edits(episode: Episode) -> LazyEpisode:
    """Return the arrays behind an episode, with all that a user changed in it.

    If observations, actions or rewards were changed, the recipe no longer gives them and is dropped.
    """
    return apply_edits(as_lazy(episode), vars(episode), drop_recipe=True)
