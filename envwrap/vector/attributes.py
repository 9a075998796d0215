"""Reading and setting one env's attributes by name. A name may be dotted, as "physics.model.opt.gravity"."""

import functools
import pickle
from collections.abc import Hashable
from typing import Any

import cloudpickle
import gymnasium

from envwrap.core.simulator import Env, Simulator
from envwrap.wrappers.base import layers


def fingerprint(value: object) -> Hashable:
    """Return a key that two values share only if either can stand for the other."""
    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, ValueError, pickle.PicklingError):
        return id(value)


def _split(env: Env, name: str) -> tuple[Env, str, list[str]]:
    """Return the layer at which the search for a name begins, its attribute, and the names after that.

    A name may begin with the way to a layer, as "unwrapped.task" does.
    """
    first, *rest = name.split(".")
    while rest and isinstance(inner := env.get_wrapper_attr(first), gymnasium.Env):
        env, (first, *rest) = inner, rest
    return env, first, rest


def get_attribute(env: Env, name: str) -> Any:
    """Return an attribute of the outermost layer that has it, or raise AttributeError."""
    layer, first, rest = _split(env, name)
    return functools.reduce(getattr, rest, layer.get_wrapper_attr(first))


def call_attribute(env: Env, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a method of an env or of one of its wrappers. Return an attribute that is not callable."""
    found = get_attribute(env, name)
    return found(*args, **kwargs) if callable(found) else found


def has_attribute(env: Env, name: str) -> bool:
    """Return whether any layer has an attribute. A dotted name that leads nowhere raises AttributeError."""
    if "." not in name:
        return env.has_wrapper_attr(name)
    get_attribute(env, name)
    return True


def is_inside_wrappers_object(env: Env, name: str) -> bool:
    """Return whether a dotted name leads into an object that a wrapper holds."""
    layer, first, rest = _split(env, name)
    return bool(rest) and any(first in vars(wrapper) for wrapper in list(layers(layer))[:-1])


def set_attribute(env: Env, name: str, value: object) -> None:
    """Set an attribute of the outermost layer that has it. If none has, a user's env gets it."""
    layer, first, rest = _split(env, name)
    if rest:
        _set_inside(layer, first, rest, value)
    elif not layer.set_wrapper_attr(first, value, force=False):
        setattr(env if isinstance(env.unwrapped, Simulator) else env.unwrapped, first, value)


def _set_inside(layer: Env, first: str, rest: list[str], value: object) -> None:
    """Set an attribute of an object that a layer gives. If that is a copy, the layer must take it back."""
    whole, name = layer.get_wrapper_attr(first), ".".join([first, *rest])
    owner = functools.reduce(getattr, rest[:-1], whole)
    setattr(owner, rest[-1], value)

    def took_effect() -> bool:
        edited, now = getattr(owner, rest[-1]), get_attribute(layer, name)
        return now is edited or fingerprint(now) == fingerprint(edited)

    if layer.get_wrapper_attr(first) is whole and took_effect():
        return
    refusal = AttributeError(f"{name} cannot be set, since the env gives only a copy of what holds it.")
    # Wrappers pass `physics` on for reading alone.
    holder = layer.unwrapped if layer.unwrapped.has_wrapper_attr(first) else layer
    try:
        holder.set_wrapper_attr(first, whole)
    except AttributeError as error:
        raise refusal from error
    if not took_effect():
        raise refusal
