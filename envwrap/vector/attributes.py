"""Reading and setting one env's attributes by name. A name may be dotted, as "physics.model.opt.gravity"."""

import copy
import functools
import pickle
from collections.abc import Callable, Hashable
from typing import Any

import cloudpickle
import gymnasium

from envwrap.core.simulator import Env, Simulator
from envwrap.vector.state_arrays import find_state_array, own_row, set_own_row
from envwrap.wrappers.base import layers


def fingerprint(value: object) -> Hashable:
    """Return a key that two values share only if either can stand for the other."""
    try:
        return bytes(cloudpickle.dumps(value))
    except (TypeError, ValueError, pickle.PicklingError):
        return id(value)


def _is_on_threads(value: object) -> bool:
    """Return whether a value is the backend of a batch. `as_single` gives such a one's current env."""
    return isinstance(value, Simulator) and bool(value.batch.shape)


def _batch_holding(env: Env, name: str) -> Any:
    """Return the backend if it is on threads, and the attribute is its single envs' and no wrapper's."""
    *wrappers, backend = layers(env)
    if _is_on_threads(backend) and backend.is_single_attribute(name):
        # Every wrapper passes `physics` on.
        return backend if name == "physics" or not any(hasattr(each, name) for each in wrappers) else None
    return None


def _split(env: Env, name: str) -> tuple[Env, str, list[str]]:
    """Return the layer at which the search for a name begins, its attribute, and the names after that.

    A name may begin with the way to a layer, as "unwrapped.task" does.
    """
    first, *rest = name.split(".")
    while (
        rest
        and not _batch_holding(env, first)
        and isinstance(inner := env.get_wrapper_attr(first), gymnasium.Env)
    ):
        env, (first, *rest) = inner, rest
    return env, first, rest


def _use_attribute(env: Env, name: str, use: Callable[[Any], Any]) -> Any:
    """Return `use(attribute)`. On threads, that gets the live attribute, and its result is copied."""
    layer, first, rest = _split(env, name)
    if batch := _batch_holding(layer, first):
        with batch.as_single() as single:
            return copy.deepcopy(use(functools.reduce(getattr, [first, *rest], single)))
    if (state := find_state_array(layer, first)) and state[0].env_batch.shape:
        return copy.deepcopy(use(functools.reduce(getattr, rest, own_row(*state))))
    found = functools.reduce(getattr, rest, layer.get_wrapper_attr(first))
    if _is_on_threads(found):  # as "unwrapped" is, which stands for all the envs
        with found.as_single() as single:
            return copy.deepcopy(use(single))
    return use(found)


def get_attribute(env: Env, name: str) -> Any:
    """Return an attribute of the outermost layer that has it, or raise AttributeError."""
    return _use_attribute(env, name, lambda found: found)


def call_attribute(env: Env, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a method of an env or of one of its wrappers. Return an attribute that is not callable."""
    return _use_attribute(env, name, lambda found: found(*args, **kwargs) if callable(found) else found)


def has_attribute(env: Env, name: str) -> bool:
    """Return whether any layer has an attribute. A dotted name that leads nowhere raises AttributeError."""
    return bool(_use_attribute(env, name, lambda _: True)) if "." in name else env.has_wrapper_attr(name)


def is_inside_wrappers_object(env: Env, name: str) -> bool:
    """Return whether a dotted name leads into an object that a wrapper holds."""
    layer, first, rest = _split(env, name)
    return bool(rest) and any(first in vars(wrapper) for wrapper in list(layers(layer))[:-1])


def set_attribute(env: Env, name: str, value: object) -> None:
    """Set an attribute of the outermost layer that has it. If none has, a user's env gets it."""
    layer, first, rest = _split(env, name)
    if rest and (batch := _batch_holding(layer, first)):
        with batch.as_single(".".join([first, *rest])) as single:
            _set_inside(single, first, rest, copy.deepcopy(value))
    elif rest:
        _set_inside(layer, first, rest, value)
    elif state := find_state_array(layer, first):
        set_own_row(state[0], first, state[1], value)
    elif not layer.set_wrapper_attr(first, value, force=False):
        setattr(env if isinstance(env.unwrapped, Simulator) else env.unwrapped, first, value)


def _set_inside(layer: Env, first: str, rest: list[str], value: object) -> None:
    """Set an attribute of an object that a layer gives. Raise AttributeError if that was only a copy."""
    name = ".".join([first, *rest])
    owner = functools.reduce(getattr, rest[:-1], layer.get_wrapper_attr(first))
    setattr(owner, rest[-1], value)
    edited, now = getattr(owner, rest[-1]), get_attribute(layer, name)
    if now is not edited and fingerprint(now) != fingerprint(edited):
        raise AttributeError(f"{name} cannot be set, since the env gives only a copy of what holds it.")
