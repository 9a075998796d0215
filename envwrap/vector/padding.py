"""Fitting envs of different sizes into one batch, by adding zeros at the end of each array's last axis."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from envwrap.core.batch import EnvIds, Info
from envwrap.core.spaces import Space, channel_axis, ordered_dict
from envwrap.core.tree import KeyPath, map_leaves
from envwrap.vector.batches import empty_rows, take

Result: TypeAlias = tuple[Any, ...]
"""What a reset or a step gives: observations, any further arrays with a row for each env, and infos."""

_FLAT_OR_PIXELS = 'Give obs_type="states" or obs_type="pixels".'


def joint_space(what: str, by_env: Mapping[str, Space], path: KeyPath = ()) -> Space:
    """Return the smallest space that holds each env's padded values.

    Args:
        what: "observations" or "actions", for an error.
        by_env: Each env's space, under the env's name for an error.
        path: Where these spaces lie in the envs' whole ones.

    Raises:
        ValueError: Two of the spaces differ in more than their bounds and their last axis.
    """
    (first_name, first), *others = by_env.items()
    if all(space is first or space == first for _, space in others):
        return first
    for name, space in others:
        if reason := _mismatch(first, space):
            where = f" at {'/'.join(map(str, path))}" if path else ""
            hint = _hint(first, space) if what == "observations" else "Make a vector env for each."
            raise ValueError(
                f"One vector env cannot hold both {first_name} and {name}: their {what}{where} "
                f"{reason}. {hint}"
            )

    def joint_part(key: Any) -> Space:
        nested: Mapping[str, Any] = by_env
        return joint_space(what, {name: space[key] for name, space in nested.items()}, (*path, key))

    if isinstance(first, spaces.Dict):
        return ordered_dict({key: joint_part(key) for key in first})
    if isinstance(first, spaces.Tuple):
        return spaces.Tuple(map(joint_part, range(len(first))))
    return _joint_box([space for space in by_env.values() if isinstance(space, spaces.Box)])


def _mismatch(first: Any, other: Any) -> str | None:
    """Return why padding cannot join two spaces, or None. It does not look inside nested ones."""
    if type(first) is not type(other):
        return f"are a {type(first).__name__} and a {type(other).__name__}"
    if isinstance(first, spaces.Dict):
        return None if set(first) == set(other) else f"have the entries {list(first)} and {list(other)}"
    if isinstance(first, spaces.Tuple):
        return None if len(first) == len(other) else f"have {len(first)} and {len(other)} parts"
    if type(first) is not spaces.Box:
        return None if first == other else f"are {first} and {other}"
    if first.dtype != other.dtype:
        return f"have the types {first.dtype} and {other.dtype}"
    can_pad = first.shape and other.shape and first.shape[:-1] == other.shape[:-1]
    if first.shape != other.shape and (not can_pad or _is_image(first) or _is_image(other)):
        return f"have the shapes {first.shape} and {other.shape}"
    return None


def _is_image(space: Space) -> bool:
    return channel_axis(space) is not None


def _hint(first: Space, other: Space) -> str:
    """Return what would make two envs' observations fit."""
    return "Give one img_size for all." if _is_image(first) and _is_image(other) else _FLAT_OR_PIXELS


def _joint_box(boxes: Sequence[spaces.Box]) -> spaces.Box:
    """Return the Box that is as long as the longest of some, and whose bounds enclose theirs."""
    shape = max(box.shape for box in boxes)
    lows, highs = np.zeros((2, len(boxes), *shape), boxes[0].dtype)
    for row, box in enumerate(boxes):
        lows[_own_part(box, row)], highs[_own_part(box, row)] = box.low, box.high
    return spaces.Box(lows.min(0), highs.max(0), shape, boxes[0].dtype.type)


def _own_part(leaf: Space, rows: EnvIds) -> Any:
    """Return the index of some rows of a padded array, without their padding."""
    return (rows, ..., slice(leaf.shape[-1])) if type(leaf) is spaces.Box and leaf.shape else rows


def put_padded(own_space: Space, batch: Any, rows: EnvIds, value: Any) -> None:
    """Write a value of an env's own space into rows of a padded batch. Their padding stays as it is."""
    if type(own_space) is spaces.Box:  # as in `take_unpadded`
        batch[_own_part(own_space, rows)] = value
        return
    map_leaves(
        lambda leaf, array, new: array.__setitem__(_own_part(leaf, rows), new), own_space, batch, value
    )


def take_unpadded(own_space: Space, batch: Any, rows: EnvIds) -> Any:
    """Return a copy of some rows of a padded batch, in their envs' own space."""
    if type(own_space) is spaces.Box:  # the usual case, once for each task in each step
        return batch[_own_part(own_space, rows)].copy()
    return map_leaves(lambda leaf, array: take(leaf, array, _own_part(leaf, rows)), own_space, batch)


def join_results(joint: Space, count: int, parts: Sequence[tuple[Space, EnvIds, Result]]) -> Result:
    """Return one result with `count` rows. Each part is an observation space, some rows, and their result."""
    observations = empty_rows(joint, count)
    is_step = len(parts[0][2]) > 2
    arrays = [np.zeros(count, dtype) for dtype in (float, bool, bool)] if is_step else []
    infos: Info = {}
    for space, rows, (own_observations, *own_arrays, own_infos) in parts:
        put_padded(space, observations, rows, own_observations)
        for array, own in zip(arrays, own_arrays, strict=True):
            array[rows] = own
        infos.update(own_infos)
    return observations, *arrays, infos


def padding_masks(joint: Space, own_spaces: Sequence[Space]) -> Any:
    """Return a batch of bools for a joint space: True for each env's own values, and False for padding."""
    masks = map_leaves(lambda leaf: np.zeros((len(own_spaces), *(leaf.shape or ())), bool), joint)
    for row, space in enumerate(own_spaces):
        put_padded(space, masks, row, map_leaves(lambda _: True, space))
    return masks
