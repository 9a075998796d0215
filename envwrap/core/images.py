"""Telling images from other arrays, for spaces and for datasets alike."""

import re
from typing import Any

import numpy as np

_IMAGE_NAME = re.compile("img|image|rgb|pixel|colou?r", re.IGNORECASE)


def guess_channel_axis(shape: tuple[int, ...], dtype: np.dtype[Any], name: str = "") -> int | None:
    """Return the channel axis (0 or -1) of an array that looks like an image, and otherwise None.

    An image holds bytes, or floats if its name says that it is one. The shorter end of its three axes is the
    channels. With four axes, it is a stack of RGB images, one for each camera.
    """
    if not (dtype == np.uint8 or (dtype.kind == "f" and _IMAGE_NAME.search(name))):
        return None
    if len(shape) == 3:
        return 0 if shape[0] < shape[-1] else -1
    return -1 if len(shape) == 4 and shape[-1] == 3 else None


def default_key(channel_axis: int | None) -> str:
    """Return the key under which an observation that is a single array goes into a dict."""
    return "state" if channel_axis is None else "pixels"
