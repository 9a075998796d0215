"""The state of a whole stack, layer by layer."""

import copy
import pickle
from typing import Any

import cloudpickle
import gymnasium

from envwrap.core.simulator import Env
from envwrap.wrappers.base import Wrapper, layers
from envwrap.wrappers.checked import Checked
from envwrap.wrappers.isolate import Isolate
from envwrap.wrappers.recipes import recipe_or_none

Snapshot = dict[str, Any]

_VERSION = 1
_NO_BEARING_ON_STATE = ("api", "render_size")
_NOT_STATE = (
    "env",
    "spec",
    "metadata",
    "render_mode",
    "_metadata",
    "_cached_spec",
    "_saved_kwargs",
    "_np_random",
)


def declares_state(env: Env) -> bool:
    """Whether every layer says what its state is. Otherwise it is taken to be the layer's attributes."""
    return all(getattr(layer, "declares_state", hasattr(layer, "state_dict")) for layer in layers(env))


def _read(layer: Any) -> dict[str, Any]:
    if hasattr(layer, "state_dict"):
        return copy.deepcopy(layer.state_dict())  # type: ignore[no-any-return]
    # Functions and other layers are how an env is built; copies would refer to a copy of the whole stack.
    attributes = {
        name: value
        for name, value in vars(layer).items()
        if name not in _NOT_STATE
        and not callable(value)
        and not isinstance(value, gymnasium.Space | gymnasium.Env)
    }
    try:
        return {"pickled": cloudpickle.dumps(attributes)}
    except (TypeError, ValueError, pickle.PicklingError) as error:
        raise TypeError(
            f"The state of {type(layer).__name__} cannot be copied ({error}). "
            "Give it state_dict() and load_state_dict(state) methods."
        ) from error


def _write(layer: Any, state: dict[str, Any]) -> None:
    if hasattr(layer, "load_state_dict"):
        layer.load_state_dict(copy.deepcopy(state))
    else:
        vars(layer).update(pickle.loads(state["pickled"]))


def _has_state(layer: Any) -> bool:
    # Isolate has nothing to give before its first reset.
    return isinstance(layer, Isolate) or not isinstance(layer, Wrapper) or bool(layer.state_dict())


def _identity(env: Env) -> dict[str, Any] | None:
    recipe = recipe_or_none(env)
    return recipe and {key: value for key, value in recipe.items() if key not in _NO_BEARING_ON_STATE}


def _kind(layer: Any) -> str:
    return str(getattr(layer, "state_name", type(layer).__name__))


def take(env: Env, ended: bool | None = None) -> Snapshot:
    if ended is None:
        guard = next((layer for layer in layers(env) if isinstance(layer, Checked)), None)
        if guard is None:
            raise TypeError("Snapshots need an env from envwrap.make or envwrap.wrap.")
        ended = guard.ended
    return {
        "version": _VERSION,
        "recipe": _identity(env),
        "ended": ended,
        "random": env.unwrapped.np_random.bit_generator.state,
        "layers": [[_kind(layer), _read(layer)] for layer in layers(env) if _has_state(layer)],
    }


def check_fit(env: Env, snapshot: Snapshot) -> None:
    if not isinstance(snapshot, dict) or "layers" not in snapshot:
        raise TypeError(f"Expected a value from envwrap.snapshot; got a {type(snapshot).__name__}.")
    if snapshot["version"] > _VERSION:
        raise ValueError("This snapshot is from a newer envwrap. Upgrade to restore it.")
    theirs, ours = snapshot["recipe"], _identity(env)
    # An option that only one side knows is newer than the snapshot, which then had its default.
    differences = (
        [f"{k}={theirs[k]!r}, not {ours[k]!r}" for k in theirs if k in ours and theirs[k] != ours[k]]
        if theirs and ours
        else []
    )
    if differences:
        raise ValueError(f"The snapshot is of another recipe: {'; '.join(differences)}.")
    kinds = [_kind(layer) for layer in layers(env) if _has_state(layer)]
    if kinds != [kind for kind, _ in snapshot["layers"]]:
        raise ValueError(
            f"The snapshot is of another stack: {[kind for kind, _ in snapshot['layers']]}, not {kinds}."
        )
    if not isinstance(env, Wrapper):
        raise TypeError(
            f"Put {type(env).__name__} inside envwrap.wrap, or in `wrappers`, to restore through it."
        )


def restore(env: Any, snapshot: Snapshot) -> Any:
    check_fit(env, snapshot)
    stateful = [layer for layer in layers(env) if _has_state(layer)]
    for layer, (_, state) in zip(stateful, snapshot["layers"], strict=True):
        _write(layer, state)
    env.unwrapped.np_random.bit_generator.state = snapshot["random"]
    for layer in reversed(list(layers(env))):
        if isinstance(layer, Wrapper):
            layer.resume(snapshot["ended"])
    return env.current_observation()
