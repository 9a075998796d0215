"""Telling a recording's episodes from other files whose names end in .h5."""

import contextlib
import re
from pathlib import Path

import h5py

from envwrap.data.errors import is_lfs_pointer
from envwrap.data.files import begins_with
from envwrap.data.formats.shared.hdf5 import MAGIC, open_file

NUMBERED = re.compile("(?:(variation[0-9]{4})_)?(?:episode([0-9]{7})|([0-9]{8}))")  # by collect or convert
_TIMED = re.compile(r"[0-9]{8}T[0-9]{6}\.[0-9]{6}-[0-9a-f]{8}")  # by a recorder
_MOST_STRAYS = 100  # more files with other names are renamed episodes, and opening them all would be slow


def open_episode_file(path: Path) -> h5py.File:
    """Open an episode to read, without a lock unless this process has it open with one."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
    return open_file(path)  # HDF5 demands the settings with which plain h5py has opened it


def h5_files(folder: Path) -> list[Path]:
    """Return the visible files that end in .h5, in order."""
    return sorted(path for path in folder.glob("[!.]*.h5") if not path.is_dir())


def _has_own_name(path: Path) -> bool:
    return bool(NUMBERED.fullmatch(path.stem) or _TIMED.fullmatch(path.stem))


def _holds_an_episode(path: Path) -> bool | None:
    """Return whether a file's content is an episode, or None if it is damaged or unreadable."""
    with contextlib.suppress(OSError), open_episode_file(path) as file:
        return "meta" in file.attrs and ("steps" in file.attrs or "rewards" in file)
    with contextlib.suppress(OSError):
        if path.stat().st_size and not begins_with(path, MAGIC) and not is_lfs_pointer(path):
            return False
    return None


def is_own_episode(path: Path) -> bool:
    """Return whether envwrap wrote a file: it is an episode, or is damaged and has an episode's name."""
    return bool(_holds_an_episode(path) or (_has_own_name(path) and not _is_sound(path)))


def _is_sound(path: Path) -> bool:
    with contextlib.suppress(OSError), open_episode_file(path):
        return True
    return False


def episodes_and_strays(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return a recording's episodes, damaged ones included, and its other .h5 files, such as weights."""
    files = h5_files(folder)
    doubtful = [path for path in files if not _has_own_name(path)]
    if len(doubtful) > _MOST_STRAYS:
        return files, []
    strays = [path for path in doubtful if _holds_an_episode(path) is False]
    return [path for path in files if path not in strays], strays


def episode_files(folder: Path) -> list[Path]:
    """Return a recording's finished episodes, in order."""
    return episodes_and_strays(folder)[0]
