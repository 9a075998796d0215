"""The state of a whole stack, layer by layer."""

import copy
from typing import Any

from envwrap.core.simulator import Env
from envwrap.wrappers.attributes import read_attributes, write_attributes
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.copy_outputs import CopyOutputs
from envwrap.wrappers.recipes import unwatched_recipe
from envwrap.wrappers.validate import ValidateStep

Snapshot = dict[str, Any]

_VERSION = 1
_NO_BEARING_ON_STATE = (
    "api",
    "render_size",
    "headless",
    "embed_device",
    "embed_deferred",
    "embed_batch_size",
)


def declares_state(env: Env) -> bool:
    """Whether every layer says what its state is. Otherwise it is taken to be the layer's attributes."""
    return all(getattr(layer, "declares_state", hasattr(layer, "state_dict")) for layer in layers(env))


def _holders(env: Env) -> list[Any]:
    """The layers that have state. Isolate has none to show before its first reset."""
    return [
        layer
        for layer in layers(env)
        if isinstance(layer, CopyOutputs) or not isinstance(layer, Wrapper) or layer.state_dict()
    ]


def _undeclared(holders: list[Any]) -> list[Any]:
    return [layer for layer in holders if not hasattr(layer, "state_dict")]


def _identity(env: Env) -> dict[str, Any] | None:
    recipe = unwatched_recipe(env)
    return recipe and {key: value for key, value in recipe.items() if key not in _NO_BEARING_ON_STATE}


def _kind(layer: Any) -> str:
    return str(getattr(layer, "state_name", type(layer).__name__))


def take_snapshot(env: Env, ended: bool | None = None) -> Snapshot:
    if ended is None:
        guard = next((layer for layer in layers(env) if isinstance(layer, ValidateStep)), None)
        if guard is None:
            raise TypeError("Snapshots need an env from envwrap.make or envwrap.wrap.")
        ended = guard._ended
    holders = _holders(env)
    states = [
        copy.deepcopy(layer.state_dict()) if hasattr(layer, "state_dict") else None for layer in holders
    ]
    return {
        "version": _VERSION,
        "recipe": copy.deepcopy(_identity(env)),
        "ended": ended,
        "random": env.unwrapped.np_random.bit_generator.state,
        "layers": [[_kind(layer), state] for layer, state in zip(holders, states, strict=True)],
        "attributes": read_attributes(_comparable(env), _undeclared(holders))
        if _undeclared(holders)
        else None,
    }


def inner_part(env: Env, snapshot: Snapshot) -> Snapshot:
    """What a snapshot of a larger stack holds for these, its innermost layers."""
    return {**snapshot, "recipe": None, "layers": snapshot["layers"][-len(_holders(env)) :]}


def _comparable(env: Env) -> list[Any]:
    """The layers that any env of this recipe has: all but recorders, which only watch."""
    return [layer for layer in layers(env) if not getattr(layer, "_only_watches", False)]


def _shown(recipe: dict[str, Any], key: str) -> str:
    return f"the default {key}" if recipe.get(key) is None else f"{key}={recipe[key]!r}"


def check_fit(env: Env, snapshot: Snapshot) -> None:
    if not isinstance(snapshot, dict) or "layers" not in snapshot:
        raise TypeError(f"Expected a value from envwrap.snapshot; got a {type(snapshot).__name__}.")
    if snapshot["version"] > _VERSION:
        raise ValueError("This snapshot is from a newer envwrap. Upgrade to restore it.")
    theirs, ours = snapshot["recipe"], _identity(env)
    if theirs and ours and (keys := [key for key in theirs | ours if theirs.get(key) != ours.get(key)]):
        differences = "; ".join(f"{_shown(theirs, key)}, not {_shown(ours, key)}" for key in keys)
        raise ValueError(f"The snapshot is of another recipe: {differences}.")
    holders = _holders(env)
    saved, kinds = [kind for kind, _ in snapshot["layers"]], [_kind(layer) for layer in holders]
    if saved != kinds:
        raise ValueError(f"The snapshot is of another stack: {saved}, not {kinds}.")
    for layer, (_, state) in zip(holders, snapshot["layers"], strict=True):
        if isinstance(layer, Wrapper):
            layer._check_state(state)
    if not isinstance(env, Wrapper):
        raise TypeError(
            f"Put {type(env).__name__} inside envwrap.wrap, or in `wrappers`, to restore through it."
        )


def restore(env: Any, snapshot: Snapshot) -> Any:
    check_fit(env, snapshot)
    return restore_checked(env, snapshot)


def restore_checked(env: Any, snapshot: Snapshot) -> Any:
    holders = _holders(env)
    for layer, (_, state) in zip(holders, snapshot["layers"], strict=True):
        if hasattr(layer, "load_state_dict"):
            layer.load_state_dict(copy.deepcopy(state))
    if snapshot["attributes"]:
        write_attributes(_comparable(env), _undeclared(holders), snapshot["attributes"])
    env.unwrapped.np_random.bit_generator.state = snapshot["random"]
    for layer in reversed(list(layers(env))):
        if isinstance(layer, Wrapper):
            layer._resume(snapshot["ended"])
    return env._current_observation()
