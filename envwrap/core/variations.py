"""The values of the options `randomize`, `distractions` and `image_types`, and their checks."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from envwrap.core.checks import check_bool, check_choice, check_float, check_path

IMAGE_TYPES = ("rgb", "depth", "segmentation")
RGB_ONLY = ("rgb",)


class DistractionSettings(NamedTuple):
    """The option `distractions`, with its defaults. A `floor` of None is the task's own."""

    color: float = 0.0
    light: float = 0.0
    camera: float = 0.0
    background: bool | str = False
    floor: float | None = None
    dynamic: bool = True
    generated_clips: int = 60  # as many as DAVIS has for training


# The scales and the numbers of videos are those of the Distracting Control Suite, which leaves lights alone.
_LEVELS = {
    "easy": DistractionSettings(color=0.1, camera=0.1, background=True, generated_clips=4),
    "medium": DistractionSettings(color=0.2, camera=0.2, background=True, generated_clips=8),
    "hard": DistractionSettings(color=0.3, camera=0.3, background=True),
}
_KEYS = ("color", "light", "camera", "background", "floor", "dynamic")


def distraction_settings(option: str | Mapping[str, Any]) -> DistractionSettings:
    """Return the settings for a value that has passed `check_distractions`."""
    return _LEVELS[option] if isinstance(option, str) else DistractionSettings(**option)


def check_distractions(name: str, value: object) -> str | dict[str, Any] | None:
    """Accept a level or a dict. A path becomes absolute, so that a recording replays from any folder."""
    if isinstance(value, str):
        return check_choice(f"level of {name}", value, _LEVELS)
    if not isinstance(value, Mapping):
        raise ValueError(f'{name} must be "easy", "medium", "hard" or a dict; got {value!r}.')
    checked: dict[str, Any] = {}
    for key, entry in value.items():
        title = f"{name}[{check_choice(f'key of {name}', key, _KEYS)!r}]"
        if entry is None:
            continue
        if key == "background" and not isinstance(entry, bool | np.bool_):
            checked[key] = os.path.abspath(os.path.expanduser(check_path(title, entry)))
        elif key in ("background", "dynamic"):
            checked[key] = check_bool(title, entry)
        else:
            checked[key] = check_float(title, entry, least=0, most=1)
    return checked or None


def check_randomize(name: str, value: object) -> dict[str, tuple[float, float]] | None:
    """Accept a dict of fields and their ranges. The backend checks whether the fields exist."""
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError(f'{name} must be a dict such as {{"body_mass": (0.5, 1.5)}}; got {value!r}.')
    ranges = {}
    for key, given in value.items():
        title, ends = f"{name}[{key!r}]", given.tolist() if isinstance(given, np.ndarray) else given
        if isinstance(ends, str) or not isinstance(ends, Sequence) or len(ends) != 2:
            raise ValueError(f"{title} must be the least and the greatest factor; got {given!r}.")
        low, high = (check_float(f"Each factor of {title}", end, least=0) for end in ends)
        if low > high:
            raise ValueError(f"{title} must give the least factor first; got {given!r}.")
        ranges[key] = low, high
    return ranges or None


def check_image_types(name: str, value: object) -> tuple[str, ...]:
    """Accept one type of image or a list of them, and return them in the order of `IMAGE_TYPES`."""
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list | tuple | set | frozenset) or not listed:
        raise ValueError(f"{name} must name some of {', '.join(IMAGE_TYPES)}; got {value!r}.")
    chosen = {check_choice(f"entry of {name}", each, IMAGE_TYPES) for each in listed}
    return tuple(each for each in IMAGE_TYPES if each in chosen)
