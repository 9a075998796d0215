"""One task's folder in a collection: its settings, its ledger of attempts, and its episodes."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from envwrap.data.formats.envwrap_hdf5 import header
from envwrap.data.formats.envwrap_hdf5.reader import open_episode
from envwrap.run.replay.verify import is_from_first_release
from envwrap.run.scratch import EpisodeFiles, write_atomically

SETTINGS_FILE = "collect.json"
_VIDEO_FOLDER = "videos"
HIDDEN_FOLDER = ".collect"
_EPISODE_NAME = re.compile(r"(variation\d+_)?episode\d+")

LedgerEntry: TypeAlias = dict[str, Any]
"""A line of the ledger: `variation`, `attempt`, `seed`, `status`, and a `reason` or an `episode` number."""


def episode_name(variation: int | None, number: int) -> str:
    return f"episode{number:07}" if variation is None else f"variation{variation:04}_episode{number:07}"


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """Return a phrase for each setting that differs."""

    def shown(settings: dict[str, Any], name: str) -> str:
        return json.dumps(settings[name]) if name in settings else "the default"

    names = [name for name in stored | wanted if stored.get(name) != wanted.get(name)]
    return [f"{name} was {shown(stored, name)}, and is now {shown(wanted, name)}" for name in names]


def _check_not_a_file(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"Cannot collect into {folder}: it is a file.")


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make a folder and lock it for a `with` block. Two runs there would give two episodes one number."""
    import fcntl  # POSIX only

    _check_not_a_file(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(f"Another run is collecting into {folder}.") from None
        try:
            yield
        finally:
            (folder / ".lock").unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # they stay unless they are empty
                for path in made:
                    path.rmdir()


class CollectionFolder:
    """Writes one task's episodes so that a run can be killed at any point and then resumed.

    A kept episode is written under a hidden name, then noted in the ledger, and then given its visible name.
    Nothing on disk changes until an attempt is over, and nothing is deleted until one has been kept.
    """

    def __init__(self, folder: Path, settings: dict[str, Any], overwrite: bool) -> None:
        self.path, self._settings = folder, settings
        self._ledger = folder / HIDDEN_FOLDER / "attempts.jsonl"
        self._prepared, self._header = False, b""
        self._resumes = (folder / SETTINGS_FILE).is_file() and not overwrite
        self._replaces = overwrite and any(folder.glob("*.h5"))
        self._unwritten: list[LedgerEntry] = []  # failures that came before the first kept episode
        self.entries: dict[int | None, dict[int, LedgerEntry]] = {}
        """The attempts made so far, by variation and number."""
        _check_not_a_file(folder)
        if self._resumes:
            self._check_settings()
            self._read_ledger()
        elif not any((folder / name).is_file() for name in (SETTINGS_FILE, header.NAME)):
            if others := sorted(path.name for path in folder.glob("[!.]*")):
                raise FileExistsError(f"Cannot collect into {folder}: it holds something else ({others[0]}).")
        elif not overwrite:
            raise FileExistsError(f"{folder} holds a recording that is no collection. Use overwrite=True.")

    def _check_settings(self) -> None:
        """Raise ValueError if the folder was collected with other settings than this run's."""
        try:
            stored = dict(json.loads((self.path / SETTINGS_FILE).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.path / SETTINGS_FILE} is damaged: {error}") from error
        if self._settings.get("renderer") == "fast" and self._began_in_first_release():
            stored.setdefault("renderer", "fast")  # 0.1 did not note this choice
        if differences := _differences(stored, self._settings):
            raise ValueError(
                f"{self.path} was collected with other settings: {'; '.join(differences)}. "
                "Use another folder, or overwrite=True to start afresh."
            )

    def _began_in_first_release(self) -> bool:
        first = min(self.path.glob("*.h5"), default=None)
        return first is not None and is_from_first_release(open_episode(header.read_header(self.path), first))

    def _read_ledger(self) -> None:
        """Fill `entries` from the ledger, in which a later line replaces an earlier one.

        Two kinds of attempt are left out, so that they are made again: a kept one whose file has gone, and a
        crashed one that comes after the last episode.
        """
        lines = self._ledger.read_bytes().split(b"\n")[:-1] if self._ledger.exists() else []
        try:
            for entry in map(json.loads, lines):
                self.entries.setdefault(entry["variation"], {})[entry["attempt"]] = entry
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{self._ledger} is damaged: {error!r}") from error
        published = {path.stem for path in self.path.glob("*.h5")}
        hidden = {path.stem for path in self._ledger.parent.glob("*.h5")}
        for variation, entries in self.entries.items():
            last_published = max((i for i, entry in entries.items() if "episode" in entry), default=-1)
            for number, entry in list(entries.items()):
                if "episode" in entry and (name := episode_name(variation, entry["episode"])) in published:
                    published.remove(name)
                elif self._hidden_path(entry).stem in hidden:
                    entry.pop("episode", None)
                elif entry["status"] == "kept" or (entry["status"] == "crashed" and number > last_published):
                    del entries[number]
        if unlisted := sorted(filter(_EPISODE_NAME.fullmatch, published)):
            raise ValueError(
                f"Cannot resume in {self.path}: {self._ledger} does not list {unlisted[0]}.h5. "
                "Copy a collection together with its hidden files."
            )

    def _hidden_path(self, entry: LedgerEntry) -> Path:
        return self.path / HIDDEN_FOLDER / f"{entry['variation']}-{entry['attempt']}.h5"

    def _prepare(self) -> None:
        """Before the first write: tidy up after an interrupted run, or clear the folder for a new one."""
        if self._prepared:
            return
        if self._resumes:
            for path in (*self.path.glob(".*.partial"), *self._ledger.parent.glob(".*.partial")):
                path.unlink()
            if self._ledger.exists():
                with self._ledger.open("r+b") as file:  # a full disk or a kill may have torn the last line
                    file.truncate(file.read().rfind(b"\n") + 1)
        else:
            self._clear()
            write_atomically(self.path / SETTINGS_FILE, json.dumps(self._settings, indent=2).encode() + b"\n")
        self._ledger.parent.mkdir(exist_ok=True)
        self._prepared = True
        for entry in self._unwritten:
            self._append_to_ledger(entry)

    def _clear(self) -> None:
        """Delete the files that envwrap put here, except the settings, so that this can be repeated."""
        videos = [path for path in self.path.glob(f"{_VIDEO_FOLDER}/*") if _EPISODE_NAME.fullmatch(path.stem)]
        for path in (*self.path.glob("*.h5"), *videos, self.path / header.NAME):
            path.unlink(missing_ok=True)
        if self._ledger.parent.exists():
            shutil.rmtree(self._ledger.parent)

    def add(self, entry: LedgerEntry, files: EpisodeFiles) -> None:
        """Record a finished attempt. A kept episode stays hidden until its number is known."""
        if self._replaces and not self._prepared and not files.episode:
            self._unwritten.append(entry)
            return
        self._prepare()
        if files.header and files.header != self._header:
            self._check_header(files.header)
        for content, suffix in ((files.video, ".mp4"), (files.episode, ".h5")):
            if content:
                write_atomically(self._hidden_path(entry).with_suffix(suffix), content)
        self._append_to_ledger(entry)

    def _check_header(self, content: bytes) -> None:
        """Write the dataset's header if there is none, and raise ValueError if this one differs from it."""
        path = self.path / header.NAME
        if not path.exists():
            write_atomically(path, content)
        if header.read_header(self.path) != json.loads(content):
            raise ValueError(f"This episode has other spaces than those in {path}.")
        self._header = content

    def publish(self, entry: LedgerEntry) -> None:
        """Give a kept episode its visible name. The ledger is written first, so a kill loses nothing."""
        self._prepare()
        self._append_to_ledger(entry)
        name, hidden = episode_name(entry["variation"], entry["episode"]), self._hidden_path(entry)
        if hidden.with_suffix(".mp4").exists():
            (self.path / _VIDEO_FOLDER).mkdir(exist_ok=True)
            hidden.with_suffix(".mp4").replace(self.path / _VIDEO_FOLDER / f"{name}.mp4")
        hidden.replace(self.path / f"{name}.h5")

    def _append_to_ledger(self, entry: LedgerEntry) -> None:
        with self._ledger.open("a") as file:
            file.write(json.dumps(entry) + "\n")
