"""Resuming a collection that began before one of its task's defaults changed."""

import json
from pathlib import Path
from typing import Any

from envwrap.config import EnvConfig
from envwrap.run.collect.folder import SETTINGS_FILE


def _stored_settings(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / SETTINGS_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):  # `CollectionFolder` says what is wrong, if anything
        return None


def settle_changed_defaults(
    config: EnvConfig, keywords: dict[str, Any], settings: dict[str, Any], folder: Path, overwrite: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return `make`'s keywords and the collection's settings, with the task's `changed_defaults` settled.

    A new collection notes each of those options. One that does not note it goes on with the earlier value,
    so that all its episodes are alike. It is a ValueError to ask for another value there.
    """
    keywords, settings = dict(keywords), dict(settings)
    for name, (earlier, present) in config.task.changed_defaults.items():
        given, stored = config.task_options.get(name), None if overwrite else _stored_settings(folder)
        if stored is None or name in stored:
            settings[name] = present if given is None else given
        elif given in (None, earlier):
            keywords[name] = earlier
            settings.pop(name, None)
        else:
            raise ValueError(
                f"An earlier envwrap began {folder}, as with {name}={earlier!r}, so it cannot go on with "
                f"{name}={given!r}. Use another folder, or overwrite=True to start afresh."
            )
    return keywords, settings
