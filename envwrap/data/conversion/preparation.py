"""All that happens to an episode between its reader and its writer, but normalisation."""

from typing import Any

from envwrap.data.conversion import relabelling, selection
from envwrap.data.conversion.fitting import Fitter, with_final
from envwrap.data.conversion.options import Options
from envwrap.data.editing import replace_fields
from envwrap.data.errors import Notes
from envwrap.data.formats.base import Format
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import label

_SMALL = 1 << 20  # bytes


class Preparer:
    def __init__(
        self,
        dataset: LazyDataset,
        format: Format,
        options: Options,
        pusht: relabelling.PushT | None,
        notes: Notes,
    ) -> None:
        self._format, self._options, self._pusht, self._notes = format, options, pusht, notes
        self._fitter = Fitter(format, notes, byte_images=format.byte_images or pusht is not None)
        self._wanted = options.keys or format.usual_keys(dataset[0], bool(options.cameras))
        self.keys: dict[str, list[dict[str, Any]]] = {}
        """The observations and actions that are written, in order."""

    def prepared(self, episode: LazyEpisode, number: int) -> LazyEpisode | None:
        """None if it has no steps."""
        options, notes, had_recipe = self._options, self._notes, episode.meta["recipe"]
        for note in episode.notes:
            notes.add(note)
        if len(episode) and (self._pusht or "final observation" in self._format.needs):
            episode = with_final(episode, options.final_obs, notes)
        if not len(episode):
            notes.add("These episodes have no steps left, and are left out", [number])
            return None
        if self._pusht:
            episode = relabelling.relabelled(episode, number, self._pusht, options.goal, notes)
        episode = selection.renamed(
            selection.selected(episode, self._wanted, options.cameras, notes), options.rename
        )
        if self._pusht and self._format.name == "tensordict":
            episode = relabelling.as_lerobot_tree(episode)
        if had_recipe and (options.normalize or not episode.meta["recipe"]):
            notes.add(
                "The recipe would not give the changed values, so it and the starting states are left out"
            )
        episode = self._fitter.fitted(
            replace_fields(episode, meta={"fps": options.fps or episode.meta["fps"]})
        )
        self.keys = self.keys or {
            field: [
                {"key": label(key), "shape": list(rows.shape), "dtype": str(rows.dtype)}
                for key, rows in episode.columns(field).items()
            ]
            for field in ("observations", "actions")
        }
        episode = self._format.arrange(episode, notes)
        # Statistics and the writer both read these.
        small: dict[str, Any] = {
            field: {
                key: rows.loaded() if rows.nbytes < _SMALL else rows
                for key, rows in episode.columns(field).items()
            }
            for field in ("observations", "actions")
        }
        return replace_fields(episode, **small)
