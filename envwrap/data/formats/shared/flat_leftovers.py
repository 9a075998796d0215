"""The unknown arrays of a format that stores its episodes end to end: reading them, and writing them back."""

from collections.abc import Mapping

from envwrap.data.editing import replace_fields
from envwrap.data.errors import Notes
from envwrap.data.facts import WHOLE_DATASET
from envwrap.data.formats.shared.carrying import CommonExtras, CommonInfos, storable
from envwrap.data.lazy import EXTRAS, LazyEpisode
from envwrap.data.lazy_arrays import Columns, LazyArray, key_name


class FlatLeftovers:
    """Sorts arrays by their lengths: a row a step, a row an episode, or neither."""

    def __init__(self, arrays: Mapping[str, LazyArray], steps: int, episodes: int) -> None:
        self._of_steps: Columns = {}
        self._of_episodes: Columns = {}
        self._of_dataset: Columns = {}
        for name, rows in arrays.items():
            kind = {episodes: self._of_episodes, steps: self._of_steps}.get(len(rows), self._of_dataset)
            kind[tuple(name.split("/"))] = rows

    def __bool__(self) -> bool:
        return bool(self._of_steps or self._of_episodes or self._of_dataset)

    def infos(self, start: int, stop: int) -> Columns:
        return {key: rows.slice(start, stop) for key, rows in self._of_steps.items()}

    def extras(self, index: int) -> Columns:
        """Return an episode's own row of each array that has one, and the arrays of the whole dataset."""
        own = {key: rows.slice(index, index + 1) for key, rows in self._of_episodes.items()}
        return own | {(WHOLE_DATASET, *key): rows for key, rows in self._of_dataset.items()}


class LeftoverWriter:
    """Turns infos and extras back into the arrays that `FlatLeftovers` made them from."""

    def __init__(self, format: str, notes: Notes) -> None:
        self._format, self._notes = format, notes
        self._steps, self._episodes = CommonInfos(notes), CommonInfos(notes)
        self._dataset = CommonExtras(format, notes)

    def add(self, episode: LazyEpisode) -> tuple[dict[str, LazyArray], dict[str, LazyArray]]:
        """Return an episode's rows, by name, of the arrays with a row a step and of those with one in all."""
        extras = storable(episode.columns(EXTRAS), self._format, EXTRAS, self._notes)
        own = {key: rows for key, rows in extras.items() if key[0] != WHOLE_DATASET and len(rows) == 1}
        self._dataset.add(
            replace_fields(episode, extras={key: extras[key] for key in extras if key not in own})
        )
        infos = storable(episode.columns("infos"), self._format, "infos", self._notes)
        return _by_name(self._steps.fit(infos, len(episode))), _by_name(self._episodes.fit(own, 1))

    @property
    def of_dataset(self) -> dict[str, LazyArray]:
        """The arrays of the whole dataset, by name."""
        return _by_name(self._dataset.arrays)


def _by_name(columns: Columns) -> dict[str, LazyArray]:
    return {key_name(key): rows for key, rows in columns.items()}
