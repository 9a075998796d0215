"""All that happens to an episode between its reader and its writer, except normalisation."""

from typing import Any, Protocol

from envwrap.data.conversion.adapter import FormatAdapter, with_final_obs
from envwrap.data.conversion.options import ConvertOptions
from envwrap.data.conversion.selection import rename_observations, select_observations
from envwrap.data.editing import load_small_arrays, replace_fields
from envwrap.data.errors import Notes
from envwrap.data.formats.base import FormatSpec
from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import key_name

_SMALL_BYTES = 1 << 20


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
        self._wanted = options.keys or format.default_keys(first, bool(options.cameras))
        self.keys: dict[str, list[dict[str, Any]]] = {}
        """The observations and actions that are written, in order, for the summary."""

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
        episode = rename_observations(episode, options.rename)
        if self._relabeller:
            episode = self._relabeller.arrange(episode, self._format.name)
        if had_recipe and (options.normalize or not episode.meta["recipe"]):
            notes.add(
                "The recipe would not give the changed values, so it and the starting states are left out"
            )
        episode = replace_fields(episode, meta={"fps": options.fps or episode.meta["fps"]})
        episode = self._adapter.adapt(episode)
        self.keys = self.keys or {
            field: [
                {"key": key_name(key), "shape": list(rows.shape), "dtype": str(rows.dtype)}
                for key, rows in episode.columns(field).items()
            ]
            for field in ("observations", "actions")
        }
        # Both the statistics and the writer read these arrays.
        return load_small_arrays(self._format.arrange(episode, notes), _SMALL_BYTES)
