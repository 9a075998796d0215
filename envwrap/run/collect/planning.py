"""Working out a collection's tasks, variations and settings from `collect`'s arguments."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from envwrap import registry
from envwrap.config import EnvConfig, resolve
from envwrap.core.checks import check_int
from envwrap.run.rollout import check_time_limit
from envwrap.wrappers.recipes import NoRecipeError

RANDOM_VARIATION = "random"
_REFUSED_OPTIONS = ("record", "record_every", "api")


def task_options(name: str, given: dict[str, Any], policy: object) -> tuple[dict[str, Any], EnvConfig]:
    """Return the keywords to give `make` for one task, and the same keywords checked and resolved."""
    task = registry.find_task(name)
    keywords = {option: value for option, value in given.items() if value is not None}
    for option in _REFUSED_OPTIONS:
        if option in keywords:
            raise ValueError(f"collect records by itself, in the Gymnasium API, so it takes no {option}.")
    required = task.demonstration_options if policy == "expert" else None
    for option, value in (required or {}).items():
        if keywords.setdefault(option, value) != value:
            raise ValueError(f"{name}'s demonstrations have {option}={value!r}, not {keywords[option]!r}.")
    resolved = resolve(task, keywords)
    check_time_limit(resolved)
    return keywords, resolved


def chosen_variations(options: EnvConfig, variations: int | str | None, offset: int) -> Sequence[int | None]:
    """Return the variations to collect, which are none if the offset lies past this task's last.

    None in the list leaves the choice to the task.
    """
    count, fixed = options.task.variation_count(options.task_options), options.task_options.get("variation")
    if fixed is not None and (variations is not None or offset):
        raise ValueError("Give either one variation, or variations and an offset.")
    if variations == RANDOM_VARIATION and offset:
        raise ValueError("Variations that are drawn at random have no offset.")
    if count is None or variations == RANDOM_VARIATION:
        return [] if offset else [None]
    if fixed is not None:
        return [check_int(f"{options.task.name}'s variation", fixed, 0, count - 1)]
    return range(count)[offset:][: None if variations is None else int(variations)]


def env_settings(options: EnvConfig, obs_stats: dict[str, Any] | None) -> dict[str, Any]:
    """Return the env's part of collect.json, which a resumed run must match.

    Options at their defaults are left out, so that a later envwrap with more options can resume.
    """
    try:
        recipe, defaults = options.recipe(), resolve(options.task, {}).recipe()
    except NoRecipeError as error:
        raise ValueError(f"These options cannot be noted for resuming: {error.args[0]}.") from None
    settings = {name: value for name, value in recipe.items() if value != defaults.get(name)}
    if options.task.is_users and "renderer" in options.given:  # its env may have another default
        settings["renderer"] = options.renderer
    if options.task.variation_count(options.task_options) is not None:
        settings.pop("variation", None)
    digest = None
    if obs_stats:
        numbers = np.array([obs_stats["mean"], obs_stats["var"]], float)
        digest = hashlib.sha256(numbers.tobytes()).hexdigest()[:16]
    return {"name": options.task.name, **settings, "record_obs": options.record_obs, "obs_stats": digest}
