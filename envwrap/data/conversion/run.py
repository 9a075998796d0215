"""One conversion from start to finish."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import envwrap
from envwrap.core.progress import progress_bar
from envwrap.data.conversion import splits
from envwrap.data.conversion.layout import SPLITS, OutputLayout
from envwrap.data.conversion.options import ConvertOptions
from envwrap.data.conversion.preparation import Preparer, Relabeller
from envwrap.data.conversion.scaling import TrainingStats
from envwrap.data.conversion.sidecars import common_ranges
from envwrap.data.conversion.staging import Stage
from envwrap.data.editing import load_in_memory, replace_fields, task_name
from envwrap.data.episode import Episode
from envwrap.data.errors import DatasetError, Notes, printable
from envwrap.data.files import write_errors
from envwrap.data.formats.base import TRAIN, VALID, Output
from envwrap.data.formats.registry import find_format
from envwrap.data.json_values import as_json
from envwrap.data.lazy import NESTED_FIELDS, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import AnyArray
from envwrap.data.moves import undo_killed_moves
from envwrap.data.normalization import NORMALIZATION, SUMMARY, write_arrays

_CACHE_BYTES = 256 << 20  # for episodes that are kept in memory between the two passes of `normalize`
_MAX_CACHED_EPISODE_BYTES = 4 << 20


class Conversion:
    """Writes a dataset in the format `to`, one episode at a time.

    With `normalize` it makes two passes: the first measures the ranges, and the second writes.
    """

    def __init__(
        self, source: LazyDataset, to: str, options: ConvertOptions, relabeller: Relabeller | None
    ) -> None:
        self._to, self._format, self._options = to, find_format(to), options
        self._dataset, self._notes = splits.choose_episodes(source, options), Notes(source.notes)
        self._source_ranges = ranges = common_ranges(source)
        if ranges and (options.normalize or options.relabel):
            raise ValueError(f"{source.name} is normalised already, by {ranges}. Convert the original.")
        if ranges:
            self._notes.add("The source is normalised, and its ranges are in", [ranges])
        self._validation = splits.validation_episodes(self._dataset, options, self._notes)
        self._masks = splits.masks_of_episodes(self._dataset, self._validation, options)
        self._first = self._dataset[0]
        self._preparer = Preparer(self._first, self._format, options, relabeller, self._notes)
        self._stats = TrainingStats(options.normalize, options.quantile)
        self._cache: dict[int, LazyEpisode] = {}
        self._lengths: dict[int, int] = {}  # the steps of each episode prepared so far
        self._origin: str | None = None  # the name of the current episode, for errors

    def run(self, destination: Path, overwrite: bool) -> dict[str, Any]:
        """Write the output, and return its summary."""
        sources = self._dataset.locations
        source_files = [
            file for path, name in sources for file in find_format(name).list_files(path) or [path]
        ]
        layout = OutputLayout(destination, self._format, self._options, task_name(self._first) or "")
        if destination.resolve() in (source.path.resolve() for source in sources):
            raise FileExistsError(f"{destination} is the source. Choose another place.")
        for place in dict.fromkeys([destination, *layout.datasets]):
            undo_killed_moves(place)
        layout.to_delete(source_files, overwrite)  # refuses before any work is done
        with (
            write_errors(destination),
            contextlib.closing(Stage(destination)) as stage,
            self._episode_in_errors(),
        ):
            ranges = self._measure() if self._options.normalize else None
            staged = [stage.path(place) for place in layout.datasets]
            self._write_splits(staged)
            if ranges:
                write_arrays(stage.path(layout.sidecar(NORMALIZATION)), ranges)
            if self._format.task_folder:  # later episodes may belong to other tasks than the first
                tasks = {entry.name for place in staged for entry in place.iterdir() if entry.is_dir()}
                layout.entries += sorted(tasks - set(layout.entries))
            summary = self._summary(layout)
            stage.path(layout.sidecar(SUMMARY)).write_text(json.dumps(summary) + "\n")
            stage.publish(layout.to_delete(source_files, overwrite), layout.folders)
        return summary

    @contextlib.contextmanager
    def _episode_in_errors(self) -> Iterator[None]:
        """Put the name of the current episode in front of a ValueError's message."""
        try:
            yield
        except ValueError as error:
            if isinstance(error, DatasetError) or self._origin is None:
                raise
            raise DatasetError(printable(f"{self._origin}: {error}")) from error

    def _prepared(self, indices: Sequence[int], activity: str) -> Iterator[tuple[int, LazyEpisode]]:
        """Yield the prepared episodes that have a step. The first pass also takes their statistics."""
        for index in progress_bar(indices, desc=activity):
            episode: LazyEpisode | None = self._cache.pop(index, None)
            if episode is None:
                opened = self._dataset[index]
                self._origin = opened.origin
                if (episode := self._preparer.prepare(opened, self._dataset.indices[index])) is None:
                    continue
            self._origin = episode.origin
            if index not in self._lengths:
                self._lengths[index] = len(episode)
                self._stats.add(episode, training=index not in self._validation)
            yield index, episode
        self._origin = None
        if not any(index in self._lengths for index in indices):
            hint = " To keep last steps, set final_obs=... to repeat."
            hint = hint if self._options.final_obs == "drop" else ""
            raise DatasetError(f"{self._dataset.name} has no episode with a step to write.{hint}")

    def _measure(self) -> dict[str, AnyArray]:
        """Make the first pass of `normalize`, and return the ranges. Small episodes stay in memory."""
        room = _CACHE_BYTES
        for index, episode in self._prepared(range(len(self._dataset)), "measuring"):
            size = sum(rows.nbytes for field in NESTED_FIELDS for rows in episode.columns(field).values())
            if size <= min(room, _MAX_CACHED_EPISODE_BYTES):
                self._cache[index], room = load_in_memory(episode), room - size
        return self._stats.ranges(self._preparer.origins, self._notes)

    def _episodes_to_write(self, indices: Sequence[int]) -> Iterator[Episode]:
        for index, episode in self._prepared(indices, "writing"):
            episode = self._stats.normalized(episode) if self._options.normalize else episode
            yield Episode(replace_fields(episode, meta={"masks": self._masks[index]}))

    def _write_splits(self, paths: Sequence[Path]) -> None:
        """Write one dataset of all episodes, or, given two paths, one for each split."""
        format, everything = self._format, range(len(self._dataset))
        training = [index for index in everything if index not in self._validation]
        groups = [everything] if len(paths) == 1 else [training, sorted(self._validation)]
        kept = (TRAIN, VALID) if len(paths) > 1 or "splits" in format.features else ()
        lost = dict.fromkeys(name for names in self._masks for name in names if name not in kept)
        if lost and "masks" not in format.features:
            self._notes.add(f"The {format.name} format cannot hold these masks (see the option mask)", lost)
        assert format.write
        for path, indices in zip(paths, groups, strict=True):
            if not format.writes_one_file(path):
                path.mkdir(exist_ok=True)
            episodes = self._episodes_to_write(indices)
            format.write(episodes, Output(path, self._notes, self._options.prefix))
            if next(episodes, None) or not (path.is_file() or (path.is_dir() and format.list_files(path))):
                raise DatasetError(f"The {format.name} format's write must write all episodes to its files.")

    def _summary(self, layout: OutputLayout) -> dict[str, Any]:
        """Return the content of `summary.json`."""
        split_sizes, paths = {}, [str(path) for path, _ in self._dataset.locations]
        for split, is_validation in zip(SPLITS, (False, True), strict=True):
            indices = sorted(index for index in self._lengths if (index in self._validation) == is_validation)
            split_sizes[split] = {
                "episodes": [self._dataset.indices[index] for index in indices],
                "steps": sum(self._lengths[index] for index in indices),
            }
        return {
            "envwrap": envwrap.__version__,
            "source": paths if len(paths) > 1 else next(iter(paths), None),
            "source_format": ", ".join(dict.fromkeys(name for _, name in self._dataset.locations)) or None,
            "source_recipe": self._first.meta["recipe"],
            "source_normalization": self._source_ranges,
            "format": self._to,
            "output": list(map(str, layout.datasets)),
            "summary": str(layout.sidecar(SUMMARY)),
            "normalization": str(layout.sidecar(NORMALIZATION)) if self._options.normalize else None,
            "options": as_json(dataclasses.asdict(self._options)),
            "episodes": len(self._lengths),
            "steps": sum(self._lengths.values()),
            "notes": list(self._notes),
            "keys": self._preparer.keys,
            "splits": split_sizes,
            "statistics": self._stats.as_json(),
        }
