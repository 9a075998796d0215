"""Small helpers for files: atomic writes that survive a power cut, listing folders, and safe names."""

import contextlib
import errno
import json
import os
import re
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from envwrap.data.errors import DatasetError, error_context

PARTIAL_SUFFIX = ".partial"
MOVING = ".envwrap-moving"
"""The name of a hidden folder while its files are being moved into place: see `moves`."""
_HIDDEN = re.compile(f"{re.escape(PARTIAL_SUFFIX)}|{re.escape(MOVING)}")
NOT_DATA = ("README*", "LICEN[CS]E*", "*summary.json", "*normalization.npz")
"""Patterns for the files in a dataset's folder that a reader leaves out without a note."""
_SYNC_THREADS = 16  # a file system commits the syncs that wait together

scratch_folders: set[Path] = set()
"""Folders whose files need not survive a power cut, and so are not synced."""


def partial_path(folder: Path) -> Path:
    """Return a new hidden name in a folder, for something that is still being written."""
    return folder / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk.

    This is also where a network file system reports a failed write.
    """
    if path in scratch_folders or path.parent in scratch_folders:
        return
    with contextlib.suppress(PermissionError):  # a folder may be writable, and yet not readable
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # this file system cannot
                raise
        finally:
            os.close(descriptor)


def sync_tree(folder: Path) -> None:
    """Sync a folder and all that it holds."""
    with ThreadPoolExecutor(_SYNC_THREADS, "envwrap-sync") as threads:
        for parent, _, names in os.walk(folder):
            paths = [Path(parent, name) for name in (*names, "")]
            list((threads.map if len(paths) > _SYNC_THREADS else map)(sync, paths))


def make_folder(folder: Path) -> None:
    """Create a folder and its parents, if they are missing, so that they survive a power cut."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync(path.parent)


@contextlib.contextmanager
def atomic_path(path: Path, only_writes: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write to. It is synced and becomes `path` if the block raises no error.

    If the block `only_writes`, and runs no code of the user's, its OSError is taken for a failed write.
    """
    make_folder(path.parent)
    partial = partial_path(path.parent)
    try:
        with write_errors(path) if only_writes else contextlib.nullcontext():
            yield partial
        with write_errors(path):
            sync(partial)
            partial.replace(path)
            sync(path.parent)
    finally:
        with contextlib.suppress(OSError):  # it is gone, or this would hide the first error
            partial.unlink()


@contextlib.contextmanager
def write_errors(what: object) -> Iterator[None]:
    """Make a failed write in the block one OSError that names `what`, with the same `errno`.

    The system's own message names a hidden file, or none. An error that names another file is left as it is.
    """
    try:
        yield
    except OSError as error:
        names_a_file = error.filename is not None and not _HIDDEN.search(f"{error.filename}{error.filename2}")
        if isinstance(error, DatasetError) or not error.errno or names_a_file:
            raise
        raise OSError(error.errno, f"Could not write {what}: {os.strerror(error.errno)}") from None


def list_visible(folder: Path, pattern: str = "*") -> list[Path]:
    """List a folder with numbers in numeric order, without the hidden files of editors and macOS."""

    def order(path: Path) -> list[int | str]:
        parts = re.split("([0-9]+)", str(path))
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    found = folder.glob(pattern) if folder.is_dir() else ()
    return sorted((path for path in found if not path.name.startswith(".")), key=order)


def list_files(folder: Path, pattern: str = "*") -> list[Path]:
    """As `list_visible`, but without subfolders, whatever their names end in."""
    return [path for path in list_visible(folder, pattern) if not path.is_dir()]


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
