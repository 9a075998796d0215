"""Checks of arguments. Each returns the value in its plain form, or raises a ValueError that names it."""

import difflib
import math
import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from envwrap.core.limits import LIMITS

CameraId: TypeAlias = int | str | None
"""A camera's name or index. None stands for the task's default camera."""

MAX_IMAGE_SIDE = LIMITS["image_side"]


def unknown_name_error(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """Return the error for a name that is not among `known`, listing the choices or the nearest ones."""
    choices = list(known)
    near, far = (difflib.get_close_matches(str(name), choices, n=3, cutoff=least) for least in (0.6, 0.0))
    nearest = near or far
    hint = f"Choose from: {', '.join(choices)}" if len(choices) <= 6 else f"Nearest: {', '.join(nearest)}"
    return ValueError(f"Unknown {kind} {name!r}. {hint if choices else 'There are none'}.")


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise unknown_name_error(name, value, choices)
    return value


def check_bool(name: str, value: object) -> bool:
    """Return `value` if it is a bool. Text is refused, since "false" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_int(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """Return `value` if it is an integer from `least` to `most`. A bool does not count as one.

    By default `most` is the entry in `LIMITS`, if any, for the argument or flag with which `name` ends.
    """
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if most is None and number >= least:
            most = LIMITS.get(name.rpartition(" ")[2].lstrip("-").replace("-", "_"))
        if least <= number and (most is None or number <= most):
            return number
    limits = f"at least {least}" if most is None else f"from {least} to {most}"
    raise ValueError(f"{name} must be a whole number, {limits}; got {value!r}.")


def check_float(name: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """Return `value` if it is a finite number from `least` to `most`. A bool does not count as one."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most}; got {value!r}.")
    return float(value)


def check_float_dtype(name: str, dtype: object) -> np.dtype[Any]:
    """Return the NumPy dtype of float16, float32 or float64, from its name or its type."""
    for known in (np.float16, np.float32, np.float64):
        if dtype is known or str(dtype) == known.__name__ or (dtype is float and known is np.float64):
            return np.dtype(known)
    raise ValueError(f"{name} must be float16, float32 or float64; got {dtype!r}.")


def check_path(name: str, value: object) -> str:
    """Return a path as text. An empty one is refused."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError(f"{name} must be a path; got {value!r}.")
    return str(os.fspath(value))


def check_image_size(name: str, size: object) -> tuple[int, int]:
    """Return (height, width) from one side or from both."""
    sides = size if isinstance(size, Sequence | np.ndarray) and not isinstance(size, str) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"{name} must be one number or (height, width); got {size!r}.")
    height, width = (check_int(f"Each side of {name}", side, most=MAX_IMAGE_SIDE) for side in sides)
    return height, width


def check_cameras(cameras: object) -> tuple[CameraId, ...]:
    """Return a tuple of cameras from one or from a list. The backend checks whether they exist."""
    listed = cameras if isinstance(cameras, list | tuple) else [cameras]
    if not listed:
        raise ValueError("cameras must name at least one camera.")
    check_int("The number of cameras", len(listed))
    return tuple(
        camera if camera is None or isinstance(camera, str) else check_int("A camera's index", camera, -1)
        for camera in listed
    )
