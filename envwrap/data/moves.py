"""Moving several files into place as one step, which a kill or a power cut cannot split.

A hidden folder holds the new files, takes the old ones, and has a journal of the moves. It is called `MOVING`
only while the moves are made, and its journal is locked meanwhile. So whoever finds it unlocked knows that
its process was killed, and undoes the moves.
"""

import contextlib
import errno
import json
import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envwrap.core.interrupts import HeldInterrupts
from envwrap.data.errors import DatasetError, printable
from envwrap.data.files import MOVING, partial_path, sync, sync_tree
from envwrap.data.normalization import NORMALIZATION

_JOURNAL = "moves.json"


class Move(NamedTuple):
    """A file or folder that leaves its `place`, or if it `is_new`, goes there."""

    place: Path
    hidden: Path
    """Where it is otherwise, relative to the hidden folder."""
    is_new: bool


def refusal_error(path: Path) -> FileExistsError:
    """Return the error for something that is in the output's way, and that envwrap did not write."""
    return FileExistsError(
        f"Refusing to overwrite {path}: it is not part of a dataset. Move it, or choose another place."
    )


def _rename(source: Path, target: Path) -> None:
    """Move a file or folder to a free place, where it appears whole, even on another disk."""
    if os.path.lexists(target):
        raise refusal_error(target)
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        (there := partial_path(target.parent)).mkdir()
        try:
            if source.is_dir() and not source.is_symlink():
                shutil.copytree(source, there / target.name, symlinks=True)
            else:
                shutil.copy2(source, there / target.name, follow_symlinks=False)
            sync_tree(there)
            os.rename(there / target.name, target)
        finally:
            shutil.rmtree(there, ignore_errors=True)
        shutil.rmtree(source) if source.is_dir() and not source.is_symlink() else source.unlink()


def _stamp(path: Path) -> list[int]:
    """Return the total size of a file or of a folder's files, and when the last of them was changed."""
    found = [each.stat() for each in (path, *path.rglob("*")) if each.is_file()]
    return [sum(each.st_size for each in found), max((int(each.st_mtime) for each in found), default=0)]


@contextlib.contextmanager
def _locked(journal: Path) -> Iterator[None]:
    """Wait until no other process has this journal, and keep it for a `with` block."""
    import fcntl  # POSIX only

    with journal.open("r+b") as file:
        with contextlib.suppress(OSError):  # some clusters' file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _end(moving: Path, moves: Sequence[Move], retired: Path) -> None:
    """Make the moves final, by giving the hidden folder another name once they are on the disk."""
    for folder in {path.parent for move in moves for path in (move.place, moving / move.hidden)}:
        if folder.is_dir():
            sync(folder)
    os.rename(moving, retired)


def _undo(moving: Path, moves: Sequence[Move]) -> None:
    """Undo those of the moves that were made. If this is cut short too, it can be repeated."""
    for place, hidden, is_new in reversed(moves):
        if is_new and os.path.lexists(place) and not os.path.lexists(moving / hidden):
            _rename(place, moving / hidden)
        elif not is_new and os.path.lexists(moving / hidden):
            _rename(moving / hidden, place)


def move_all(folder: Path, moves: Sequence[Move]) -> None:
    """Make all the moves or none, in their order. The hidden `folder` then holds what is to be deleted."""
    home, moving = folder.parent, folder.with_name(MOVING)
    entries = [
        {
            "place": str(place.relative_to(home) if place.is_relative_to(home) else place),
            "hidden": str(hidden),
            "stamp": _stamp(folder / hidden) if is_new else None,
        }
        for place, hidden, is_new in moves
    ]
    (folder / _JOURNAL).write_text(json.dumps(entries))
    sync_tree(folder)
    with _locked(folder / _JOURNAL), HeldInterrupts():
        _begin(folder)
        try:
            sync(home)
            for place, hidden, is_new in moves:
                _rename(*((moving / hidden, place) if is_new else (place, moving / hidden)))
            _end(moving, moves, folder)
        except BaseException:
            with contextlib.suppress(OSError):  # then the journal stays, and the next to come tries again
                _undo(moving, moves)
                _end(moving, moves, folder)
            raise
        try:
            sync(home)
        except OSError as error:  # an error would say that the old files are still there
            warnings.warn(f"The new files in {home} may not survive a power cut: {error}", stacklevel=1)


def _begin(folder: Path) -> None:
    """Give a hidden folder the name `MOVING`, as soon as no other has it."""
    while True:
        try:
            return os.rename(folder, folder.with_name(MOVING))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
        _recover(folder.with_name(MOVING), None)


def undo_killed_moves(path: Path) -> None:
    """Put the old dataset back at `path`, if a process was killed while it replaced that.

    If such a process is still at work, wait for it.
    """
    real = Path(os.path.realpath(path))
    for home in dict.fromkeys((path, *path.parents, *real.parents)):
        if os.path.isfile(home / MOVING / _JOURNAL):
            _recover(home / MOVING, real)


def _recover(moving: Path, wanted: Path | None) -> None:
    """Undo a killed process's moves, if they touch `wanted`. Raise DatasetError if that is not safe."""
    try:
        folder = os.open(moving, os.O_RDONLY)
    except FileNotFoundError:  # its process has finished
        return
    try:
        if _undo_journal(moving, folder, wanted):
            message = f"A write in {moving.parent} was cut short, so what was there before is back."
            warnings.warn(printable(message), stacklevel=1)
    except (OSError, ValueError, KeyError, TypeError) as error:
        if _is_named(folder, moving):
            message = (
                f"A write in {moving.parent} was cut short, and cannot be undone ({error}). The old files "
                f"are in {moving / 'old'}. Take what you need, delete {moving}, and write the dataset again."
            )
            raise DatasetError(printable(message)) from error
    finally:
        os.close(folder)


def _is_named(folder: int, path: Path) -> bool:
    """Return whether an open folder is still at `path`. Its moves may have ended, and others begun."""
    with contextlib.suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(folder), path.stat())
    return False


def _undo_journal(moving: Path, folder: int, wanted: Path | None) -> bool:
    """Wait for an open folder's journal. If its moves were left half made, undo them and return True."""
    entries = json.loads((moving / _JOURNAL).read_bytes())
    moves = [
        Move(moving.parent / each["place"], Path(each["hidden"]), bool(each["stamp"])) for each in entries
    ]
    places = (move.place.parent.resolve() / move.place.name for move in moves)
    if wanted and not any(place.is_relative_to(wanted) or wanted.is_relative_to(place) for place in places):
        return False
    with _locked(moving / _JOURNAL), HeldInterrupts():
        if not _is_named(folder, moving):
            return False
        if os.fstat(folder).st_uid != os.geteuid():
            raise ValueError("it was another user's")
        for move, entry in zip(moves, entries, strict=True):
            _check_undoable(moving, move, entry["stamp"])
        for move, entry in zip(moves[::-1], entries[::-1], strict=True):
            _check_undoable(moving, move, entry["stamp"])  # again, as a link may have moved into its path
            _undo(moving, [move])
        _end(moving, moves, retired := partial_path(moving.parent))
    shutil.rmtree(retired, ignore_errors=True)
    return True


def _check_undoable(moving: Path, move: Move, stamp: list[int] | None) -> None:
    """Raise ValueError if undoing a move would reach outside the dataset's folder, or lose later work.

    A journal may have come with a download.
    """
    home, (place, hidden, is_new) = moving.parent.resolve(), move
    dataset = place.with_name(place.name.removesuffix(f".{NORMALIZATION}"))
    is_own_ranges = dataset != place and dataset.resolve() == home  # these may lie beside the folder
    is_inside = place.name != ".." and place.parent.resolve().is_relative_to(home)
    is_hidden = hidden.name != ".." and (moving / hidden).parent.resolve().is_relative_to(home / MOVING)
    if not is_hidden or not (is_inside or is_own_ranges):
        raise ValueError(f"{place} lies outside {home}")
    if is_new and os.path.lexists(place) and not os.path.lexists(moving / hidden) and _stamp(place) != stamp:
        raise ValueError(f"{place} has changed since")
