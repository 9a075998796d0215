"""The arrays in which a wrapper keeps a row for each env. `get_attr` and `set_attr` take one env's row."""

import dis
import functools
import inspect
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envwrap.core.simulator import Env, layers
from envwrap.wrappers.base import Wrapper


def find_state_array(env: Env, name: str) -> tuple[Wrapper, NDArray[Any]] | None:
    """Return the outermost layer that has an attribute, and its value, if that has each env's state.

    The shape alone cannot tell: six envs may share six weights. So the wrapper must also index it by env.
    """
    owner = next((layer for layer in layers(env) if name in vars(layer) or hasattr(type(layer), name)), None)
    if not isinstance(owner, Wrapper) or not isinstance(array := vars(owner).get(name), np.ndarray):
        return None
    leading = owner.env_batch.shape
    kind: type = type(owner)
    is_state = array.shape[: len(leading)] == leading and name in _indexed_by_env(kind)
    return (owner, array) if is_state else None


def set_own_row(owner: Wrapper, name: str, array: NDArray[Any], value: Any) -> None:
    """Set the current env's part of a state array. In a batch, `value` may also have the rows of all envs."""
    env_id, given = owner.env_batch.env_ids, np.asarray(value)
    if not owner.env_batch.shape and (given.ndim or not np.can_cast(given.dtype, array.dtype, "same_kind")):
        setattr(owner, name, np.array(given))  # it has the array to itself, so the shape and type may change
        return
    try:
        row = given[env_id] if given.shape == array.shape else given
        np.copyto(own_row(owner, array), row, casting="same_kind")
    except (TypeError, ValueError) as error:
        shape = own_row(owner, array).shape
        raise ValueError(f"Each env's {name} is {array.dtype} of shape {shape}; got {value!r}.") from error


def own_row(owner: Wrapper, array: NDArray[Any]) -> NDArray[Any]:
    """Return a view of the current env's part of a state array."""
    return array[owner.env_batch.env_ids, ...] if owner.env_batch.shape else array


@functools.cache
def _indexed_by_env(kind: type) -> frozenset[str]:
    """Return the attributes `x` for which a class's methods have `self.x[...]`, with env ids in the index."""
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    functions = [getattr(member, "fget", member) for member in members]  # a property's too
    codes = [inspect.unwrap(function).__code__ for function in functions if inspect.isfunction(function)]
    found: set[str] = set()
    for code in codes:
        found.update(_indexed_in(code, {"env_id", "env_ids"}))
    return frozenset(found)


def _indexed_in(code: CodeType, id_names: set[object]) -> Iterator[str]:
    """Yield the attributes that a function indexes by one of `id_names`, or by a variable set from one."""
    steps, id_names = list(dis.get_instructions(code)), set(id_names)
    for before, step in itertools.pairwise(steps):
        if step.opname in ("STORE_FAST", "STORE_DEREF") and before.argval == "env_ids":
            id_names.add(step.argval)  # as in `ids = batch.env_ids`
    for at, step in enumerate(steps):
        if step.argval == "each":  # as in `for i, row in batch.each()`
            id_names.update(next(([_names(s)[0]] for s in steps[at:] if s.opname.startswith("STORE_")), []))
        if "SUBSCR" in step.opname or step.argrepr == "[]":
            # `self.x` is the last attribute that begins where the subscript does. The index follows it.
            loads = [
                i for i in range(at) if steps[i].opname == "LOAD_ATTR" and _start(steps[i]) == _start(step)
            ]
            if loads and any(id_names.intersection(_names(each)) for each in steps[loads[-1] + 1 : at]):
                yield steps[loads[-1]].argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _indexed_in(inner, id_names)


def _names(step: dis.Instruction) -> tuple[object, ...]:
    """Return the names that an instruction uses. From Python 3.13, one may have two."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _start(step: dis.Instruction) -> tuple[object, ...]:
    return (step.positions.lineno, step.positions.col_offset) if step.positions else ()
