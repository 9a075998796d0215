"""The recipe that a layer was built by, kept on that layer."""

import copy
from typing import Any

_ATTRIBUTE = "_envwrap_recipe"


def set_recipe(layer: Any, recipe: dict[str, Any] | str) -> None:
    """Give the recipe of the stack up to this layer, or the reason why it has none."""
    setattr(layer, _ATTRIBUTE, copy.deepcopy(recipe))


def _stamp_of(layer: Any) -> dict[str, Any] | str:
    reason = f"its outermost layer, {type(layer).__name__}, was not put there by envwrap.make"
    found: dict[str, Any] | str = vars(layer).get(_ATTRIBUTE, reason)
    return found


def unwatched_recipe(layer: Any) -> dict[str, Any] | None:
    """Less the options that open a window, which neither a replay nor a restore should need. Not a copy."""
    found = _stamp_of(layer)
    if isinstance(found, str):
        return None
    return {
        name: value
        for name, value in found.items()
        if not (name == "headless" and not value) and not (name == "shared_memory" and value)
    }


def recipe_of(layer: Any) -> dict[str, Any]:
    found = _stamp_of(layer)
    if isinstance(found, str):
        raise ValueError(f"This env has no recipe: {found}.")
    return copy.deepcopy(found)
