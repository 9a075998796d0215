"""Output that appears whole, and replaces nothing but an earlier dataset in its place."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from envwrap.data.errors import DatasetError, listed
from envwrap.data.files import list_visible, partial_path
from envwrap.data.formats.base import Format
from envwrap.data.loading import recognised


def dataset_at(path: Path) -> Format | None:
    with contextlib.suppress(DatasetError):
        return recognised(path)
    return None


def parts_of(path: Path, format: Format) -> list[Path]:
    return list(format.owns(path)) if path.is_dir() else [path]


def replaceable(path: Path, format: Format) -> list[Path]:
    genuine = []
    for part in parts_of(path, format):
        with contextlib.suppress(DatasetError):
            genuine += [part] if format.is_genuine(part) else []
    return genuine


def added_earlier(place: Path, format: Format, names: Sequence[str]) -> list[Path]:
    return [part for name in names if (place / name).exists() for part in replaceable(place / name, format)]


def in_the_way(place: Path, format: Format, names: Sequence[str], overwrite: bool) -> list[Path]:
    """What must go for a dataset to be written at `place`. `names` are what it adds to a shared folder."""
    if not place.exists():
        return []
    if format.is_file(place.name):
        if place.is_dir():
            raise IsADirectoryError(f"{place} is a folder, and this output is one file. Name the file.")
        return [place]
    if not place.is_dir():
        raise FileExistsError(f"{place} is a file, and this output is a folder.")
    old = dataset_at(place)
    going = replaceable(place, old) if old and not (old.adds and format.adds) else []
    if format.adds:
        return going + added_earlier(place, format, names)
    taken = parts_of(place, format)
    if not overwrite and not going and list_visible(place):
        raise FileExistsError(f"{place} is not empty. Choose a new folder, or add to it with --overwrite.")
    if strangers := sorted(path.name for path in set(taken).difference(going)):
        raise FileExistsError(
            f"{place} holds {listed(strangers, 5)}, which is in the way but is no dataset's, so it is never "
            "replaced. Move it, or choose another folder."
        )
    return going


def check_removal(
    going: Sequence[Path], written: Sequence[Path], source: Sequence[Path], overwrite: bool
) -> None:
    kept = {path.resolve() for path in source}
    holders = {parent for path in kept for parent in path.parents}
    for index, path in enumerate((*going, *written)):
        real = path.resolve()
        if real in kept or not kept.isdisjoint(real.parents) or (index < len(going) and real in holders):
            raise FileExistsError(f"Writing there would change the source, at {path}. Choose another place.")
    if going and not overwrite:
        raise FileExistsError(f"{going[0]} is there already. Use --overwrite to replace it.")


def _marks_a_dataset(path: Path) -> bool:
    """Those go first and come last, so that a kill in between leaves nothing that passes for a dataset."""
    return path.suffix == ".json"


class Stage:
    """A hidden folder on the output's own disk, laid out like the folder that holds the output."""

    def __init__(self, destination: Path) -> None:
        self._base = destination.parent
        self._folder = partial_path(
            next(path for path in (destination, *destination.parents) if path.is_dir())
        )
        self._new, self._old = self._folder / "new", self._folder / "old"
        self._new.mkdir(parents=True)
        self._moves: list[tuple[Path, Path]] = []

    def path(self, final: Path) -> Path:
        staged = self._new / final.relative_to(self._base)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def publish(self, going: Sequence[Path], folders: Sequence[Path]) -> None:
        """Of the folders that exist, only `folders` are added to. If a move fails, all are taken back."""
        self._old.mkdir()
        self._base.mkdir(parents=True, exist_ok=True)
        try:
            for index, path in enumerate(sorted(dict.fromkeys(going), key=_marks_a_dataset, reverse=True)):
                self._move(path, self._old / f"{index}-{path.name}")
            for staged, final in self._arrivals(self._new, self._base, folders):
                self._move(staged, final)
        except BaseException:
            while self._moves:
                source, target = self._moves[-1]
                if not os.path.lexists(source):
                    shutil.move(target, source)
                self._moves.pop()
            raise
        self._moves.clear()

    def _arrivals(self, staged: Path, final: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
        for entry in sorted(staged.iterdir(), key=_marks_a_dataset):
            place = final / entry.name
            if place in folders and place.is_dir() and entry.is_dir():
                yield from self._arrivals(entry, place, folders)
            elif os.path.lexists(place):
                raise FileExistsError(f"{place} is in the way but is no dataset's, so it is never replaced.")
            else:
                yield entry, place

    def _move(self, source: Path, target: Path) -> None:
        self._moves.append((source, target))  # first, since an interrupt is raised just after a system call
        shutil.move(source, target)

    def close(self) -> None:
        if not self._moves:  # otherwise it holds old output that could not be put back
            shutil.rmtree(self._folder, ignore_errors=True)
