"""How frames are stacked. `FrameStack` and the datasets share these rules, so their results agree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def stacking_layout(shape: tuple[int, ...], channel_axis: int | None) -> tuple[tuple[int, ...], int]:
    """Return the shape that each frame takes in a stack, and the axis along which the frames are joined.

    Images join along their channels and vectors end to end. Other arrays get a new first axis. The axis is
    counted from the end, so that it also holds for a batch.
    """
    if len(shape) != 1 and channel_axis is None:
        shape = (1, *shape)
    return shape, -1 if channel_axis == -1 else -len(shape)


def history_steps(steps: NDArray[np.int_], count: int) -> NDArray[np.int_]:
    """Return for each step the `count` steps in its stack, oldest first. Step 0 fills in at the start."""
    return (steps[:, None] + np.arange(1 - count, 1)).clip(0)


def join_history(frames: NDArray[Any], channel_axis: int | None) -> NDArray[Any]:
    """Turn frames of shape (steps, count, ...) into one stack for each step."""
    steps, count = frames.shape[:2]
    shape, axis = stacking_layout(frames.shape[2:], channel_axis)
    if axis == -len(shape):  # they already lie in this order
        return frames.reshape(steps, count * shape[0], *shape[1:])
    return np.concatenate(list(frames.swapaxes(0, 1)), axis)
