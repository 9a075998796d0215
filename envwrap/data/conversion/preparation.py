"""All that happens to an episode between its reader and its writer, except normalisation."""

from collections.abc import Sequence
from typing import Any, Protocol

from envwrap.data.conversion.adapter import FormatAdapter, with_final_obs
from envwrap.data.conversion.joining import Origins, join_observations, keys_with_parts
from envwrap.data.conversion.options import ConvertOptions
from envwrap.data.conversion.resizing import resize_pictures
from envwrap.data.conversion.selection import rename_observations, select_observations
from envwrap.data.editing import RECIPE_DROPPED, load_small_arrays, replace_fields
from envwrap.data.errors import Notes
from envwrap.data.formats.base import FormatSpec
from envwrap.data.formats.registry import RECORDING_FORMAT
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Key, key_name
from envwrap.data.merging import check_same_meaning, in_order_of, note_dataset_facts
from envwrap.data.normalization import Parts

_SMALL_BYTES = 1 << 20
_FIELDS = ("observations", "actions")


class Relabeller(Protocol):
    """A task's rules for the option `relabel`. Its backend supplies them."""

    def relabel(self, episode: LazyEpisode, index: int, notes: Notes) -> LazyEpisode:
        """Return the episode with its rewards, success and ending recomputed. It has a final observation."""

    def arrange(self, episode: LazyEpisode, format: str) -> LazyEpisode:
        """Return the episode with the keys and shapes that this task's users expect in a format."""


class Preparer:
    """Applies the options to each episode, and adapts it to the format. The first sets the default keys."""

    def __init__(
        self,
        first: LazyEpisode,
        format: FormatSpec,
        options: ConvertOptions,
        relabeller: Relabeller | None,
        notes: Notes,
    ) -> None:
        self._format, self._options, self._relabeller, self._notes = format, options, relabeller, notes
        self._adapter = FormatAdapter(format, notes, byte_images=format.byte_images or bool(relabeller))
        self._join = options.join or {}
        default_keys = format.default_keys(first, bool(options.cameras))
        self._wanted = keys_with_parts(
            options.keys or (default_keys and (list(self._join) or default_keys)), self._join
        )
        self._first: LazyEpisode | None = None  # as it was before it was adapted to the format
        self.keys: dict[str, list[dict[str, Any]]] = {}
        """The observations and actions that are written, in order, for the summary."""
        self.origins: dict[Key, Parts] = {}
        """The source's arrays that each of them is made of, by field and key."""

    def _reshape(self, episode: LazyEpisode, origins: Sequence[Origins]) -> LazyEpisode:
        """Join, rename and resize the observations, and let `origins` follow."""
        if origins:
            origins[0].follow_join(episode, self._join)
        joined = join_observations(episode, self._join)
        episode = rename_observations(joined, self._options.rename)
        if self._relabeller:
            episode = self._relabeller.arrange(episode, self._format.name)
        for origin in origins:
            origin.follow(joined, episode)
        if isinstance(size := self._options.resize, Sequence):
            episode = resize_pictures(episode, (size[0], size[1]), self._notes)
        return episode

    def _like_first(self, episode: LazyEpisode) -> LazyEpisode:
        """Return the episode with its keys in the first's order. Raise if the two do not go together."""
        first = self._first = episode if self._first is None else self._first
        check_same_meaning(first, episode, self._notes)
        if self._format.name == RECORDING_FORMAT.name:  # there each episode has its own `meta`
            return in_order_of(first, episode)
        note_dataset_facts(first, episode, self._notes)
        rates = first.meta["fps"], episode.meta["fps"]
        is_merged = episode.location is None or episode.location != first.location
        if is_merged and None not in rates and rates[0] != rates[1]:
            raise ValueError(
                f"it has {rates[1]} steps a second, but {first.origin} has {rates[0]}. Convert them apart, "
                "or state one rate with fps=..."
            )
        return in_order_of(first, episode)

    def prepare(self, episode: LazyEpisode, index: int) -> LazyEpisode | None:
        """Return the episode as it is to be written, or None if it has no steps."""
        options, notes, had_recipe = self._options, self._notes, episode.meta["recipe"]
        notes.extend(episode.notes)
        if len(episode) and (self._relabeller or "final_observation" in self._format.needs):
            episode = with_final_obs(episode, options.final_obs, notes)
        if not len(episode):
            notes.add("These episodes have no steps left, and are left out", [index])
            return None
        if self._relabeller:
            episode = self._relabeller.relabel(episode, index, notes)
        episode = select_observations(episode, self._wanted, options.cameras, notes)
        origins = [] if self.keys else [Origins(episode, field) for field in _FIELDS]
        episode = self._reshape(episode, origins)
        if had_recipe and (options.normalize or not episode.meta["recipe"]):
            notes.add(RECIPE_DROPPED)
        episode = replace_fields(episode, meta={"fps": options.fps or episode.meta["fps"]})
        episode = self._adapter.adapt(self._like_first(episode))
        self.keys = self.keys or {
            field: [
                {"key": key_name(key), "shape": list(rows.shape), "dtype": str(rows.dtype)}
                for key, rows in episode.columns(field).items()
            ]
            for field in _FIELDS
        }
        arranged = self._format.arrange(episode, notes)
        for field, origin in zip(_FIELDS, origins, strict=False):
            origin.follow(episode, arranged)
            self.origins |= {(field, *key): parts for key, parts in origin.parts.items()}
        return load_small_arrays(arranged, _SMALL_BYTES)  # both the statistics and the writer read these
