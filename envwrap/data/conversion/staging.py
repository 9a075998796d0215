"""Writing output in a hidden folder, and moving it into place only when it is complete."""

import os
import shutil
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from envwrap.data.files import make_folder, partial_path
from envwrap.data.moves import Move, move_all, refusal_error


def _is_header(path: Path) -> bool:
    """Return whether a file may be what marks its folder as a dataset.

    Such files are removed first and added last, so that other programs do not take a part for the whole.
    """
    return path.suffix == ".json"


class Stage:
    """A hidden folder on the output's own disk, laid out like the folder that holds the output."""

    def __init__(self, destination: Path) -> None:
        self._base = destination.parent
        self._folder = partial_path(next(filter(Path.is_dir, (destination, *destination.parents))))
        self._new = self._folder / "new"

    def path(self, final: Path) -> Path:
        """Return where to write what `publish` is to move to `final`."""
        staged = self._new / final.relative_to(self._base)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def publish(self, to_delete: Sequence[Path], folders: Sequence[Path]) -> None:
        """Move the old output away and the new one in, all or nothing.

        Of the folders that already exist, only `folders` are added to.
        """
        (self._folder / "old").mkdir()
        make_folder(self._base)
        old = sorted(dict.fromkeys(to_delete), key=_is_header, reverse=True)
        moves = [Move(path, Path("old", f"{index}-{path.name}"), False) for index, path in enumerate(old)]
        moves += self._new_entries(self._new, self._base, folders, set(old))
        move_all(self._folder, moves)

    def _new_entries(
        self, staged: Path, final: Path, folders: Sequence[Path], deleted: Container[Path]
    ) -> Iterator[Move]:
        """Yield the move of each staged file or folder. Its place must be free, or among the `deleted`."""
        for entry in sorted(staged.iterdir(), key=_is_header):
            place = final / entry.name
            if place in deleted or not os.path.lexists(place):
                yield Move(place, entry.relative_to(self._folder), True)
            elif place in folders and place.is_dir() and entry.is_dir():
                yield from self._new_entries(entry, place, folders, deleted)
            else:
                raise refusal_error(place)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
