"""The entries of an episode's `meta` that mean the same in every format."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from envwrap.data.lazy import LazyEpisode
from envwrap.data.lazy_arrays import Key, LazyArray, key_name

ATTRIBUTES, DATASET_ATTRIBUTES = "attributes", "dataset_attributes"
INITIAL_STATE = "initial_state"
"""The key in `extras` of the state that another simulator began the episode in."""
WHOLE_DATASET = "dataset"
"""The key in `extras` of the arrays that belong to the whole dataset, and not to one episode."""

_ACCOUNTED_ELSEWHERE = ("seed", "recipe", "versions", "images", "reset_info", "masks")
_DEPTH_NAME = re.compile("depth", re.IGNORECASE)
_SEGMENTATION_NAME = re.compile(r"segm|(^|[^a-z])(mask|seg)s?($|[^a-z])", re.IGNORECASE)


def further_meta(episode: LazyEpisode) -> dict[str, Any]:
    """Return the entries of `meta` that say something, without those that have a feature of their own."""
    entries = episode.meta.items()
    return {
        name: value for name, value in entries if name not in _ACCOUNTED_ELSEWHERE and value not in (None, {})
    }


def _is_plane(rows: LazyArray) -> bool:
    return rows.numeric and sum(side > 1 for side in rows.shape) >= 2


def picture_kind(episode: LazyEpisode, key: Key, rows: LazyArray) -> Literal["depth", "segmentation"] | None:
    """Return whether an observation is a depth map or a segmentation, by `meta` or else by its name."""
    name = key_name(key)
    if name in episode.meta.get("depth", ()):
        return "depth"
    if name in episode.meta.get("segmentation", ()):
        return "segmentation"
    if not _is_plane(rows):
        return None
    if _DEPTH_NAME.search(name):
        return "depth"
    return "segmentation" if _SEGMENTATION_NAME.search(name) else None


def depth_unit(episode: LazyEpisode, key: Key) -> float | None:
    """Return the metres in one unit of a depth map, or None if the source does not say."""
    unit: float | None = episode.meta.get("depth", {}).get(key_name(key))
    return unit


def dimension_names(episode: LazyEpisode, field: str, key: Key) -> list[str] | None:
    """Return a name for each number in a row of an observation or action, or None if they are unknown."""
    names: list[str] | None = episode.meta.get("names", {}).get(key_name((field, *key)))
    return names


def facts_of_observations(meta: Mapping[str, Any], old_names: Mapping[str, str]) -> dict[str, Any]:
    """Return the entries of `meta` that describe observations, after some were chosen or renamed.

    `old_names` gives, for each observation that is kept, the name that it had.
    """
    changed: dict[str, Any] = {}
    if depth := meta.get("depth"):
        changed["depth"] = {new: depth[old] for new, old in old_names.items() if old in depth}
    if segmentation := meta.get("segmentation"):
        changed["segmentation"] = [new for new, old in old_names.items() if old in segmentation]
    if names := meta.get("names"):
        moved = {f"observations/{new}": f"observations/{old}" for new, old in old_names.items()}
        changed["names"] = {
            name: value for name, value in names.items() if not name.startswith("observations/")
        }
        changed["names"] |= {new: names[old] for new, old in moved.items() if old in names}
    return changed
