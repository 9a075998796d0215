"""A dataset's header: its format version and its spaces."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from envwrap.core.images import default_key
from envwrap.core.spaces import ARRAY_SPACES, Space, channel_axis
from envwrap.data.files import atomic_path, make_folder
from envwrap.data.lazy_arrays import AnyArray, Key, SpaceJson
from envwrap.data.moves import undo_killed_moves

NAME = "envwrap.json"
VERSION = 1


def _bound(values: AnyArray) -> Any:
    """Return a Box's bound for JSON: one number if all are equal, and None for infinity."""
    listed: Any = values.astype(object)
    listed[np.isinf(values)] = None
    return listed.flat[0] if values.size and (values == values.flat[0]).all() else listed.tolist()


def describe_space(space: Space) -> SpaceJson:
    """Return a space as JSON values. Raise ValueError if it cannot be recorded."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": {str(key): describe_space(part) for key, part in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [describe_space(part) for part in space]}
    if isinstance(space, spaces.Text):
        return {"type": "Text"}
    if not isinstance(space, ARRAY_SPACES):
        raise ValueError(f"A {type(space).__name__} space cannot be recorded; arrays and text can.")
    array = {"shape": list(space.shape or ()), "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", **array, **bounds, "channel_axis": channel_axis(space)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", **array}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", **array, "n": int(space.n), "start": int(space.start)}
    return {"type": "MultiDiscrete", **array, "n": space.nvec.tolist(), "start": space.start.tolist()}


def describe_spaces(observations: Space, actions: Space) -> dict[str, SpaceJson]:
    return {"observation_space": describe_space(observations), "action_space": describe_space(actions)}


def leaf_spaces(space: SpaceJson, parent: Key = ()) -> dict[Key, SpaceJson]:
    """Return the leaves of a described space by their keys, in order."""
    if "spaces" not in space:
        return {parent: space}
    parts = space["spaces"].items() if space["type"] == "Dict" else enumerate(space["spaces"])
    return {
        key: leaf for name, part in parts for key, leaf in leaf_spaces(part, (*parent, str(name))).items()
    }


def observation_entries(header: dict[str, Any]) -> dict[Key, SpaceJson]:
    """Return the space of each observation by the key that episodes have it under.

    An entry is an image if its `channel_axis` is there and is not None.
    """
    leaves = leaf_spaces(header["observation_space"]).items()
    return {key or (default_key(leaf.get("channel_axis")),): leaf for key, leaf in leaves}


def read_header(folder: Path) -> dict[str, Any]:
    """Return a recording's header. Raise ValueError if it is missing, damaged or too new."""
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


def create_or_check(folder: Path, observation_space: Space, action_space: Space) -> None:
    """Start a dataset in a new or empty folder, or check that the one there has these spaces."""
    described = describe_spaces(observation_space, action_space)
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"Cannot record to {folder}: it is a file.")
    try:
        make_folder(folder)
        tempfile.TemporaryFile(
            dir=folder, prefix="."
        ).close()  # or the first episode would find out, at its end
    except OSError as error:
        raise OSError(error.errno, f"Cannot record to {folder}: {error.strerror}") from None
    undo_killed_moves(folder)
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
