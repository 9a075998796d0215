"""What a dataset says of its columns besides their values, kept so that a writer can say it again."""

import math
from collections.abc import Mapping
from typing import Any

from envwrap.data.formats.lerobot import layout
from envwrap.data.formats.lerobot.layout import Feature

_DERIVED = ("dtype", "shape", "names", "info", "video_info", "fps")
_DERIVED_INFO = ("video.", "audio.", "has_audio", "is_depth_map", "depth_unit")


def flat_names(feature: Feature) -> list[str] | None:
    """Return a name for each number in a row, or None if the feature has no such names.

    LeRobot lists them, or groups them as in `{"motors": [...]}`, or maps each to its index.
    """
    names = feature.get("names")
    if isinstance(names, dict):
        if all(isinstance(index, int) for index in names.values()):
            names = sorted(names, key=names.__getitem__)
        else:
            names = [name for group in names.values() if isinstance(group, list) for name in group]
    elif isinstance(names, list) and len(names) == 1 and isinstance(names[0], list):
        names = names[0]
    fits = isinstance(names, list) and len(names) == math.prod(feature["shape"])
    return list(map(str, names)) if names and fits else None


def leftover_of(feature: Feature, has_names_elsewhere: bool) -> Feature:
    """Return the part of a feature that a writer cannot derive from the column and the episode's `meta`."""
    kept = {name: value for name, value in feature.items() if name not in _DERIVED}
    info = layout.camera_info(feature).items()
    if own := {name: value for name, value in info if not name.startswith(_DERIVED_INFO)}:
        kept["info"] = own
    names = feature.get("names")
    if names and not layout.is_camera(feature) and not (has_names_elsewhere and names == flat_names(feature)):
        kept |= {"names": names, "shape": list(feature["shape"])}
    return kept | ({"dtype": "language"} if feature["dtype"] == "language" else {})


def with_leftover(feature: Feature, leftover: Mapping[str, Any]) -> Feature:
    """Return a feature with what the source said of it. Names stay out if the shape has changed since."""
    merged = {**{name: value for name, value in leftover.items() if name != "column"}, **feature}
    if "info" in leftover:
        merged["info"] = leftover["info"] | feature.get("info", {})
    if leftover.get("shape") == list(feature["shape"]):
        merged["names"] = leftover["names"]
    if feature["dtype"] == "string" and leftover.get("dtype") == "language":
        merged["dtype"] = "language"
    return merged
