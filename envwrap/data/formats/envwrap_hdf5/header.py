"""A dataset's header: its format version and its spaces."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.spaces import ARRAY_SPACES, Space, channel_axis
from envwrap.data.files import atomic_path

NAME = "envwrap.json"
VERSION = 1


def _bound(values: Any) -> Any:
    """One number if all are equal. JSON has no infinity, so that is null."""
    listed: Any = np.where(np.isinf(values), None, values.astype(object))
    return listed.flat[0] if values.size and (values == values.flat[0]).all() else listed.tolist()


def describe(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {str(key): describe(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe(part) for part in space]}
    if isinstance(space, spaces.Text):
        return {"type": "Text"}
    if not isinstance(space, ARRAY_SPACES):
        raise ValueError(f"A {type(space).__name__} space cannot be recorded; arrays and text can.")
    array = {"shape": list(space.shape or ()), "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return {
            "type": "Box",
            **array,
            "low": _bound(space.low),
            "high": _bound(space.high),
            "channel_axis": channel_axis(space),
        }
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", **array}
    kind, counts = (
        ("Discrete", space.n) if isinstance(space, spaces.Discrete) else ("MultiDiscrete", space.nvec)
    )
    return {"type": kind, **array, "n": counts.tolist(), "start": space.start.tolist()}


def read_header(folder: Path) -> dict[str, Any]:
    if not (folder / NAME).is_file():
        raise ValueError(f"{folder} is not an envwrap dataset: it has no {NAME}.")
    try:
        header: dict[str, Any] = json.loads((folder / NAME).read_bytes())
        version = int(header["version"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{folder / NAME} is damaged: {error!r}") from error
    if version > VERSION:
        raise ValueError(
            f"{folder} is in format version {version}, from a newer envwrap; this one reads up to {VERSION}. "
            "Upgrade envwrap."
        )
    return header


def write_header(folder: Path, entries: dict[str, Any]) -> None:
    with atomic_path(folder / NAME) as partial:
        partial.write_text(json.dumps({"format": "envwrap", "version": VERSION, **entries}) + "\n")


def claim(folder: Path, observation_space: Space, action_space: Space) -> None:
    """Start a dataset in a new or empty folder, or make sure that the one there has these spaces."""
    described = {"observation_space": describe(observation_space), "action_space": describe(action_space)}
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"Cannot record to {folder}: it is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    others = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    if not (folder / NAME).exists():
        if others:
            raise FileExistsError(f"Cannot record to {folder}: it holds something else ({others[0]}).")
        write_header(folder, described)
    header = read_header(folder)
    for name, ours in described.items():
        if header.get(name) != ours:
            raise ValueError(
                f"Cannot record to {folder}: its {name} is {header.get(name)}; this env's is {ours}."
            )
