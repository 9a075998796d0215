"""Files that appear whole or not at all."""

import contextlib
import json
import os
import re
import secrets
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envwrap.data.errors import error_context


def partial_path(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.partial"


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Gives a hidden name to write to, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path.parent)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_with(owner: object, path: Path) -> "weakref.finalize[..., object]":
    """A file or folder goes when its owner does. A fork's copy of the owner leaves it alone."""
    return weakref.finalize(owner, _remove, path, os.getpid())


def _remove(path: Path, process: int) -> None:
    if os.getpid() != process:
        return
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def list_visible(folder: Path, pattern: str = "*") -> list[Path]:
    """In natural order, without the hidden files that editors and macOS leave."""

    def order(path: Path) -> list[int | str]:
        return [
            int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))
        ]

    found = folder.glob(pattern) if folder.is_dir() else ()
    return sorted((path for path in found if not path.name.startswith(".")), key=order)


def begins_with(path: Path, magic: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def read_json(path: Path) -> Any:
    with error_context(path):
        return json.loads(path.read_bytes())


def safe_name(text: str) -> str:
    """A dataset's own text, fit to be one part of a path."""
    return re.sub(r"[^\w.-]|^\.|^$", "_", text, flags=re.ASCII)[:100]
