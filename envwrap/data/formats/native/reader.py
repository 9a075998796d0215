"""Reading envwrap's own format."""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from envwrap.data.episode import Dataset, Episode
from envwrap.data.formats.native.columns import read_column
from envwrap.data.formats.native.encoding import key_of, unpack_state
from envwrap.data.formats.native.header import read_header


def read(folder: Path) -> Dataset:
    header = read_header(folder)
    files = sorted(path for path in folder.glob("*.h5") if not path.name.startswith("."))
    return Dataset(files, functools.partial(open_episode, header))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError) as error:
        raise OSError(f"{path} is damaged, or is not an envwrap episode: {error}") from error


def open_episode(header: dict[str, Any], path: Path) -> Episode:
    with _opened(path) as file:
        ends = bool(file.attrs["terminated"]), bool(file.attrs["truncated"])
        read_field = functools.partial(_read_field, header, path)
        return Episode(len(file["rewards"]), read_field, *ends, json.loads(file.attrs["meta"]))


def _read_field(header: dict[str, Any], path: Path, name: str) -> Any:
    with _opened(path) as file:
        if name not in file:
            return None
        if name == "start":
            return unpack_state(file["start"][()])
        space = {"observations": "observation_space", "actions": "action_space"}.get(name)
        return _read_tree(file[name], header[space] if space else {})


def _read_tree(node: Any, space: dict[str, Any]) -> Any:
    """HDF5 sorts names, so the space supplies their order."""
    if isinstance(node, h5py.Dataset):
        return read_column(node)
    parts = space.get("spaces", {})
    parts = {str(index): part for index, part in enumerate(parts)} if isinstance(parts, list) else parts
    entries = {key_of(name): child for name, child in node.items()}
    return {
        key: _read_tree(entries[key], parts.get(key, {})) for key in {**parts, **entries} if key in entries
    }
