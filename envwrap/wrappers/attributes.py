"""Saving the state of envs and wrappers that have no `state_dict`, by pickling their attributes."""

import inspect
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np

from envwrap.core import pickles
from envwrap.core.batch import EnvBatch
from envwrap.core.simulator import GYMNASIUM_SETTINGS, Shortcut, views_native_memory
from envwrap.wrappers.base import Wrapper


def holds_inner_state(layer: object) -> bool:
    """Return whether a layer's `state_dict` covers all the layers inside it too."""
    return getattr(type(layer), "holds_inner_state", False)


def _shared_objects(stack: Sequence[Any]) -> Iterator[Any]:
    """Yield the objects that an attribute may refer to without owning them.

    They are pickled as their index here, so that after a restore the attribute refers to the live object.
    Stored snapshots hold these indices, so the order must stay.
    """
    holders = [layer for layer in stack if holds_inner_state(layer)]  # 0.1 had no such layers
    yield from (layer for layer in stack if not holds_inner_state(layer))
    yield stack[-1].np_random
    if hasattr(stack[-1], "state_dict") and (physics := getattr(stack[-1], "physics", None)) is not None:
        yield physics
        for name in ("model", "data", "named"):
            yield (part := getattr(physics, name, None))
            yield from (getattr(part, inner, None) for inner in ("ptr", "model", "data"))
    for holder in holders:
        yield from (holder, getattr(holder, "mj_model", None), getattr(holder, "mj_data", None))


def _is_state(name: str, value: Any) -> bool:
    """Return whether an attribute is state, and not a setting, a pygame surface or a view of a simulator."""
    return not (
        name in GYMNASIUM_SETTINGS
        or inspect.isroutine(value)
        or isinstance(value, gymnasium.Space | gymnasium.Env | EnvBatch | Shortcut | type)
        or type(value).__module__.startswith("pygame")
        or views_native_memory(value)
    )


def _state_of(layer: object) -> dict[str, Any]:
    return {name: value for name, value in vars(layer).items() if _is_state(name, value)}


def _is_scalar(value: object) -> bool:
    """Return whether a value is None, a number, text or a tuple of those: the same for all envs."""
    return all(map(_is_scalar, value)) if isinstance(value, tuple) else value is None or np.isscalar(value)


def batch_position(undeclared: Sequence[Any]) -> list[int] | None:
    """Return the batch's size and the current env, if these layers may keep a part for each env of a batch.

    Such attributes cannot be cut into one env's state, so they fit only the same place in an equal batch.
    """
    for layer in undeclared:
        serves_batch = isinstance(layer, Wrapper) and layer.env_batch.shape
        if serves_batch and not all(map(_is_scalar, _state_of(layer).values())):
            return [*layer.env_batch.shape, layer.env_batch.env_ids]
    return None


def read_attributes(stack: Sequence[Any], undeclared: Sequence[Any]) -> bytes:
    """Return the pickled attributes of the `undeclared` layers of a stack."""
    shared = list(_shared_objects(stack))
    indices = {id(each): index for index, each in enumerate(shared) if each is not None}
    states = [(_state_of(layer), layer.action_space.np_random.bit_generator.state) for layer in undeclared]
    try:
        return pickles.dumps(states, lambda value: indices.get(id(value)))
    except (TypeError, ValueError, pickle.PicklingError) as error:
        names = ", ".join(type(layer).__name__ for layer in undeclared)
        raise TypeError(
            f"The attributes of {names} cannot be copied ({error}). Give the one at fault, or a subclass, "
            "state_dict() and load_state_dict(state) methods."
        ) from error


def write_attributes(stack: Sequence[Any], undeclared: Sequence[Any], pickled: bytes) -> None:
    """Set the attributes of the `undeclared` layers from what `read_attributes` returned."""
    states = pickles.loads(pickled, list(_shared_objects(stack)).__getitem__)
    for layer, (state, sampler) in zip(undeclared, states, strict=True):
        for name, value in _state_of(layer).items():
            # One that the snapshot lacks was set later, unless it is a pygame surface yet to be opened.
            if name not in state and value is not None:
                delattr(layer, name)
        vars(layer).update(state)
        layer.action_space.np_random.bit_generator.state = sampler
