"""A camera's frustum, where it depends on the picture's size and so cannot be part of the model."""

from typing import NamedTuple


class Frustum(NamedTuple):
    """The picture's window at unit distance, to the right and upwards, and the depths that it shows."""

    center: tuple[float, float]
    half_size: tuple[float, float]
    near: float
    far: float
