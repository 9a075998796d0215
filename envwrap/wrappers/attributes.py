"""The state of envs and wrappers that do not declare theirs: their attributes, pickled together."""

import inspect
import io
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle
import gymnasium
import numpy as np

_SETTINGS = ("spec", "metadata", "render_mode", "_metadata", "_cached_spec", "_saved_kwargs")


def _landmarks(stack: Sequence[Any]) -> Iterator[Any]:
    """What an attribute may refer to without owning it. After a restore it must be the live one again."""
    yield from stack
    yield stack[-1].np_random
    if hasattr(stack[-1], "state_dict") and (physics := getattr(stack[-1], "physics", None)) is not None:
        yield physics
        for name in ("model", "data", "named"):
            yield (part := getattr(physics, name, None))
            yield from (getattr(part, inner, None) for inner in ("ptr", "model", "data"))


def _views_native_memory(value: Any) -> bool:
    while isinstance(value, np.ndarray):
        value = value.base
        if type(value).__name__ == "PyCapsule" or type(value).__module__.startswith("mujoco"):
            return True
    return False


def _is_state(name: str, value: Any) -> bool:
    """Not how the layer was built, its drawing surfaces, or a window onto a simulator."""
    return not (
        name in _SETTINGS
        or inspect.isroutine(value)
        or isinstance(value, gymnasium.Space | gymnasium.Env | type)
        or type(value).__module__.startswith("pygame")
        or _views_native_memory(value)
    )


def _state_of(layer: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(layer).items() if _is_state(name, value)}


def read_attributes(stack: Sequence[Any], undeclared: Sequence[Any]) -> bytes:
    landmarks = list(_landmarks(stack))
    places = {id(landmark): place for place, landmark in enumerate(landmarks) if landmark is not None}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            return places.get(id(value))

    file = io.BytesIO()
    try:
        Pickler(file).dump(
            [(_state_of(layer), layer.action_space.np_random.bit_generator.state) for layer in undeclared]
        )
    except (TypeError, ValueError, pickle.PicklingError) as error:
        names = ", ".join(type(layer).__name__ for layer in undeclared)
        raise TypeError(
            f"The attributes of {names} cannot be copied ({error}). Give the one at fault, or a subclass, "
            "state_dict() and load_state_dict(state) methods."
        ) from error
    return file.getvalue()


def write_attributes(stack: Sequence[Any], undeclared: Sequence[Any], pickled: bytes) -> None:
    landmarks = list(_landmarks(stack))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return landmarks[place]

    for layer, (state, sampler) in zip(undeclared, Unpickler(io.BytesIO(pickled)).load(), strict=True):
        for name, value in _state_of(layer).items():
            # One that the snapshot lacks was set later, unless it is a drawing surface yet to be opened.
            if name not in state and value is not None:
                delattr(layer, name)
        vars(layer).update(state)
        layer.action_space.np_random.bit_generator.state = sampler
