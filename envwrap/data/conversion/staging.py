"""Writing output in a hidden folder, and moving it into place only when it is complete."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from envwrap.data.files import partial_path


def refusal_error(path: Path) -> FileExistsError:
    """Return the error for something that is in the output's way, and that no conversion wrote."""
    return FileExistsError(
        f"Refusing to overwrite {path}: it is not part of a dataset. Move it, or choose another place."
    )


def _is_header(path: Path) -> bool:
    """Return whether a file may be what marks its folder as a dataset.

    Such files are removed first and added last, so a killed process leaves nothing that looks like one.
    """
    return path.suffix == ".json"


class Stage:
    """A hidden folder on the output's own disk, laid out like the folder that holds the output."""

    def __init__(self, destination: Path) -> None:
        self._base = destination.parent
        self._folder = partial_path(next(filter(Path.is_dir, (destination, *destination.parents))))
        self._new, self._old = self._folder / "new", self._folder / "old"
        self._new.mkdir(parents=True)
        self._moves: list[tuple[Path, Path]] = []

    def path(self, final: Path) -> Path:
        """Return where to write what `publish` is to move to `final`."""
        staged = self._new / final.relative_to(self._base)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def publish(self, to_delete: Sequence[Path], folders: Sequence[Path]) -> None:
        """Move the old output away and the new one in. If a move fails, all are undone.

        Of the folders that already exist, only `folders` are added to.
        """
        self._old.mkdir()
        self._base.mkdir(parents=True, exist_ok=True)
        try:
            for index, path in enumerate(sorted(dict.fromkeys(to_delete), key=_is_header, reverse=True)):
                self._move(path, self._old / f"{index}-{path.name}")
            for staged, final in self._new_entries(self._new, self._base, folders):
                self._move(staged, final)
        except BaseException:
            while self._moves:
                source, target = self._moves[-1]
                if not os.path.lexists(source):
                    shutil.move(target, source)
                self._moves.pop()
            raise
        self._moves.clear()

    def _new_entries(self, staged: Path, final: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
        """Yield each staged file or folder with its final path, which must be free."""
        for entry in sorted(staged.iterdir(), key=_is_header):
            place = final / entry.name
            if place in folders and place.is_dir() and entry.is_dir():
                yield from self._new_entries(entry, place, folders)
            elif os.path.lexists(place):
                raise refusal_error(place)
            else:
                yield entry, place

    def _move(self, source: Path, target: Path) -> None:
        self._moves.append((source, target))  # first, since an interrupt is raised just after a system call
        shutil.move(source, target)

    def close(self) -> None:
        if not self._moves:  # otherwise it holds old output that could not be put back
            shutil.rmtree(self._folder, ignore_errors=True)
