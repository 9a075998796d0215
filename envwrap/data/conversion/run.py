"""A conversion from start to finish."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

import envwrap
from envwrap.core.checks import check_bool
from envwrap.data.conversion import splits
from envwrap.data.conversion.options import Options
from envwrap.data.conversion.output import Stage, check_removal, parts_of
from envwrap.data.conversion.places import NORMALIZATION, SPLITS, SUMMARY, Places
from envwrap.data.conversion.preparation import Preparer
from envwrap.data.conversion.provenance import ranges_of
from envwrap.data.conversion.relabelling import PushT
from envwrap.data.conversion.scaling import Ranges
from envwrap.data.editing import detached, replace_fields
from envwrap.data.errors import DatasetError, Notes, printable
from envwrap.data.formats.base import TRAIN, VALID, Target
from envwrap.data.formats.envwrap_hdf5.encoding import as_json
from envwrap.data.formats.registry import VARIANTS, find_format
from envwrap.data.lazy import TREES, LazyDataset, LazyEpisode
from envwrap.data.normalization import write_arrays

_KEPT_BYTES = 256 << 20  # of episodes that are held between the two passes of `normalize`
_SMALL_EPISODE = 4 << 20


class Conversion:
    def __init__(self, source: LazyDataset, to: str, options: Options, pusht: PushT | None) -> None:
        self._to, self._format, self._options = to, find_format(to), options
        self._dataset, self._notes = splits.chosen_episodes(source, options), Notes(source.notes)
        self._earlier_ranges = ranges_of(source)
        if self._earlier_ranges and (options.normalize or options.relabel):
            raise ValueError(
                f"{source.path} is normalised already, by {self._earlier_ranges}. Convert the original."
            )
        if self._earlier_ranges:
            self._notes.add("The source is normalised, and its ranges are in", [self._earlier_ranges])
        self._validation = splits.validation_episodes(self._dataset, options, self._notes)
        self._masks = splits.masks_of_episodes(self._dataset, self._validation, options)
        self._preparer = Preparer(self._dataset, self._format, options, pusht, self._notes)
        self._ranges = Ranges(options.normalize)
        self._ready: dict[int, LazyEpisode | None] = {}
        self._lengths: dict[int, int] = {}
        self._origin: str | None = None

    def run(self, destination: Path, overwrite: bool) -> dict[str, Any]:
        overwrite = check_bool("overwrite", overwrite)
        source = parts_of(self._dataset.path, find_format(self._dataset.format))
        first, adds = self._dataset[0], self._format.adds
        places = Places(
            destination, self._format, self._options, adds(first, self._options.prefix) if adds else []
        )
        if destination.resolve() == self._dataset.path.resolve():
            raise FileExistsError(f"{destination} is the source. Choose another place.")
        check_removal(places.going(overwrite), places.datasets, source, overwrite)
        with contextlib.closing(Stage(destination)) as stage, self._naming_the_episode():
            if self._options.normalize:
                self._measure()
            ranges = self._ranges.arrays(self._notes) if self._options.normalize else None
            self._write([stage.path(place) for place in places.datasets])
            if ranges:
                write_arrays(stage.path(places.beside(NORMALIZATION)), ranges)
            if self._format.name == "rlbench":  # later episodes may belong to other tasks
                tasks = {
                    task.name
                    for place in places.datasets
                    for task in stage.path(place).iterdir()
                    if task.is_dir()
                }
                places.names += sorted(tasks - set(places.names))
            summary = self._summary(places)
            stage.path(places.beside(SUMMARY)).write_text(json.dumps(summary) + "\n")
            check_removal(going := places.going(overwrite), places.datasets, source, overwrite)
            stage.publish(going, places.folders)
        return summary

    @contextlib.contextmanager
    def _naming_the_episode(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if isinstance(error, DatasetError) or self._origin is None:
                raise
            raise DatasetError(printable(f"{self._origin}: {error}")) from error

    def _each(self, indices: Sequence[int], doing: str) -> Iterator[tuple[int, LazyEpisode]]:
        """Those that have a step. The first pass takes their statistics."""
        for index in tqdm(indices, doing, unit="episode", disable=None, leave=False):
            if index in self._ready:
                episode = self._ready.pop(index)
            else:
                opened = self._dataset[index]
                self._origin = opened.origin
                episode = self._preparer.prepared(opened, self._dataset.numbers[index])
            if episode is None:
                continue
            self._origin = episode.origin
            if index not in self._lengths:
                self._lengths[index] = len(episode)
                self._ranges.add(episode, training=index not in self._validation)
            yield index, episode
        self._origin = None
        if not any(index in self._lengths for index in indices):
            hint = "" if self._options.final_obs == "repeat" else " --final-obs repeat keeps a last step."
            raise DatasetError(f"{self._dataset.path} has no episode with a step to write.{hint}")

    def _measure(self) -> None:
        room = _KEPT_BYTES
        for index, episode in self._each(range(len(self._dataset)), "measuring"):
            size = sum(rows.nbytes for field in TREES for rows in episode.columns(field).values())
            if size <= min(room, _SMALL_EPISODE):
                self._ready[index], room = detached(episode), room - size

    def _finished(self, indices: Sequence[int]) -> Iterator[LazyEpisode]:
        for index, episode in self._each(indices, "writing"):
            episode = self._ranges.normalized(episode) if self._options.normalize else episode
            yield replace_fields(episode, meta={"masks": self._masks[index]})

    def _write(self, paths: Sequence[Path]) -> None:
        everything, variant = range(len(self._dataset)), self._to if self._to in VARIANTS else None
        training = [index for index in everything if index not in self._validation]
        parts = [everything] if len(paths) == 1 else [training, sorted(self._validation)]
        kept = (TRAIN, VALID) if len(paths) > 1 or "masks" in self._format.holds else ()
        lost = dict.fromkeys(name for names in self._masks for name in names if name not in kept)
        if lost and "any mask" not in self._format.holds:
            self._notes.add(f"The {self._format.name} format cannot hold these masks (see --mask)", lost)
        for path, indices in zip(paths, parts, strict=True):
            self._format.write(
                self._finished(indices), Target(path, variant, self._options.prefix, self._notes)
            )

    def _summary(self, places: Places) -> dict[str, Any]:
        described = {}
        for split, validating in zip(SPLITS, (False, True), strict=True):
            indices = sorted(index for index in self._lengths if (index in self._validation) == validating)
            described[split] = {
                "episodes": [self._dataset.numbers[index] for index in indices],
                "steps": sum(self._lengths[index] for index in indices),
            }
        summary = {
            "envwrap": envwrap.__version__,
            "source": str(self._dataset.path),
            "source_format": self._dataset.format,
            "source_recipe": self._dataset[0].meta["recipe"],
            "source_normalization": self._earlier_ranges,
            "format": self._to,
            "output": list(map(str, places.datasets)),
            "summary": str(places.beside(SUMMARY)),
            "normalization": str(places.beside(NORMALIZATION)) if self._options.normalize else None,
            "options": as_json(dataclasses.asdict(self._options)),
            "episodes": len(self._lengths),
            "steps": sum(self._lengths.values()),
            "notes": list(self._notes),
            "keys": self._preparer.keys,
        }
        return summary | {"splits": described, "statistics": self._ranges.described()}
