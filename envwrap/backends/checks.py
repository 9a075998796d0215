"""Checks of task options, which all families make alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envwrap.core.checks import CameraId, check_choice, unknown_name_error


def without_nones(options: Mapping[str, Any]) -> dict[str, Any]:
    """An option given as None takes its default."""
    return {name: value for name, value in options.items() if value is not None}


def switch_or(word: str, name: str, value: Any) -> bool | str:
    if isinstance(value, str) and value == word:
        return word
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f'{name} must be True, False or "{word}"; got {value!r}.')
    return bool(value)


def split_at_commas(value: Any) -> Any:
    """Text stands for a list of names, as on the command line."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def reset_options(options: Mapping[str, Any] | None, *known: str) -> Mapping[str, Any]:
    """A misspelt one would silently give another episode than the one that was meant."""
    for name in options or ():
        check_choice("reset option", name, known)
    return options or {}


def camera_index(camera: CameraId, names: Sequence[str], default: int) -> int:
    if camera is None:
        return default
    if camera and camera in names:  # MuJoCo's cameras need not have names
        return names.index(camera)
    if isinstance(camera, int) and 0 <= camera < len(names):
        return camera
    raise unknown_name_error("camera", camera, [f"{name} ({index})" for index, name in enumerate(names)])
