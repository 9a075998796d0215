"""What the registries of tasks, wrappers and formats share."""

import functools
import importlib.metadata
import re


@functools.cache
def entry_points(kind: str) -> dict[str, str]:
    """Return each installed plug-in of the group `envwrap.<kind>` as "module:name", by its name."""
    return {point.name: point.value for point in importlib.metadata.entry_points(group=f"envwrap.{kind}")}


def check_new_name(name: str, is_built_in: bool) -> None:
    """Raise ValueError if a user cannot register anything under this name."""
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise ValueError(f"A name is made of letters, digits, '_', '.' and '-'; got {name!r}.")
    if is_built_in:
        raise ValueError(f"{name!r} is one of envwrap's own names.")
