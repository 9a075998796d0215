"""The tasks that a name, a pattern or a list stands for, in `collect` and `evaluate`."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from envwrap import registry
from envwrap.core.checks import unknown_name_error

_PATTERN = re.compile(r"[*?\[]")


def is_one_task(name: str | Sequence[str]) -> bool:
    """Return whether `name` is one plain name. A list or a pattern gets a folder for each of its tasks."""
    return isinstance(name, str) and not _PATTERN.search(name)


def task_names(name: str | Sequence[str]) -> list[str]:
    """Return each task's name once, in the order given. A pattern's matches are sorted."""
    found = []
    for entry in name if isinstance(name, Iterable) and not isinstance(name, str) else [name]:
        if isinstance(entry, str) and _PATTERN.search(entry):
            candidates = registry.names(_PATTERN.split(entry)[0])  # only a prefix lists Gymnasium's ids
            if not (matches := [known for known in candidates if fnmatch.fnmatchcase(known, entry)]):
                raise unknown_name_error("tasks", entry, registry.names())
            found += matches
        else:
            found.append(registry.find_task(entry).name)
    if not found:
        raise ValueError("Name at least one task.")
    return list(dict.fromkeys(found))
