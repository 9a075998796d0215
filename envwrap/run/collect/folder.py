"""One task's folder in a collection: its settings, its ledger of attempts, and its episodes."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from envwrap.core.interrupts import HeldInterrupts
from envwrap.data.conversion.staging import Stage
from envwrap.data.files import make_folder, read_json, sync, write_errors
from envwrap.data.formats.envwrap_hdf5 import header, listing
from envwrap.data.formats.envwrap_hdf5.reader import open_episode
from envwrap.data.moves import refusal_error, undo_killed_moves
from envwrap.run.replay.verify import is_from_first_release
from envwrap.run.scratch import EpisodeFiles, write_atomically

SETTINGS_FILE = "collect.json"
_VIDEO_FOLDER = "videos"
HIDDEN_FOLDER = ".collect"
_EPISODE_NAME = re.compile(r"(variation[0-9]{4,}_)?episode[0-9]{7}")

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


def _holds_episodes_or_settings(folder: Path) -> bool:
    """Return whether envwrap has recorded or collected in a folder. Others may write a collect.json."""
    if (folder / header.NAME).is_file():
        return True
    with contextlib.suppress(OSError, TypeError):
        return {"policy", "seed", "format"} <= set(read_json(folder / SETTINGS_FILE))
    return False


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Make a folder and lock it for a `with` block. Two runs there would give two episodes one number."""
    import fcntl  # POSIX only

    _check_not_a_file(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    make_folder(folder)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BlockingIOError(f"Another run is collecting into {folder}.") from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # the folders stay unless they are empty
                (folder / ".lock").unlink(missing_ok=True)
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
        undo_killed_moves(folder)
        self._resumes = (folder / SETTINGS_FILE).is_file() and not overwrite
        self._replaces = not self._resumes and (any(folder.glob("[!.]*")) or self._ledger.parent.exists())
        self._unwritten: list[LedgerEntry] = []  # failures that came before the first kept episode
        self.entries: dict[int | None, dict[int, LedgerEntry]] = {}
        """The attempts made so far, by variation and number."""
        _check_not_a_file(folder)
        if self._resumes:
            self._check_settings()
            self._read_ledger()
        elif not _holds_episodes_or_settings(folder):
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
        first = min(listing.episode_files(self.path), default=None)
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
        published = {path.stem for path in listing.h5_files(self.path)}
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
        """Before the first write: tidy up after an interrupted run, or write a new one's settings."""
        if self._prepared:
            return
        if self._resumes:
            for path in (*self.path.glob(".*.partial"), *self._ledger.parent.glob(".*.partial")):
                if path.is_file():  # a folder may be a conversion's that is under way
                    path.unlink()
            if self._ledger.exists():
                with self._ledger.open("r+b") as file:  # a full disk or a kill may have torn the last line
                    file.truncate(file.read().rfind(b"\n") + 1)
        else:
            write_atomically(self.path / SETTINGS_FILE, json.dumps(self._settings, indent=2).encode() + b"\n")
        make_folder(self._ledger.parent)
        self._prepared = True

    def _own_files(self) -> list[Path]:
        """Return what envwrap has put into the folder."""
        videos = self.path.glob(f"{_VIDEO_FOLDER}/*.mp4")
        return [
            *filter(listing.is_own_episode, listing.h5_files(self.path)),
            *(path for path in videos if _EPISODE_NAME.fullmatch(path.stem) and path.is_file()),
            *filter(Path.exists, (self.path / header.NAME, self.path / SETTINGS_FILE, self._ledger.parent)),
        ]

    def _replace(self, entry: LedgerEntry, files: EpisodeFiles) -> None:
        """Begin the new collection in a hidden folder, and exchange the old files for it in one step."""
        with contextlib.closing(Stage(self.path)) as stage:
            new = CollectionFolder(stage.path(self.path), self._settings, overwrite=False)
            for failure in self._unwritten:
                new.add(failure, EpisodeFiles())
            new.add(entry, files)
            stage.publish(self._own_files(), [self.path])
        self._prepared = True

    def add(self, entry: LedgerEntry, files: EpisodeFiles) -> None:
        """Record a finished attempt. A kept episode stays hidden until its number is known."""
        with HeldInterrupts(), write_errors(f"in {self.path}"):
            if self._replaces and not self._prepared:
                if files.episode or not listing.h5_files(self.path):
                    self._replace(entry, files)
                else:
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
        name, hidden = episode_name(entry["variation"], entry["episode"]), self._hidden_path(entry)
        with HeldInterrupts(), write_errors(f"in {self.path}"):
            self._prepare()
            if os.path.lexists(visible := self.path / f"{name}.h5"):
                raise refusal_error(visible)
            self._append_to_ledger(entry)
            sync(self._ledger)
            sync(self._ledger.parent)
            if hidden.with_suffix(".mp4").exists():
                make_folder(self.path / _VIDEO_FOLDER)
                hidden.with_suffix(".mp4").replace(self.path / _VIDEO_FOLDER / f"{name}.mp4")
                sync(self.path / _VIDEO_FOLDER)
            hidden.replace(visible)
            sync(self.path)

    def _append_to_ledger(self, entry: LedgerEntry) -> None:
        with self._ledger.open("a") as file:
            file.write(json.dumps(entry) + "\n")
