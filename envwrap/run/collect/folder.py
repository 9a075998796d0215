"""One task's folder in a collection: its settings, its record of attempts, and its files."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from envwrap.data.formats.envwrap_hdf5 import header
from envwrap.run.scratch import Files, write_whole

SETTINGS = "collect.json"
VIDEOS = "videos"
WORK = ".collect"
_EPISODE = re.compile(r"(variation\d+_)?episode\d+")

Row = dict[str, Any]
"""An attempt: `variation`, `attempt`, `seed`, `status`, and a `reason` or its `episode` number."""


def episode_name(variation: int | None, number: int) -> str:
    return f"episode{number:07}" if variation is None else f"variation{variation:04}_episode{number:07}"


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    def shown(settings: dict[str, Any], name: str) -> str:
        return json.dumps(settings[name]) if name in settings else "the default"

    names = [name for name in stored | wanted if stored.get(name) != wanted.get(name)]
    return [f"{name} was {shown(stored, name)}, and is now {shown(wanted, name)}" for name in names]


class Store:
    """Nothing on disk changes until an attempt is over, and nothing is deleted until one has been kept."""

    def __init__(self, folder: Path, settings: dict[str, Any], overwrite: bool) -> None:
        self.folder, self._settings = folder, settings
        self._ledger = folder / WORK / "attempts.jsonl"
        self._opened, self._header = False, b""
        self._resumes = (folder / SETTINGS).is_file() and not overwrite
        self._replaces = overwrite and any(folder.glob("*.h5"))
        self._unwritten: list[Row] = []
        self.rows: dict[int | None, dict[int, Row]] = {}
        """The attempts made so far, by variation and number."""
        if folder.exists() and not folder.is_dir():
            raise FileExistsError(f"Cannot collect into {folder}: it is a file.")
        if self._resumes:
            self._check_settings()
            self._read_ledger()
        elif not any((folder / name).is_file() for name in (SETTINGS, header.NAME)):
            if others := [path.name for path in _entries(folder) if not path.name.startswith(".")]:
                raise FileExistsError(f"Cannot collect into {folder}: it holds something else ({others[0]}).")
        elif not overwrite:
            raise FileExistsError(f"{folder} holds a recording that collect did not make. Use --overwrite.")

    def _check_settings(self) -> None:
        try:
            stored = dict(json.loads((self.folder / SETTINGS).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.folder / SETTINGS} is damaged: {error}") from error
        if differences := _differences(stored, self._settings):
            raise ValueError(
                f"{self.folder} was collected with other settings: {'; '.join(differences)}. "
                "Use another folder, or --overwrite to start afresh."
            )

    def _read_ledger(self) -> None:
        """A later line replaces an earlier one.

        A kept attempt whose file has gone is to be made again, as is a crash that no episode has passed.
        """
        lines = self._ledger.read_bytes().split(b"\n")[:-1] if self._ledger.exists() else []
        try:
            for row in map(json.loads, lines):
                self.rows.setdefault(row["variation"], {})[row["attempt"]] = row
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{self._ledger} is damaged: {error!r}") from error
        placed, waiting = (
            {path.stem for path in where.glob("*.h5")} for where in (self.folder, self.folder / WORK)
        )
        for variation, rows in self.rows.items():
            last_placed = max((number for number, row in rows.items() if "episode" in row), default=-1)
            for number, row in list(rows.items()):
                if "episode" in row and (name := episode_name(variation, row["episode"])) in placed:
                    placed.remove(name)
                elif self._waiting(row).stem in waiting:
                    row.pop("episode", None)
                elif row["status"] == "kept" or (row["status"] == "crashed" and number > last_placed):
                    del rows[number]
        if unlisted := sorted(filter(_EPISODE.fullmatch, placed)):
            raise ValueError(
                f"Cannot resume in {self.folder}: {self._ledger} does not list {unlisted[0]}.h5. "
                "Copy a collection together with its hidden files."
            )

    def _waiting(self, row: Row) -> Path:
        return self.folder / WORK / f"{row['variation']}-{row['attempt']}.h5"

    def _open(self) -> None:
        if self._opened:
            return
        if self._resumes:
            for path in (*self.folder.glob(".*.partial"), *self._ledger.parent.glob(".*.partial")):
                path.unlink()
            if self._ledger.exists():
                with self._ledger.open("r+b") as file:  # a full disk or a kill may have torn the last line
                    file.truncate(file.read().rfind(b"\n") + 1)
        else:
            self._clear()
            write_whole(self.folder / SETTINGS, json.dumps(self._settings, indent=2).encode() + b"\n")
        self._ledger.parent.mkdir(exist_ok=True)
        self._opened = True
        for row in self._unwritten:
            self._note(row)

    def _clear(self) -> None:
        """Only what envwrap put there. The settings go last, so an interrupted clearing can be repeated."""
        videos = [path for path in _entries(self.folder / VIDEOS) if _EPISODE.fullmatch(path.stem)]
        for path in (*self.folder.glob("*.h5"), *videos, self.folder / header.NAME):
            path.unlink(missing_ok=True)
        if self._ledger.parent.exists():
            shutil.rmtree(self._ledger.parent)

    def add(self, row: Row, files: Files) -> None:
        """A kept episode waits out of sight until its number is known."""
        if self._replaces and not self._opened and not files.episode:
            self._unwritten.append(row)
            return
        self._open()
        if files.header and files.header != self._header:
            self._check_header(files.header)
        for content, suffix in ((files.video, ".mp4"), (files.episode, ".h5")):
            if content:
                write_whole(self._waiting(row).with_suffix(suffix), content)
        self._note(row)

    def _check_header(self, spaces: bytes) -> None:
        path = self.folder / header.NAME
        if not path.exists():
            write_whole(path, spaces)
        if header.read_header(self.folder) != json.loads(spaces):
            raise ValueError(f"This episode has other spaces than those in {path}.")
        self._header = spaces

    def place(self, row: Row) -> None:
        """Show a kept episode under the number in its row. The ledger goes first, so a kill loses nothing."""
        self._open()
        self._note(row)
        name, waiting = episode_name(row["variation"], row["episode"]), self._waiting(row)
        if waiting.with_suffix(".mp4").exists():
            (self.folder / VIDEOS).mkdir(exist_ok=True)
            waiting.with_suffix(".mp4").replace(self.folder / VIDEOS / f"{name}.mp4")
        waiting.replace(self.folder / f"{name}.h5")

    def _note(self, row: Row) -> None:
        with self._ledger.open("a") as file:
            file.write(json.dumps(row) + "\n")
