"""The figures that `envwrap info` prints."""

import dataclasses
from typing import Any

import numpy as np
from tqdm import tqdm

from envwrap.data.editing import has_final, successes
from envwrap.data.errors import Notes
from envwrap.data.lazy import LazyDataset, LazyEpisode
from envwrap.data.lazy_arrays import LazyArray, label, mask_of
from envwrap.data.statistics import plain_numbers

_FIELDS = ("observations", "actions", "rewards", "discounts", "infos")


def ending(episode: LazyEpisode) -> str:
    return "terminated" if episode.terminated else "truncated" if episode.truncated else "unknown"


def succeeded(episode: LazyEpisode) -> bool | None:
    """At any step."""
    flags = successes(episode)
    return None if flags is None else bool(flags.any())


def episode_return(episode: LazyEpisode) -> float | None:
    return None if episode.rewards is None else float(episode.rewards.sum(dtype=np.float64))


@dataclasses.dataclass
class _Key:
    shapes: dict[tuple[int, ...], None] = dataclasses.field(default_factory=dict)
    dtypes: dict[str, None] = dataclasses.field(default_factory=dict)
    extremes: list[Any] = dataclasses.field(default_factory=list)
    episodes: int = 0
    not_finite: int = 0

    def add(self, rows: LazyArray, present: LazyArray | None) -> None:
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

    def described(self) -> dict[str, Any]:
        low, high = self.extremes or (None, None)
        return {
            "shape": list(next(iter(self.shapes))) if len(self.shapes) == 1 else None,
            "dtype": ", ".join(self.dtypes),
            "min": low,
            "max": high,
            "not_finite": self.not_finite,
            "episodes": self.episodes,
        }


def _spread(values: list[Any]) -> dict[str, Any] | None:
    if not values:
        return None
    with np.errstate(invalid="ignore"):
        figures = {
            "min": np.min(values),
            "mean": np.mean(values),
            "std": np.std(values),
            "max": np.max(values),
        }
    return {
        name: value.item() if value.dtype.kind == "i" else plain_numbers(value)
        for name, value in figures.items()
    }


def describe(dataset: LazyDataset) -> dict[str, Any]:
    """It reads every value, a block at a time."""
    keys: dict[str, _Key] = {}
    notes, endings = Notes(dataset.notes), dict.fromkeys(("terminated", "truncated", "unknown"), 0)
    lengths, returns, outcomes, finals, rates = [], [], [], [], set()
    for episode in tqdm(dataset, unit="episode", disable=None, leave=False):
        lengths.append(len(episode))
        returns.append(episode_return(episode))
        outcomes.append(succeeded(episode))
        finals.append(has_final(episode))
        rates.add(episode.meta["fps"])
        endings[ending(episode)] += 1
        for note in episode.notes:
            notes.add(note)
        for field in _FIELDS:
            columns = episode.columns(field)
            masks = {key: mask_of(key) for key in columns if field == "infos"}
            for key, rows in columns.items():
                if key not in masks.values():
                    keys.setdefault(label((field, *key)), _Key()).add(
                        rows, columns.get(masks[key]) if masks else None
                    )
    judged = [outcome for outcome in outcomes if outcome is not None]
    return {
        "path": str(dataset.path),
        "format": dataset.format,
        "episodes": len(lengths),
        "steps": sum(lengths),
        "lengths": _spread(lengths),
        "returns": _spread([value for value in returns if value is not None]),
        "success_rate": sum(judged) / len(outcomes) if judged else None,
        "endings": endings,
        "final_observation": all(finals),
        "fps": rates.pop() if len(rates) == 1 else None,
        "masks": {name: len(members) for name, members in dataset.masks.items()},
        "keys": {name: key.described() for name, key in keys.items()},
        "notes": list(notes),
    }
