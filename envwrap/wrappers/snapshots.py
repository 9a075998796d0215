"""Saving and restoring the state of a whole stack, layer by layer.

Snapshots are stored in recordings, so their keys, the layers' names and the layers' states are a file format.
"""

import copy
import itertools
from typing import Any, TypeAlias

from gymnasium.wrappers import TransformAction, TransformObservation, TransformReward

from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.attributes import batch_position, holds_inner_state, read_attributes, write_attributes
from envwrap.wrappers.base import Wrapper, is_built_in, layers
from envwrap.wrappers.copy_outputs import CopyOutputs
from envwrap.wrappers.recipes import find_recipe
from envwrap.wrappers.validate import ValidateStep, exclusive_use

Snapshot: TypeAlias = dict[str, Any]

_VERSION = 1
# 0.1 left any task's "shared_memory" out of its snapshots. A renderer that a factory chose is left out too.
_MAY_BE_LEFT_OUT = {"shared_memory", "renderer"}


def _has_state_dict(layer: Any) -> bool:
    """Return whether a layer declares its state. A user's wrapper that only inherits `Wrapper`'s does not."""
    inherited = getattr(type(layer), "state_dict", None) is Wrapper.state_dict
    return hasattr(layer, "state_dict") and (not inherited or is_built_in(layer))


def _saved_layers(env: Env, snapshot: Snapshot | None = None) -> list[Any]:
    """Return the layers that save their own state: those down to one that holds the state of all the rest.

    In 0.1 there was no such layer. For a snapshot without it, the layers inside it take its place.
    """
    stack = list(layers(env))
    for index, layer in enumerate(stack):
        if holds_inner_state(layer):
            is_old = snapshot is not None and snapshot["layers"][-1][0] != _name_of(layer)
            return stack[:index] + (stack[index + 1 :] if is_old else [layer])
    return stack


def _is_stateless(layer: object) -> bool:
    """Return whether a layer is one of Gymnasium's own wrappers that only apply a function."""
    is_transform = isinstance(layer, TransformObservation | TransformAction | TransformReward)
    return is_transform and type(layer).__module__.startswith("gymnasium.")


def declares_state(env: Env) -> bool:
    """Return whether the state of every layer is known, so that no attributes need to be pickled."""
    return all(
        getattr(layer, "declares_state", _has_state_dict(layer) or _is_stateless(layer))
        for layer in _saved_layers(env)
    )


def _stateful_layers(env: Env, snapshot: Snapshot | None = None) -> list[Any]:
    """Return the layers that have an entry in a snapshot: all but built-in wrappers that have no state."""
    return [
        layer
        for layer in _saved_layers(env, snapshot)
        # CopyOutputs cannot be asked before its first reset.
        if isinstance(layer, CopyOutputs) or not is_built_in(layer) or layer.state_dict()
    ]


def _undeclared(env: Env, snapshot: Snapshot | None = None) -> list[Any]:
    """Return the layers whose state is taken to be their attributes."""
    return [layer for layer in _saved_layers(env, snapshot) if not _has_state_dict(layer)]


def _without_recorders(env: Env) -> list[Any]:
    """Return the layers that any env of this recipe has."""
    return [layer for layer in layers(env) if not getattr(layer, "_is_recorder", False)]


def _name_of(layer: object) -> str:
    """Return a layer's name in a snapshot. `CopyOutputs` keeps the name that it had in 0.1."""
    name = getattr(layer, "state_name", type(layer).__name__)
    return "Isolate" if isinstance(layer, CopyOutputs) else str(name)


def _relevant(env: Env, keywords: dict[str, Any] | None = None) -> dict[str, Any] | None:
    """Return a recipe's keywords, by default the env's own, but only those that bear on its state."""
    if (recipe := find_recipe(env)) is None:
        return None
    keywords = recipe.keywords if keywords is None else keywords
    return {key: value for key, value in keywords.items() if key not in recipe.ignored_by_snapshots}


def take_snapshot(env: Env) -> Snapshot:
    """Return the state of a stack."""
    with exclusive_use(env):
        guard = next((layer for layer in layers(env) if isinstance(layer, ValidateStep)), None)
        if guard is None:
            raise TypeError("Snapshots need an env from envwrap.make or envwrap.wrap.")
        return _read_layers(env, guard._has_ended(), _undeclared(env))


def take_start(env: Env) -> Snapshot | None:
    """Return the state in which an episode begins, or None if a recording would need a pickle for it."""
    with exclusive_use(env):
        return _read_layers(env, False, []) if declares_state(env) else None


def _read_layers(env: Env, ended: bool, undeclared: list[Any]) -> Snapshot:
    """Return a snapshot, which holds the attributes of the `undeclared` layers."""
    snapshot = {
        "version": _VERSION,
        "recipe": copy.deepcopy(_relevant(env)),
        "ended": ended,
        "random": env.unwrapped.np_random.bit_generator.state,
        "layers": [
            [_name_of(layer), copy.deepcopy(layer.state_dict()) if _has_state_dict(layer) else None]
            for layer in _stateful_layers(env)
        ],
        "attributes": read_attributes(_without_recorders(env), undeclared) if undeclared else None,
    }
    return snapshot | {"position": position} if (position := batch_position(undeclared)) else snapshot


def inner_part(env: Env, snapshot: Snapshot) -> Snapshot:
    """Return what a snapshot of a larger stack holds for `env`, which is that stack's innermost layers."""
    return {**snapshot, "recipe": None, "layers": snapshot["layers"][-len(_stateful_layers(env, snapshot)) :]}


def _check_recipe(env: Env, stored: dict[str, Any] | None) -> None:
    """Raise if a snapshot's recipe and the env's differ in anything that bears on the state."""
    ours, theirs = _relevant(env), stored and _relevant(env, stored)
    if not ours or not theirs:
        return
    for key in _MAY_BE_LEFT_OUT - theirs.keys():
        ours.pop(key, None)

    def shown(recipe: dict[str, Any], key: str) -> str:
        return f"the default {key}" if recipe.get(key) is None else f"{key}={recipe[key]!r}"

    if keys := [key for key in theirs | ours if theirs.get(key) != ours.get(key)]:
        differences = "; ".join(f"{shown(theirs, key)}, not {shown(ours, key)}" for key in keys)
        raise ValueError(f"The snapshot is of another recipe: {differences}.")


def check_fit(env: Env, snapshot: Snapshot) -> None:
    """Raise if a snapshot cannot be restored into this env. Nothing is changed."""
    if not isinstance(snapshot, dict) or "layers" not in snapshot:
        raise TypeError(f"Expected a value from envwrap.snapshot; got a {type(snapshot).__name__}.")
    if snapshot["version"] > _VERSION:
        raise ValueError("This snapshot is from a newer envwrap. Upgrade to restore it.")
    _check_recipe(env, snapshot["recipe"])
    stateful = _stateful_layers(env, snapshot)
    saved, names = [name for name, _ in snapshot["layers"]], [_name_of(layer) for layer in stateful]
    if saved != names:
        raise ValueError(f"The snapshot is of another stack: {saved}, not {names}.")
    if snapshot.get("position") != batch_position(_undeclared(env, snapshot)):
        raise ValueError(
            "A wrapper with supports_batch keeps more than numbers but has no state_dict, so its snapshots "
            "fit only the same env of an equal vector env. Give it state_dict() and load_state_dict(state)."
        )
    for layer, (_, state) in zip(stateful, snapshot["layers"], strict=True):
        if isinstance(layer, Wrapper):
            layer._check_state(state)
    for layer in itertools.takewhile(lambda layer: not isinstance(layer, CopyOutputs), layers(env)):
        if not is_built_in(layer) and not isinstance(layer, Simulator):  # nothing has kept its observation
            raise TypeError(
                f"Put {type(layer).__name__} inside envwrap.wrap, or in `wrappers`, to restore through it."
            )


def restore(env: Env, snapshot: Snapshot) -> Any:
    """Check a snapshot, set every layer's state from it, and return the observation."""
    with exclusive_use(env):
        check_fit(env, snapshot)
        return restore_checked(env, snapshot)


def restore_checked(env: Any, snapshot: Snapshot) -> Any:
    """Set every layer's state from a snapshot that has passed `check_fit`, and return the observation."""
    for layer, (_, state) in zip(_stateful_layers(env, snapshot), snapshot["layers"], strict=True):
        if hasattr(layer, "load_state_dict") and _has_state_dict(layer):
            layer.load_state_dict(copy.deepcopy(state))
    if snapshot["attributes"]:
        write_attributes(_without_recorders(env), _undeclared(env, snapshot), snapshot["attributes"])
    env.unwrapped.np_random.bit_generator.state = snapshot["random"]
    for layer in reversed(list(layers(env))):
        if isinstance(layer, Wrapper):
            layer._after_restore(snapshot["ended"])
    return env._current_observation()
