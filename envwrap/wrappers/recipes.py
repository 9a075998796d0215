"""The recipe of a stack, kept on the stack's outermost layer."""

from typing import Any, NamedTuple

_ATTRIBUTE = "_envwrap_recipe"


class NoRecipeError(ValueError):
    """`make` cannot build this stack again from JSON. The argument says why."""

    def __str__(self) -> str:
        return f"This env has no recipe: {self.args[0]}."


class Recipe(NamedTuple):
    """The keywords with which `make` builds a stack again, as plain JSON values."""

    keywords: dict[str, Any]
    for_recordings: dict[str, Any]
    """The same without what suits only this machine, such as a window or a GPU."""
    ignored_by_snapshots: set[str]
    """The keywords that may differ between a snapshot's env and the env that it is restored into."""


def set_recipe(layer: object, recipe: Recipe | NoRecipeError) -> None:
    """Give a layer the recipe of the stack up to it, or the reason why there is none."""
    setattr(layer, _ATTRIBUTE, recipe)


def find_recipe(layer: object) -> Recipe | None:
    """Return the recipe of the stack up to a layer, or None. Do not change it: it is not a copy."""
    found = vars(layer).get(_ATTRIBUTE)
    return found if isinstance(found, Recipe) else None


def require_recipe(layer: object) -> Recipe:
    """Return the recipe of the stack up to a layer, or raise a NoRecipeError that says why there is none."""
    foreign = NoRecipeError(f"its outermost layer, {type(layer).__name__}, was not put there by envwrap.make")
    found: Recipe | NoRecipeError = vars(layer).get(_ATTRIBUTE, foreign)
    if isinstance(found, NoRecipeError):
        raise NoRecipeError(*found.args)
    return found
