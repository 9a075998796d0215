"""Files that appear whole or not at all."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path


def partial_path(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden name to write to, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path.parent)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
