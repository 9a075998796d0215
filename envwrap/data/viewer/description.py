"""The description of a dataset that `envwrap info` prints."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from envwrap.core.progress import progress_bar
from envwrap.data.editing import action_instructions, has_final_obs, success_flags
from envwrap.data.errors import Notes
from envwrap.data.lazy import EXTRAS, FIELDS, LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, key_name, presence_key
from envwrap.data.statistics import json_numbers


def ending(episode: LazyEpisode) -> str:
    return "terminated" if episode.terminated else "truncated" if episode.truncated else "unknown"


def succeeded(episode: LazyEpisode) -> bool | None:
    """Return whether any step reported success, or None if the infos do not say."""
    flags = success_flags(episode)
    return None if flags is None else bool(flags.any())


def episode_return(episode: LazyEpisode) -> float | None:
    return None if episode.rewards is None else float(episode.rewards.sum(dtype=np.float64))


@dataclasses.dataclass
class _ColumnSummary:
    """The shapes, types and range of one array over all episodes."""

    shapes: dict[tuple[int, ...], None] = dataclasses.field(default_factory=dict)
    dtypes: dict[str, None] = dataclasses.field(default_factory=dict)
    extremes: list[float] = dataclasses.field(default_factory=list)
    episodes: int = 0
    not_finite: int = 0

    def add(self, rows: LazyArray, present: LazyArray | None) -> None:
        """Take in one episode's rows. If `present` is given, only the rows that it marks count."""
        self.shapes[rows.shape] = self.dtypes[str(rows.dtype) if rows.numeric else "text"] = None
        self.episodes += 1
        if not rows.numeric:
            return
        for block in rows.blocks() if present is None else [rows.read()[present.read().astype(bool)]]:
            if block.size and not np.isfinite(extremes := [block.min(), block.max()]).all():
                finite = block[np.isfinite(block)]
                self.not_finite += block.size - finite.size
                extremes = [finite.min(), finite.max()] if finite.size else []
            known = [*self.extremes, *(value.item() for value in extremes)] if block.size else self.extremes
            self.extremes = [min(known), max(known)] if known else []

    def as_json(self) -> dict[str, Any]:
        """Return the array's entry in the description. Its shape is None if that varies."""
        low, high = self.extremes or (None, None)
        return {
            "shape": list(next(iter(self.shapes))) if len(self.shapes) == 1 else None,
            "dtype": ", ".join(self.dtypes),
            "min": low,
            "max": high,
            "not_finite": self.not_finite,
            "episodes": self.episodes,
        }


def _summarize(values: Sequence[float]) -> dict[str, Any] | None:
    """Return the minimum, mean, deviation and maximum, or None if there are no values."""
    if not values:
        return None
    with np.errstate(invalid="ignore"):
        figures = {name: getattr(np, name)(values) for name in ("min", "mean", "std", "max")}
    return {
        name: value.item() if value.dtype.kind == "i" else json_numbers(value)
        for name, value in figures.items()
    }


def describe(dataset: LazyDataset) -> dict[str, Any]:
    """Return a dataset's description as JSON values. It reads every value, a block at a time."""
    keys: dict[str, dict[str, _ColumnSummary]] = {field: {} for field in (*FIELDS, EXTRAS)}
    notes, endings = Notes(dataset.notes), dict.fromkeys(("terminated", "truncated", "unknown"), 0)
    instructions: collections.Counter[str] = collections.Counter()
    robots: dict[str | None, None] = {}
    lengths, returns, outcomes, finals, rates = [], [], [], [], set()
    for episode in progress_bar(dataset):
        lengths.append(len(episode))
        returns.append(episode_return(episode))
        outcomes.append(succeeded(episode))
        finals.append(has_final_obs(episode))
        rates.add(episode.meta["fps"])
        endings[ending(episode)] += 1
        notes.extend(episode.notes)
        robots[episode.meta.get("robot_type")] = None
        if (texts := action_instructions(episode)) is not None:
            instructions.update(filter(None, dict.fromkeys(texts)))
        for field in (*FIELDS, EXTRAS):
            columns = episode.columns(field)
            masks = {key: presence_key(key) for key in columns if field == "infos"}
            for key, rows in columns.items():
                if key not in masks.values():
                    present = columns.get(masks[key]) if masks else None
                    keys[field].setdefault(key_name((field, *key)), _ColumnSummary()).add(rows, present)
    judged = [outcome for outcome in outcomes if outcome is not None]
    return {
        "path": str(dataset.path),
        "format": dataset.format,
        "episodes": len(lengths),
        "steps": sum(lengths),
        "lengths": _summarize(lengths),
        "returns": _summarize([value for value in returns if value is not None]),
        "success_rate": sum(judged) / len(outcomes) if judged else None,
        "endings": endings,
        "final_observation": all(finals),
        "fps": rates.pop() if len(rates) == 1 else None,
        "masks": {name: len(members) for name, members in dataset.masks.items()},
        "robot_types": [robot for robot in robots if robot],
        "instructions": dict(instructions.most_common()),
        "keys": {name: key.as_json() for field in keys.values() for name, key in field.items()},
        "notes": list(notes),
    }
