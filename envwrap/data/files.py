"""Small helpers for files: atomic writes, listing folders, and safe names."""

import contextlib
import json
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envwrap.data.errors import error_context

PARTIAL_SUFFIX = ".partial"
NOT_DATA = ("README*", "LICEN[CS]E*", "*summary.json", "*normalization.npz")
"""Patterns for the files in a dataset's folder that a reader leaves out without a note."""


def partial_path(folder: Path) -> Path:
    """Return a new hidden name in a folder, for something that is still being written."""
    return folder / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to. It becomes `path` if the block raises no error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path.parent)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def list_visible(folder: Path, pattern: str = "*") -> list[Path]:
    """List a folder with numbers in numeric order, without the hidden files of editors and macOS."""

    def order(path: Path) -> list[int | str]:
        parts = re.split("([0-9]+)", str(path))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    found = folder.glob(pattern) if folder.is_dir() else ()
    return sorted((path for path in found if not path.name.startswith(".")), key=order)


def begins_with(path: Path, magic: bytes) -> bool:
    """Return whether `path` is a file that begins with these bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def read_json(path: Path) -> Any:
    with error_context(path):
        return json.loads(path.read_bytes())


def safe_name(text: str) -> str:
    """Return a dataset's own text as a name that is safe as one part of a path."""
    return re.sub(r"[^\w.-]|^\.|^$", "_", text, flags=re.ASCII)[:100]
