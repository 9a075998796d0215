"""Checks of task options that several families share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envwrap.core.checks import CameraId, check_choice, unknown_name_error


def without_nones(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are not None, so that the others take their defaults."""
    return {name: value for name, value in options.items() if value is not None}


def check_bool_or(word: str, name: str, value: object) -> bool | str:
    """Return `value` if it is a bool or the text `word`, and raise ValueError otherwise."""
    if isinstance(value, str) and value == word:
        return word
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f'{name} must be True, False or "{word}"; got {value!r}.')
    return bool(value)


def split_at_commas(value: Any) -> Any:
    """Split text into a list of names, as the command line gives them. Return other values as they are."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def check_reset_options(options: Mapping[str, Any] | None, *known: str) -> Mapping[str, Any]:
    """Return the options of a `reset`, and raise ValueError if one is not in `known`.

    A misspelt option would otherwise silently give another episode than the one that was meant.
    """
    for name in options or ():
        check_choice("reset option", name, known)
    return options or {}


def camera_index(camera: CameraId, names: Sequence[str], default: int) -> int:
    """Return the index of a camera given by name, by index or as None, or raise ValueError."""
    if camera is None:
        return default
    if camera and camera in names:  # MuJoCo's cameras need not have names
        return names.index(camera)
    if isinstance(camera, int) and 0 <= camera < len(names):
        return camera
    raise unknown_name_error("camera", camera, [f"{name} ({index})" for index, name in enumerate(names)])
