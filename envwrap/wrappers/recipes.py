"""The recipe that a layer was built by, kept on that layer."""

import copy
from typing import Any

_ATTRIBUTE = "_envwrap_recipe"


def stamp(layer: Any, recipe: dict[str, Any] | str) -> None:
    """Give the recipe of the stack up to this layer, or the reason why it has none."""
    setattr(layer, _ATTRIBUTE, copy.deepcopy(recipe))


def _stamp_of(layer: Any) -> dict[str, Any] | str:
    reason = f"its outermost layer, {type(layer).__name__}, was not put there by envwrap.make"
    found: dict[str, Any] | str = vars(layer).get(_ATTRIBUTE, reason)
    return copy.deepcopy(found)


def recipe_or_none(layer: Any) -> dict[str, Any] | None:
    found = _stamp_of(layer)
    return None if isinstance(found, str) else found


def recipe_of(layer: Any) -> dict[str, Any]:
    found = _stamp_of(layer)
    if isinstance(found, str):
        raise ValueError(f"This env has no recipe: {found}.")
    return found
